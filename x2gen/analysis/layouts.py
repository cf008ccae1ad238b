"""Refuse a write whose reach depends on a memory layout that Paddle does not keep.

`reshape` and `contiguous` give a view or a copy, by their input's strides. Views have
the same strides in both frameworks. But PyTorch lays out the result of `x.t() + 1`
like its transposed input, where Paddle always makes it contiguous.
"""

from __future__ import annotations

from x2gen.analysis import effects
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import edit
from x2gen.ir.graph import LOOP, Exit, Function, Layer, Operand
from x2gen.ir.program import Program

_PLAIN, _PERMUTED, _UNCERTAIN = range(3)


def refuse_uncertain_views(program: Program) -> None:
    views = [
        (function, layer)
        for function in program.functions()
        for layer in function.body.walk()
        if layer.must_alias and record_of(layer).has(Tag.VIEW_IF_DENSE)
    ]
    uncertain = uncertain_layouts(program) if views else set()
    for function, layer in views:
        if layer.args[0] in uncertain:
            reason = (
                "a write in place depends on whether this is a view or a copy, and its "
                "input's memory layout may differ in Paddle; add .clone() or use .view()"
            )
            program.refuse(function, layer, reason)


def uncertain_layouts(program: Program) -> set[Operand | Function]:
    layouts: dict[Operand | Function, int] = {}
    while sum(_spread(function, layouts) for function in program.functions()):
        pass
    return {value for value, level in layouts.items() if level == _UNCERTAIN}


def _spread(function: Function, layouts: dict[Operand | Function, int]) -> bool:
    before = sum(layouts.values())

    def flow(target: Operand | Function, level: int) -> None:
        layouts[target] = max(layouts.get(target, _PLAIN), level)

    for layer in function.body.walk():
        level = max((layouts.get(arg, _PLAIN) for arg in layer.args), default=_PLAIN)
        for callee in layer.callees:
            for param, arg in zip(callee.params, layer.args):
                flow(param, layouts.get(arg, _PLAIN))
        ends = edit.loop_exits(layer) if layer.kernel == LOOP else layer.blocks
        given = [*layer.callees, *(r for block in ends for r in block.results)]
        level = max([_after(layer, level), *(layouts.get(g, _PLAIN) for g in given)])
        for value in (*layer.outputs, *(p for b in layer.blocks for p in b.params)):
            flow(value, level)
        if layer.schema.plain and effects.written(layer):
            flow(layer.args[0], level)
    for block in function.body.blocks():
        if block.exit is Exit.RETURN:
            flow(function, layouts.get(block.results[0], _PLAIN))
    return sum(layouts.values()) > before


def _after(layer: Layer, level: int) -> int:
    record = record_of(layer)
    if layer.attrs.get("memory_format") in (2, 3):  # channels last
        return _UNCERTAIN
    if record.has(Tag.PERMUTES):
        return max(level, _PERMUTED)
    if record.has(Tag.DENSE_RESULT) or not layer.outputs:
        return _PLAIN
    if not any(arg.kind == "tensor" for v in layer.outputs for arg in v.type.walk()):
        return _PLAIN
    copies = not (layer.schema.plain or effects.aliased(layer)) or record.has(Tag.CASTS)
    return _UNCERTAIN if copies and level else level
