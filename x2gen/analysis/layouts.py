"""Refuse a write whose reach depends on a memory layout that Paddle does not keep.

`reshape` and `contiguous` give a view or a copy, by their input's strides. Views have
the same strides in both frameworks. But PyTorch lays out the result of `x.t() + 1`
like its transposed input, where Paddle always makes it contiguous.
"""

from __future__ import annotations

from x2gen.analysis import effects
from x2gen.analysis.spread import Spread
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir.graph import Function, Layer, Operand
from x2gen.ir.program import Program

_PLAIN, _PERMUTED, _UNCERTAIN = range(3)


def refuse_uncertain_views(program: Program) -> None:
    views = [
        (function, layer)
        for function in program.functions()
        for layer in function.body.walk()
        if layer.must_alias and record_of(layer).has(Tag.VIEW_IF_DENSE)
    ]
    layouts = Layouts(program.functions() if views else [])
    for function, layer in views:
        if layouts.is_uncertain(layer.args[0]):
            reason = (
                "a write in place depends on whether this is a view or a copy, and its "
                "input's memory layout may differ in Paddle; add .clone() or use .view()"
            )
            program.refuse(function, layer, reason)


class Layouts(Spread[int]):
    def __init__(self, functions: list[Function]) -> None:
        super().__init__(_PLAIN, _PLAIN)
        self.solve(functions, [])

    def is_uncertain(self, operand: Operand) -> bool:
        return self.get(operand) == _UNCERTAIN

    def join(self, a: int, b: int) -> int:
        return max(a, b)

    def compute(self, layer: Layer, args: list[int]) -> list[int]:
        return [_after(layer, self.joined(args))] * len(layer.outputs)


def _after(layer: Layer, level: int) -> int:
    record = record_of(layer)
    if layer.attrs.get("memory_format") in (2, 3):  # channels last
        return _UNCERTAIN
    if record.has(Tag.PERMUTES):
        return max(level, _PERMUTED)
    if record.has(Tag.DENSE_RESULT):
        return _PLAIN
    copies = not effects.aliased(layer) or record.has(Tag.CASTS)
    return _UNCERTAIN if copies and level else level
