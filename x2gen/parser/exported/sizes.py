"""Compute free sizes in each method that needs them.

Export reads each size once, from the model's inputs, and shares all that is computed
from it. Passing those around would give every instance of a class its own signature.
"""

from __future__ import annotations

from collections import Counter

from x2gen.ir import edit
from x2gen.ir.graph import Block, Const, Layer, Operand, Value, const
from x2gen.ir.source import Binding
from x2gen.parser.exported.builder import Builder, reads_size, size_layer
from x2gen.parser.exported.modules import Call
from x2gen.parser.exported.nodes import ON_NUMBERS

_ARITHMETIC = frozenset(ON_NUMBERS.values())
_AXES = {
    1: ("length",),
    2: ("batch", "length"),
    3: ("batch", "length", "width"),
    4: ("batch", "channels", "height", "width"),
    5: ("batch", "channels", "depth", "height", "width"),
}


class Sizes:
    def __init__(self, builder: Builder, body: Block, inputs: list[Value]) -> None:
        """Takes the layers that depend only on the sizes of `inputs` out of `body`."""
        self.builder = builder
        self.layers: dict[Operand, Layer] = {}
        self.roles = _axis_names(builder, inputs)
        kept = []
        for layer in body.layers:
            values = [arg for arg in layer.args if not isinstance(arg, Const)]
            if reads_size(layer):
                floats = all(value in inputs for value in values)
            else:
                is_arithmetic = layer.schema.plain and layer.kernel in _ARITHMETIC
                floats = is_arithmetic and all(value in self for value in values)
            if floats:
                self.layers[layer.output] = layer
            else:
                kept.append(layer)
        body.layers = kept

    def __contains__(self, operand: Operand) -> bool:
        return operand in self.layers

    def compute(
        self, body: Block, given: list[Value], call: Call | None
    ) -> list[Value]:
        """Start `body` with the sizes that it uses. Returns those that it must be
        passed, since none of the `given` tensors has them. `call` is None for the root.
        """
        axes: dict[object, list[Operand]] = {}
        for tensor in given:
            for axis, size in enumerate(self.builder.shapes.get(tensor, ())):
                axes.setdefault(size, [tensor, const(axis)])
        made: edit.Substitution = {}
        head: list[Layer] = []
        reads = Counter(op for op in edit.operands(body) if op in self)
        missing: list[Value] = []

        def local(operand: Operand) -> Operand:
            if operand not in self or operand in made:
                return made.get(operand, operand)
            layer, value = self.layers[operand], Value(operand.type)
            expression = self.builder.expressions.get(operand)
            # A size that is read once needs no variable, unless the source has one.
            role = self.roles.get(expression, "") if reads[operand] > 1 else ""
            value.name = self.builder.binding(operand, call).name or role
            if place := axes.get(expression):
                head.append(size_layer(place[0], place[1], value))
            elif not reads_size(layer) or not call:
                args = [local(arg) for arg in layer.args]
                head.append(Layer(layer.schema, args, [value], source=layer.source))
            else:
                missing.append(value := layer.output)
                known = self.builder.names.setdefault(value, {})
                known.setdefault(call, Binding(self.roles.get(expression, "")))
            made[operand] = value
            return value

        edit.map_operands(body, local)
        # In the order of their axes, so that one line can unpack them.
        head.sort(key=lambda layer: _axis(layer, given))
        body.layers[:0] = head
        return missing


def _axis(layer: Layer, given: list[Value]) -> tuple[int, int]:
    tensor, *rest = layer.args
    if reads_size(layer) and tensor in given:
        return given.index(tensor), getattr(rest[0], "value", 0)
    return len(given), 0


def _axis_names(builder: Builder, inputs: list[Value]) -> dict[object, str]:
    """What the free sizes of the model's inputs are usually called."""
    names: dict[object, str] = {}
    for tensor in inputs:
        shape = builder.shapes.get(tensor, ())
        usual = _AXES.get(len(shape), ())
        if len(shape) == 4 and isinstance(shape[3], int):  # keys or values of a cache
            usual = ("batch", "heads", "length")
        is_signal = len(shape) == 3 and isinstance(shape[1], int)
        for size, name in zip(shape, ("batch", "", "length") if is_signal else usual):
            if isinstance(size, str) and size not in names:
                prefix = tensor.name.partition("_")[0] if name in names.values() else ""
                names[size] = f"{prefix}_{name}" if prefix else name
    return names
