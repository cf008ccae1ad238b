"""Place the tensors that a graph holds as constants: in buffers, or near their use."""

from __future__ import annotations

from x2gen.ir import edit
from x2gen.ir.graph import Function, Layer, Member, Operand
from x2gen.ir.program import Module, Program
from x2gen.ir.weights import Weight

# A tensor up to this size is written out in the code.
_MAX_LITERAL_SIZE = 1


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


def store_tensor_constants(program: Program) -> None:
    stored: dict[tuple[Module, Weight], Member] = {}
    for function in program.functions():
        if isinstance(function.owner, Module):
            _store(function, function.owner, stored)


def _store(
    function: Function, module: Module, stored: dict[tuple[Module, Weight], Member]
) -> None:
    def rule(layer: Layer) -> Operand | None:
        weight = layer.weight
        if not weight:
            return None
        if weight.data.size <= _MAX_LITERAL_SIZE and not weight.is_written:
            return None
        if (module, weight) not in stored:
            name = _role(layer, layer.output.uses[0])
            stored[module, weight] = module.add_weight(name, weight)
        return stored[module, weight]

    edit.rewrite(function.body, rule)


def _role(constant: Layer, user: object) -> str:
    """`conv2d_weight`, from the operator and the argument that it is for."""
    if isinstance(user, Layer):
        for name, arg in user.inputs.items():
            if arg is constant.output and name not in ("self", "other", "input"):
                return f"{user.kernel.rpartition(':')[2].strip('_')}_{name}"
    return constant.output.name or "constant"
