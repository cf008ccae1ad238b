"""Compute free sizes in each method that needs them.

Export reads each size once, from the model's inputs, and shares all that is computed
from it. Passing those around would give every instance of a class its own signature.
"""

from __future__ import annotations

from x2gen.ir import edit
from x2gen.ir.graph import Block, Const, Layer, Operand, Value, const
from x2gen.parser.exported.builder import Builder, reads_size, size_layer
from x2gen.parser.exported.nodes import ON_NUMBERS

_ARITHMETIC = frozenset(ON_NUMBERS.values())


class Sizes:
    def __init__(self, builder: Builder, body: Block, inputs: list[Value]) -> None:
        """Takes the layers that depend only on the sizes of `inputs` out of `body`."""
        self.builder = builder
        self.layers: dict[Operand, Layer] = {}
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

    def compute(self, body: Block, given: list[Value], is_root: bool) -> list[Value]:
        """Start `body` with the sizes that it uses. Returns those that it must be
        passed, since none of the `given` tensors has them."""
        axes: dict[object, list[Operand]] = {}
        for tensor in given:
            for axis, size in enumerate(self.builder.shapes.get(tensor, ())):
                axes.setdefault(size, [tensor, const(axis)])
        made: edit.Substitution = {}
        head: list[Layer] = []
        missing: list[Value] = []

        def local(operand: Operand) -> Operand:
            if operand not in self or operand in made:
                return made.get(operand, operand)
            layer, value = self.layers[operand], Value(operand.type)
            if place := axes.get(self.builder.expressions.get(operand)):
                head.append(size_layer(place[0], place[1], value))
            elif not reads_size(layer) or is_root:
                args = [local(arg) for arg in layer.args]
                head.append(Layer(layer.schema, args, [value], source=layer.source))
            else:
                missing.append(value := layer.output)
            made[operand] = value
            return value

        edit.map_operands(body, local)
        body.layers[:0] = head
        return missing
