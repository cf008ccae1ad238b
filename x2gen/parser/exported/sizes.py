"""Compute free sizes in each method that needs them.

Export reads each size once, from the model's inputs, and shares all that is computed
from it. Passing those around would give every instance of a class its own signature.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from typing import NamedTuple

from x2gen.ir import edit
from x2gen.ir.graph import Block, Const, Layer, Operand, Value, const
from x2gen.ir.source import Binding
from x2gen.ir.types import TENSOR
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


def is_arithmetic(layer: Layer) -> bool:
    return layer.schema.plain and layer.kernel in _ARITHMETIC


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
                floats = is_arithmetic(layer) and all(value in self for value in values)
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
        """Give `body` the sizes that it uses. Returns those that it must be passed,
        since none of its tensors has them. `call` is None for the root."""
        method = _Method(self, body, given, call)
        for place, layer in enumerate(body.layers):
            for operand in edit.read_by(layer):
                method.local(operand, place)
        end = len(body.layers)
        edit.map_operands(body, lambda operand: method.local(operand, end))
        layers = method.added(-1)
        for place, layer in enumerate(body.layers):
            layers += [layer, *method.added(place)]
        body.layers = layers
        return method.missing


class _Axis(NamedTuple):
    place: int  # of the layer that makes the tensor; -1 if it is given
    order: int
    tensor: Value
    axis: int


class _Method:
    """The sizes of one call."""

    def __init__(
        self, sizes: Sizes, body: Block, given: list[Value], call: Call | None
    ) -> None:
        self.sizes, self.builder, self.call = sizes, sizes.builder, call
        self.reads = Counter(op for op in edit.operands(body) if op in sizes)
        self.axes: dict[object, _Axis] = {}
        self.given = given
        tensors = [(-1, tensor) for tensor in given]
        for place, layer in enumerate(body.layers if self.reads else ()):
            tensors += (
                (place, v) for v in layer.outputs if v.readers and v.type == TENSOR
            )
        for order, (place, tensor) in enumerate(tensors):
            for axis, size in enumerate(self.builder.shapes.get(tensor, ())):
                self.axes.setdefault(size, _Axis(place, order, tensor, axis))
        self.made: dict[Operand, Value] = {}
        self.places: dict[Operand, int] = {}  # of the layer that each must follow
        self.layers: dict[int, list[tuple[tuple[float, int], Layer]]] = defaultdict(
            list
        )
        self.missing: list[Value] = []
        self.roles: set[str] = set()

    def added(self, place: int) -> list[Layer]:
        """Reads come in the order of their axes, so that one line can unpack them."""
        pairs = sorted(self.layers.get(place, ()), key=lambda pair: pair[0])
        return [layer for _, layer in pairs]

    def local(self, operand: Operand, before: int) -> Operand:
        """What stands for it in the layers from `before` on."""
        if operand not in self.sizes or operand in self.made:
            return self.made.get(operand, operand)
        layer, value = self.sizes.layers[operand], Value(operand.type)
        found, place = self.axis(operand, before), -1
        if found:
            place, read = found.place, size_layer(
                found.tensor, const(found.axis), value
            )
            self.layers[place].append(((found.order, found.axis), read))
        elif not reads_size(layer) or not self.call or layer.args[0] in self.given:
            args = [self.local(arg, before) for arg in layer.args]
            place = max(self.places.get(arg, -1) for arg in args)
            step = Layer(layer.schema, args, [value], source=layer.source)
            self.layers[place].append(((math.inf, 0), step))
        else:
            self.missing.append(value := layer.output)
        name = self.builder.binding(operand, self.call).name
        if value is layer.output:
            known = self.builder.names.setdefault(value, {})
            known[self.call] = Binding(name or self.role(operand, None))
        else:  # one that is read once needs no variable, unless the source has one
            is_repeated = self.reads[operand] > 1
            value.name = name or (self.role(operand, found) if is_repeated else "")
        self.made[operand], self.places[value] = value, place
        return value

    def axis(self, operand: Operand, before: int) -> _Axis | None:
        """A tensor of its own serves where arithmetic would be obscure, or impossible."""
        expression = self.builder.expressions.get(operand, "")
        found = self.axes.get(expression)
        if not found or found.place >= before:
            return None
        is_plain = (
            found.place >= 0 and "//" not in expression and self.is_given(operand)
        )
        return None if is_plain else found

    def is_given(self, operand: Operand) -> bool:
        """Whether it follows from the sizes of the method's arguments."""
        found = self.axes.get(self.builder.expressions.get(operand))
        if operand not in self.sizes or (found and found.place < 0) or not self.call:
            return True
        layer = self.sizes.layers[operand]
        return not reads_size(layer) and all(map(self.is_given, layer.args))

    def role(self, operand: Operand, found: _Axis | None) -> str:
        """A second `length` is named for its tensor too."""
        role = self.sizes.roles.get(self.builder.expressions.get(operand), "")
        if not role and found and found.axis and found.tensor.facts.rank == 3:
            role = "length"
        if role in self.roles and found:
            tensor = self.builder.binding(found.tensor, self.call).name
            first, *rest = (tensor or found.tensor.name).split("_")
            role = f"{'mask' if 'mask' in rest else first}_{role}".strip("_")
        self.roles.update([role] if role else [])
        return role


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
            if isinstance(size, str):
                names.setdefault(size, name)
    return names
