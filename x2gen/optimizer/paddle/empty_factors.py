"""Find the matrix products on which Paddle's backward pass may fail.

It fails if one factor is empty and has no gradient, while the other has one. Most
factors come from a weight that trains, and their products stay a plain `@`.
"""

from __future__ import annotations

import enum

from x2gen.analysis import effects
from x2gen.analysis.grad_modes import GradModes
from x2gen.analysis.spread import Spread
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import dtypes
from x2gen.ir.graph import Function, Layer, Member, Operand, Value, producer
from x2gen.ir.program import Program
from x2gen.ir.weights import Weight
from x2gen.optimizer.paddle.peers import by_line, peers

_WHOLE = ("bool", *dtypes.INTEGERS)


class _May(enum.IntFlag):
    NOTHING = 0
    LEARN = 1
    STOP = 2


def mark_empty_factors(program: Program) -> None:
    functions = program.functions()
    products = peers(functions, lambda layer: record_of(layer).factors, by_line)
    if not products or _has_fixed_sizes(program, functions):
        return
    gradients = _Gradients(functions)
    for group in products:
        if any(gradients.may_fail(layer) for _, layer in group):
            for _, layer in group:
                layer.meets_empty = True


def _has_fixed_sizes(program: Program, functions: list[Function]) -> bool:
    """Whether inputs and weights have elements, and no value decides a size."""
    fixed = set()
    for layer in (layer for f in functions for layer in f.body.walk()):
        if record_of(layer).has(Tag.UNBOXES | Tag.SELECTS):
            return False
        if layer.kernel == "x2gen::check_input" and all(layer.attrs.get("shape", [0])):
            fixed.add(layer.args[0])
    entries = (method for method in program.root.methods.values() if method.is_entry)
    weights = (w for module in program.root.walk() for w in module.weights.values())
    given = (param for method in entries for param in method.params[1:])
    return fixed.issuperset(given) and all(weight.data.size for weight in weights)


class _Gradients(Spread[_May]):
    """Whether each value has a gradient, in a call with gradients on."""

    def __init__(self, functions: list[Function]) -> None:
        super().__init__(_May.NOTHING, _May.LEARN | _May.STOP)
        self._off: set[Layer] = set()
        for function in functions:
            modes = GradModes(function)
            self._off.update(filter(modes.is_off, function.body.walk()))
        self.solve(functions, (f for f in functions if f.is_entry))

    def may_fail(self, product: Layer) -> bool:
        factors = record_of(product).factors
        assert factors
        a, b = factors(product)
        return (
            a is not b
            and product not in self._off
            and any(
                _May.STOP in self.get(x)
                and _May.LEARN in self.get(y)
                and not _is_stored(x)
                for x, y in ((a, b), (b, a))
            )
        )

    def join(self, a: _May, b: _May) -> _May:
        return a | b if a is not b else a

    def get(self, operand: Operand) -> _May:
        if type(operand) is Member and isinstance(weight := operand.target, Weight):
            if not weight.is_written:
                learns = weight.is_parameter and weight.trainable
                return _May.LEARN if learns else _May.STOP
        return super().get(operand)

    def enter(self, callee: Function, call: Layer, args: list[_May]) -> _May:
        result = super().enter(callee, call, args)
        return result | _May.STOP if call in self._off else result

    def compute(self, layer: Layer, args: list[_May]) -> list[_May]:
        record, state = record_of(layer), _May.STOP
        if not (layer in self._off or record.has(Tag.DETACHES | Tag.TAKES_SHAPE)):
            is_view = record.has(Tag.CASTS) or effects.aliased(layer)
            given = layer.args[:1] if is_view else layer.args
            states = [self.get(x) for x in _tensors(given)]
            state = self.joined(args[: len(given)]) & _May.LEARN
            if all(_May.STOP in each for each in states):
                state |= _May.STOP
        if record.has(Tag.BY_IDENTITY) and layer.args:
            self.define(layer.args[0], state := self.foreign)
        for target in effects.written(layer):
            self.define(target, self.joined(args) & _May.LEARN)
        whole = (output.facts.dtype in _WHOLE for output in layer.outputs)
        return [_May.STOP if is_whole else state for is_whole in whole]


def _tensors(operands: list[Operand]) -> list[Operand]:
    """With the items of a list that is built for the call, as for `cat`."""
    found: list[Operand] = []
    for operand in operands:
        built = producer(operand, "prim::ListConstruct")
        is_lone = built and isinstance(operand, Value) and len(operand.readers) == 1
        found += built.args if built and is_lone else [operand]
    return [x for x in found if x.type.holds_tensors and x.type.kind != "union"]


def _is_stored(x: Operand) -> bool:
    """Whether it is a weight that has elements, or one that is turned or cast."""
    while isinstance(x, Value) and x.producer and x.producer.args:
        if not record_of(x.producer).has(Tag.PERMUTES | Tag.CASTS):
            break
        x = x.producer.args[0]
    weight = getattr(x, "target", None)
    return isinstance(weight, Weight) and weight.data.size > 0
