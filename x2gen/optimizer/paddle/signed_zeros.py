"""Find the layers whose zeros must keep their sign.

Paddle's `-x`, `x * 2` and ReLU never give -0. It equals 0, but `1 / x`, `atan2` and the
model's caller tell them apart. So a layer is spelled exactly if it can give -0 and that
can reach one of them, and else plainly.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from x2gen.analysis import effects
from x2gen.analysis.bits import Bits
from x2gen.analysis.spread import Spread
from x2gen.emitters.record import OnQuantised, Operator, Tag
from x2gen.emitters.registry import record_of
from x2gen.emitters.rules import signs
from x2gen.emitters.rules.signs import Sign
from x2gen.ir import dtypes
from x2gen.ir.graph import (
    Const,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    const,
    uses_of,
)
from x2gen.ir.program import Module, Program
from x2gen.optimizer.paddle.peers import by_line, peers

_MOST = {"bool": Sign.POSITIVE, **dict.fromkeys(dtypes.INTEGERS, Sign.EITHER)}


def mark_signed_zeros(program: Program) -> None:
    functions = program.functions()
    alike = peers(functions, _loses_sign, by_line)
    if not alike:
        return
    shown = _Signs(functions).shown(program)
    for group in alike:
        if any(layer in shown for _, layer in group):
            for function, layer in group:
                _mark(function, layer)


def _loses_sign(layer: Layer) -> bool:
    record = record_of(layer)
    if not record.has(Tag.LOSES_SIGN):
        return False
    # Paddle's arithmetic on two tensors is exact, unless there is a factor too.
    is_exact = record.has(Tag.PROMOTES) and layer.args[0].type == layer.args[1].type
    return not is_exact or layer.named.get("alpha", const(1)) != const(1)


def _mark(function: Function, layer: Layer) -> None:
    layer.signs_zero = True
    stock = function.owner.stock if isinstance(function.owner, Module) else None
    if stock:
        stock.name = record_of(layer).signed_layer or stock.name


class _Zeros(NamedTuple):
    sign: Sign
    losers: Bits[Layer]  # through which its -0 may have come


class _Signs(Spread[_Zeros]):
    def __init__(self, functions: list[Function]) -> None:
        none: Bits[Layer] = Bits()
        super().__init__(_Zeros(Sign.POSITIVE, none), _Zeros(Sign.ANY, none))
        self._shown = none
        self.solve(functions, (f for f in functions if f.is_entry))

    def shown(self, program: Program) -> Bits[Layer]:
        """The layers whose loss of a sign an operator or the caller would see."""
        return self._shown | self.joined(self._outside(program)).losers

    def _outside(self, program: Program) -> Iterator[_Zeros]:
        for method in program.root.methods.values():
            if method.is_entry:
                yield self.load(method)
                yield from map(self.get, method.params)
        yield from (v for cell, v in self.cells.items() if type(cell) is Member)

    def join(self, a: _Zeros, b: _Zeros) -> _Zeros:
        if a is b or a is self.nothing or b is self.nothing:
            return b if a is self.nothing else a
        return _Zeros(max(a.sign, b.sign), a.losers | b.losers)

    def compute(self, layer: Layer, args: list[_Zeros]) -> list[_Zeros]:
        record = record_of(layer)
        if record.shows_zero_sign:
            for arg in record.shows_zero_sign(layer):
                self._shown |= self.get(arg).losers
        given = list(map(_sign_of, layer.args, args))
        state = _Zeros(_sign_after(layer, record, given), self.nothing.losers)
        if state.sign is Sign.ANY:
            passed = (z for z, sign in zip(args, given) if sign is Sign.ANY)
            losers = self.joined(passed).losers
            own = losers.only([layer] if _loses_sign(layer) else ())
            state = _Zeros(Sign.ANY, losers | own)
        for target in effects.written(layer):
            self.define(target, self.join(state, _Zeros(Sign.EITHER, state.losers)))
        return [state] * len(layer.outputs)

    def step(self, layer: Layer, args: list[_Zeros]) -> Iterable[_Zeros]:
        for base in effects.aliased(layer):
            self._show_writes(layer.outputs, base)
        return super().step(layer, args)

    def enter(self, callee: Function, call: Layer, args: list[_Zeros]) -> _Zeros:
        result = super().enter(callee, call, args)
        for param, arg in zip(callee.params, call.args):
            self._show_writes([param], arg)
        return result

    def _show_writes(self, parts: Iterable[Operand], base: Operand) -> None:
        """A write into a view, an item or a parameter shows in what it came from."""
        for part in parts:
            if part.type.holds_tensors and _is_written(part):
                self.define(base, self.get(part))


def _sign_after(layer: Layer, record: Operator, given: list[Sign]) -> Sign:
    if record.sign:
        sign = record.sign(layer, given)
    elif (
        record.has(Tag.MOVES | Tag.CASTS)
        or record.quantised is OnQuantised.MOVES
        or effects.aliased(layer)
    ):
        sign = signs.kept(layer, given)
    else:
        sign = Sign.ANY
    most = (_MOST.get(output.facts.dtype or "", Sign.ANY) for output in layer.outputs)
    return min(sign, max(most, default=Sign.ANY))


def _sign_of(operand: Operand, zeros: _Zeros) -> Sign:
    if operand.type.holds_tensors:
        return min(zeros.sign, _MOST.get(operand.facts.dtype or "", Sign.ANY))
    if isinstance(operand, Value):
        if operand.producer and record_of(operand.producer).has(Tag.MEASURES):
            return Sign.POSITIVE
        return Sign.EITHER if operand.type.kind == "int" else Sign.ANY
    number = operand.value if isinstance(operand, Const) else operand.target
    if not isinstance(number, int | float) or math.copysign(1, number) > 0:
        return Sign.POSITIVE
    return Sign.EITHER if number else Sign.ANY


def _is_written(operand: Operand) -> bool:
    users = (user for user in uses_of(operand) if isinstance(user, Layer))
    return any(operand in effects.written(user) or user.must_alias for user in users)
