"""Keep the tensors that a graph holds as constants in buffers."""

from __future__ import annotations

from x2gen.analysis import effects
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import edit
from x2gen.ir.graph import (
    Block,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    constant_weight,
    function_of,
    producer,
)
from x2gen.ir.program import Module, Program, held_tensors
from x2gen.ir.weights import Weight
from x2gen.optimizer.phase import Condition

# A tensor up to this size is written out in the code.
_MAX_LITERAL_SIZE = 1


def store_tensor_constants(program: Program) -> None:
    stored: dict[tuple[Module, Weight], Member] = {}
    for function in program.functions():
        edit.rewrite(function.body, lambda x: _undetached(x) or _uncopied(x))
        if isinstance(function.owner, Module):
            _store(function, function.owner, stored)


def _undetached(layer: Layer) -> Operand | None:
    """`torch.tensor(...)` is traced as a constant that is then detached."""
    given = layer.args[0] if len(layer.args) == 1 else None
    weight = given and constant_weight(given)
    if not (weight and isinstance(given, Value) and record_of(layer).has(Tag.DETACHES)):
        return None
    given.name = given.name or layer.output.name
    is_fixed = not (weight.is_written or weight.is_parameter or weight.trainable)
    return given if is_fixed and all(map(_only_reads, layer.output.uses)) else None


def _uncopied(layer: Layer) -> Operand | None:
    """A tensor that is written out is new each time."""
    made = producer(layer.args[0], "prim::Constant") if layer.args else None
    if not (made and made.weight and record_of(layer).has(Tag.COPIES_LITERAL)):
        return None
    is_alone = made.output.uses == [layer] and made.parent is layer.parent
    if (
        not is_alone
        or made.weight.data.size > _MAX_LITERAL_SIZE
        or made.weight.is_written
    ):
        return None
    made.output.name = layer.output.name
    return made.output


def _only_reads(user: Layer | Block) -> bool:
    """It neither changes the tensor nor hands that very object on."""
    if isinstance(user, Layer) and user.is_fixed:
        return all(map(_only_reads, user.output.uses))
    if isinstance(user, Block) or user.schema.plain or effects.acts(user):
        return False
    record = record_of(user)
    return not (
        record.has(Tag.BY_IDENTITY)
        or effects.aliased(user)
        and not record.has(Tag.PERMUTES)
    )


def store_held_tensors(program: Program) -> None:
    """Tensors in attributes are loaded like any other, so each becomes a buffer."""
    for module in program.root.walk():
        for name, value in list(module.attributes.items()):
            if isinstance(value, Weight):
                module.weights[name] = module.attributes.pop(name)
                continue
            for weight in held_tensors(value):
                if weight not in module.weights.values():
                    module.add_weight(f"{name}_item", weight)


def _store(
    function: Function, module: Module, stored: dict[tuple[Module, Weight], Member]
) -> None:
    def rule(layer: Layer) -> Operand | None:
        weight = layer.weight
        if not (weight and _needs_buffer(layer)):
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


def _needs_buffer(layer: Layer) -> bool:
    weight, function = layer.weight, layer.weight and function_of(layer)
    if not (weight and function and isinstance(function.owner, Module)):
        return False
    return weight.data.size > _MAX_LITERAL_SIZE or weight.is_written


STORED = Condition("methods hold no tensor too large to write out", _needs_buffer)
