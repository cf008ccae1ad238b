"""Build the layers that stand in place of one quantised operator."""

from __future__ import annotations

from dataclasses import replace

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir.graph import Const, Layer, Member, Operand, Value, constant_weight, prim
from x2gen.ir.schema import made_schema
from x2gen.ir.types import TENSOR, Facts, Type, list_of
from x2gen.ir.weights import Weight

FLOATS = Facts("float32")


class Refusal(Exception):
    """The operator cannot be converted. The message is the cause."""


class Steps:
    def __init__(self, original: Layer) -> None:
        self.original = original
        self.layers: list[Layer] = []

    def add(self, layer: Layer) -> Value:
        layer.source, layer.library = self.original.source, self.original.library
        self.layers.append(layer)
        return layer.output

    def apply(self, operator: str, gives: Type = TENSOR, /, **named: Operand) -> Value:
        """`operator` may name an overload. The keywords are its schema's arguments."""
        kernel, _, overload = operator.partition(".")
        schema = replace(made_schema(kernel, *named), overload=overload)
        return self.add(Layer(schema, [*named.values()], [Value(gives)]))

    def floats(self, operator: str, x: Operand, gives: Type = TENSOR) -> Value:
        output = self.apply(operator, gives, x=x)
        self.layers[-1].declared = FLOATS
        return output

    def dequantise(self, x: Operand) -> Value:
        return self.floats("x2gen::dequantise", x)

    def quantise(self, x: Operand, scale: Operand, zero_point: Operand) -> Value:
        scale, zero_point = _boxed(scale), _boxed(zero_point)
        return self.apply("x2gen::quantise", x=x, scale=scale, zero_point=zero_point)

    def list_of(self, items: list[Operand]) -> Value:
        output = Value(list_of(items[0].type))
        return self.add(prim("prim::ListConstruct", items, output, is_fixed=True))

    def again(self, args: list[Operand]) -> Value:
        """The original operator on other arguments. Gives its new first output."""
        first, *others = self.original.outputs
        outputs = [Value(first.type), *others]
        return self.add(replace(self.original, args=args, outputs=outputs))

    def adopt_other_outputs(self) -> None:
        """The last step gives all that the operator gives after its first output."""
        for output in self.original.outputs[1:]:
            self.layers[-1].outputs.append(output)
            output.producer = self.layers[-1]

    def finished(self) -> list[Layer]:
        """The last step's first output becomes the operator's own."""
        last = self.layers[-1]
        last.outputs[0] = self.original.output
        last.output.producer = last
        return self.layers


def _boxed(number: Operand) -> Operand:
    """The tensor that a number was taken out of, if any: the runtime takes both."""
    made = number.producer if isinstance(number, Value) else None
    is_stored = (
        made and record_of(made).has(Tag.UNBOXES) and isinstance(made.args[0], Member)
    )
    return made.args[0] if made and is_stored else number


def stored(operand: Operand) -> object:
    """What a constant or a member holds, or None if it is not known to stay so."""
    operand = _boxed(operand)
    if constant := constant_weight(operand):
        held: object = constant
    elif isinstance(operand, Member):
        held = operand.target
    else:
        return operand.value if isinstance(operand, Const) else None
    if isinstance(held, Weight):
        return held.data.item() if held.data.size == 1 and not held.is_written else None
    return held
