"""Make one call again of the operators that `F.normalize` leaves."""

from __future__ import annotations

from x2gen.emitters.aten.norms import normalising
from x2gen.ir import edit
from x2gen.ir.program import Program


def restore_normalize(program: Program) -> None:
    """So late, the analyses need not know it."""
    for function in program.functions():
        for layer in (
            [] if function.is_differentiated_twice else [*function.body.walk()]
        ):
            if (found := normalising(layer)) and layer.parent:
                (steps, whole), layers = found, layer.parent.layers
                if layers[: layers.index(layer) + 1][-len(steps) :] == steps:
                    whole.outputs, layer.output.producer = layer.outputs, whole
                    edit.splice(steps, [whole])
