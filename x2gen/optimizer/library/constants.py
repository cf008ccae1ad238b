"""Move the tensors that a graph holds as constants next to their first use."""

from __future__ import annotations

from x2gen.ir import edit
from x2gen.ir.graph import Layer, Operand
from x2gen.ir.program import Program


def sink_tensor_constants(program: Program) -> None:
    """A loaded graph makes them all first, so that all would be alive at once."""
    for function in program.functions():
        body = function.body
        waiting: dict[Operand, Layer] = {}
        layers = []
        for layer in body.layers:
            if layer.kernel == "prim::Constant":
                waiting[layer.output] = layer
                continue
            read = edit.read_by(layer) if waiting else ()
            layers += [waiting.pop(op) for op in read if op in waiting]
            layers.append(layer)
        body.layers = [*layers, *waiting.values()]
