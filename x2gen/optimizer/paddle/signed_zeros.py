"""Find the products whose zeros must keep their sign.

Paddle's `-x` and `x * 2` never give -0. It equals 0, but `1 / x` or `atan2` tells them
apart, so what may reach such an operator is spelled exactly, and the rest plainly.
"""

from __future__ import annotations

from collections.abc import Iterable

from x2gen.analysis import effects
from x2gen.analysis.bits import Bits
from x2gen.analysis.spread import Spread
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import dtypes
from x2gen.ir.graph import Const, Function, Layer, Operand, uses_of
from x2gen.ir.program import Program

_WHOLE = ("bool", *dtypes.INTEGERS)
_Products = Bits[Layer]


def mark_signed_zeros(program: Program) -> None:
    functions = program.functions()
    shown = [
        arg
        for function in functions
        for layer in function.body.walk()
        if (shows := record_of(layer).shows_zero_sign)
        for arg in shows(layer)
        if _may_be_signed(arg)
    ]
    if shown:
        for product in _Signs(functions).behind(shown):
            product.signs_zero = True


class _Signs(Spread[_Products]):
    """The products from which the signs of each value's zeros may come."""

    def __init__(self, functions: list[Function]) -> None:
        nothing: _Products = Bits()
        super().__init__(nothing, nothing)
        self.solve(functions, ())

    def behind(self, operands: Iterable[Operand]) -> _Products:
        return self.joined(map(self.get, filter(_may_be_signed, operands)))

    def join(self, a: _Products, b: _Products) -> _Products:
        return a | b

    def compute(self, layer: Layer, args: list[_Products]) -> list[_Products]:
        record = record_of(layer)
        keeps = record.keeps_zero_sign
        state = self.behind(keeps(layer) if keeps else layer.args)
        if record.has(Tag.SCALES):
            state |= state.only([layer])
        for target in effects.written(layer):
            self.define(target, state)
        return [state] * len(layer.outputs)

    def step(self, layer: Layer, args: list[_Products]) -> Iterable[_Products]:
        for base in effects.aliased(layer):
            self._show_writes(layer.outputs, base)
        return super().step(layer, args)

    def enter(self, callee: Function, call: Layer, args: list[_Products]) -> _Products:
        result = super().enter(callee, call, args)
        for param, arg in zip(callee.params, call.args):
            self._show_writes([param], arg)
        return result

    def _show_writes(self, parts: Iterable[Operand], base: Operand) -> None:
        """A write into a view, an item or a parameter shows in what it came from."""
        if written := self.behind(filter(_is_written, parts)):
            self.define(base, written)


def _may_be_signed(operand: Operand) -> bool:
    is_whole = isinstance(operand, Const) or operand.facts.dtype in _WHOLE
    return operand.type.holds_tensors and not is_whole


def _is_written(operand: Operand) -> bool:
    users = (user for user in uses_of(operand) if isinstance(user, Layer))
    return any(operand in effects.written(user) or user.must_alias for user in users)
