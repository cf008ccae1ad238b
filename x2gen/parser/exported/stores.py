"""Put back the writes that `run_decompositions()` turned into results of the graph."""

from __future__ import annotations

from x2gen.analysis import effects
from x2gen.ir import edit
from x2gen.ir.graph import Layer, Member, Operand
from x2gen.parser.exported.builder import Builder
from x2gen.parser.exported.modules import holds


def store(
    builder: Builder, target: Operand, value: Operand, results: list[Operand]
) -> None:
    """A buffer is written as early as can be, and so by the module that holds it."""
    layers = builder.layers
    builder.aten("copy_", target, value)
    # The caller may have passed one tensor for two arguments.
    if not isinstance(target, Member):
        return
    views: set[object] = {target.target}
    last = -1
    for index, layer in enumerate(layers[:-1]):
        if any(_identity(op) in views for op in edit.read_by(layer)):
            last = index
            if _may_alias(layer):
                views.update(layer.outputs)
        elif value in layer.outputs:
            last = index
    if last >= 0 and views.isdisjoint(map(_identity, results)):
        _move_after(builder, last, target)


def _move_after(builder: Builder, index: int, target: Member) -> None:
    """Or after the call that the layer lies in, if that module lacks the buffer."""
    layers, stacks = builder.layers, builder.stacks
    write, stack = layers.pop(), stacks[layers[index]]
    stacks[write] = tuple(call for call in stack if holds(call.module, target.path))
    inner = stack[len(stacks[write]) :][:1]
    index += 1
    while inner and index < len(layers) and inner[0] in stacks[layers[index]]:
        index += 1
    layers.insert(index, write)


def _identity(operand: Operand) -> object:
    return operand.target if isinstance(operand, Member) else operand


def _may_alias(layer: Layer) -> bool:
    return layer.schema.plain or bool(effects.aliased(layer))
