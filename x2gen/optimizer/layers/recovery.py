"""Replace torch.nn modules by ready-made layers, where the graph shows them exact."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from x2gen.ir import edit
from x2gen.ir.effects import aten
from x2gen.ir.graph import Function, Layer, Member, const
from x2gen.ir.program import Module, Program, Stock, Weight
from x2gen.ir.types import Facts
from x2gen.optimizer.attributes import is_training_flag
from x2gen.optimizer.folding import simplify


@dataclass
class Usage:
    """A module whose `forward` is one operator on its input, weights and constants."""

    module: Module
    layer: Layer  # the operator as it runs in eval mode, or as it was traced
    training: Layer | None  # as it runs in training mode; None in a trace
    facts: Facts  # of the input, at every call
    is_shared: bool  # other code uses its weights too, so they keep their layout

    @property
    def attrs(self) -> dict[str, Any]:
        return self.layer.attrs

    def weight(self, argument: str) -> Weight | None:
        member = self.layer.parameters.get(argument)
        return member.target if member else None


Recogniser = Callable[[Usage], "Stock | None"]
_RECOGNISERS: dict[str, tuple[frozenset[str], Recogniser]] = {}
# The argument that says, in each operator that has one, which mode it runs in.
_MODE_ARGUMENTS = ("training", "train")


def recognise(classes: str, operators: str) -> Callable[[Recogniser], Recogniser]:
    """Register a recogniser. It must account for every attr of the operator."""

    def register(recogniser: Recogniser) -> Recogniser:
        _RECOGNISERS.update(
            dict.fromkeys(classes.split(), (aten(operators), recogniser))
        )
        return recogniser

    return register


def recover_layers(program: Program) -> None:
    holders = Counter(w for m in program.root.walk() for w in m.weights.values())
    for function in program.functions():
        for operand in edit.operands(function.body):
            if isinstance(operand, Member) and isinstance(operand.target, Weight):
                holders[operand.target] += len(operand.path) > 1
    for module in program.root.walk():
        if module.path and module.is_library and module.methods and not module.children:
            is_shared = any(holders[weight] > 1 for weight in module.weights.values())
            _recover(module, is_shared)


def _recover(module: Module, is_shared: bool) -> None:
    methods = list(module.methods.values())
    if list(module.methods) != ["forward"] or len(methods[0].params) != 2:
        return
    forward = methods[0]
    if not forward.body.layers and forward.body.results == forward.params[1:]:
        module.stock = None if module.weights else Stock("nn.Identity")
        return
    if module.class_name not in _RECOGNISERS:
        return
    operators, recogniser = _RECOGNISERS[module.class_name]
    has_modes = any(map(is_training_flag, edit.operands(forward.body)))
    layer = _sole_operator(_in_mode(forward, False) if has_modes else forward)
    training = _sole_operator(_in_mode(forward, True)) if has_modes else None
    if not layer or layer.kernel not in operators or (has_modes and not training):
        return
    usage = Usage(module, layer, training, forward.params[1].facts, is_shared)
    module.stock = recogniser(usage)
    if module.stock and not has_modes:
        modes = [layer.attrs[name] for name in _MODE_ARGUMENTS if name in layer.attrs]
        module.training = bool(modes[0]) if modes else None


def _in_mode(function: Function, training: bool) -> Function:
    copy = edit.clone_function(function)
    edit.map_operands(
        copy.body, lambda op: const(training) if is_training_flag(op) else op
    )
    simplify(copy)
    return copy


def _sole_operator(function: Function) -> Layer | None:
    body = function.body
    layers = [layer for layer in body.layers if not _counts_batches(layer)]
    if (
        len(layers) != 1
        or body.results != layers[0].outputs[:1]
        or layers[0].must_alias
    ):
        return None
    return layers[0] if list(layers[0].inputs.values()) == body.params[1:] else None


def _counts_batches(layer: Layer) -> bool:
    """With a momentum, nothing reads the count."""
    first = layer.args[0] if layer.args else None
    is_count = isinstance(first, Member) and first.path == ("num_batches_tracked",)
    return is_count and layer.kernel in ("aten::add", "x2gen::assign")
