"""Find the products whose zeros must keep their sign.

Paddle's `-x` and `x * 2` never give -0. It equals 0, but `1 / x` or `atan2` tells them
apart, so what may reach such an operator is spelled exactly, and the rest plainly.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator

from x2gen.analysis import effects
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import dtypes
from x2gen.ir.graph import Const, Exit, Layer, Operand, uses_of
from x2gen.ir.program import Program

_WHOLE = ("bool", *dtypes.INTEGERS)


def mark_signed_zeros(program: Program) -> None:
    layers = [layer for f in program.functions() for layer in f.body.walk()]
    pending: list[Hashable] = []
    for layer in layers:
        if shows := record_of(layer).shows_zero_sign:
            pending += [arg for arg in shows(layer) if _may_be_signed(arg)]
    if not pending:
        return
    sources: dict[Hashable, list[Hashable]] = defaultdict(list)
    for layer in layers:
        for target, source in _flows(layer):
            sources[target].append(source)
    for function in program.functions():
        ends = (block for block in function.body.blocks() if block.exit is Exit.RETURN)
        sources[function] += [end.results[0] for end in ends]
    reached: set[Hashable] = set()
    while pending:
        if (node := pending.pop()) not in reached:
            reached.add(node)
            pending += sources[node]
    for layer in layers:
        if layer in reached and record_of(layer).has(Tag.SCALES):
            layer.signs_zero = True


def _may_be_signed(operand: Operand) -> bool:
    has_tensors = any(part.kind in ("tensor", "class") for part in operand.type.walk())
    is_whole = isinstance(operand, Const) or operand.facts.dtype in _WHOLE
    return has_tensors and not is_whole


def _flows(layer: Layer) -> Iterator[tuple[Hashable, Hashable]]:
    """Pairs of a value or a layer, and one that the signs of its zeros may come from."""
    keeps = record_of(layer).keeps_zero_sign
    read = [] if layer.callees else keeps(layer) if keeps else layer.args
    ends = [end for block in layer.blocks for end in block.blocks()]
    for source in filter(
        _may_be_signed, [*read, *(r for e in ends for r in e.results)]
    ):
        yield layer, source
    params = [param for block in layer.blocks for param in block.params]
    for target in [*layer.outputs, *params, *effects.written(layer)]:
        yield target, layer
    # A write into a view, an item or a parameter shows in what it came from.
    for base in effects.aliased(layer):
        yield from ((base, view) for view in layer.outputs if _is_written(view))
    for callee in layer.callees:
        yield layer, callee
        for param, arg in zip(callee.params, layer.args):
            if _may_be_signed(arg):
                yield param, arg
            if _is_written(param):
                yield arg, param
    if layer.kernel in ("prim::GetAttr", "prim::SetAttr"):
        yield layer.name, layer
        yield layer, layer.name


def _is_written(operand: Operand) -> bool:
    users = (user for user in uses_of(operand) if isinstance(user, Layer))
    return any(operand in effects.written(user) or user.must_alias for user in users)
