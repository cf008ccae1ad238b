"""Let a traced layer that stayed code follow `train()` and `eval()` again."""

from __future__ import annotations

from x2gen.emitters.registry import record_of
from x2gen.emitters.rules.stock import BATCH_COUNT
from x2gen.ir.graph import TRAINING, Layer, Member
from x2gen.ir.program import Module, Program
from x2gen.ir.types import BOOL

_TRACED_IN_EVAL = (
    "The file was traced or exported in `eval()`, and holds only what ran. Dropout and "
    "BatchNorm layers follow `train()` again, but stochastic depth, attention dropout, "
    "calls of `F.dropout` and training-only branches are absent. "
    "To fine-tune with them, convert the module itself."
)
_TRACED_IN_TRAINING = (
    "The file was traced or exported in `train()`. Dropout and BatchNorm layers follow "
    "`eval()`, but stochastic depth, attention dropout, calls of `F.dropout` and training-only "
    "branches stay on. To switch them, convert the module itself."
)


def restore_modes(program: Program) -> None:
    if program.is_live:
        return
    traced = [
        module
        for module in program.root.walk()
        if any(method.is_traced for method in module.methods.values())
    ]
    for module in traced:
        if not module.stock and module.training is None:
            _restore(module)
    if traced:
        trains = any(module.training for module in traced)
        program.note(_TRACED_IN_TRAINING if trains else _TRACED_IN_EVAL)


def _restore(module: Module) -> None:
    layers = [
        layer
        for method in module.methods.values()
        for layer in method.body.walk()
        if record_of(layer).mode and _follows_mode(module, layer)
    ]
    modes = {layer.attrs.get(record_of(layer).mode) for layer in layers}
    if modes in ({False}, {True}):
        module.training = modes.pop()
        for layer in layers:
            index = list(layer.named).index(record_of(layer).mode)
            layer.args[index] = Member((TRAINING,), BOOL, None)


def _follows_mode(module: Module, layer: Layer) -> bool:
    if "running_mean" not in layer.named:
        has_rate = layer.attrs.get("p", layer.attrs.get("dropout")) != 0
        return module.is_library and has_rate
    own = {name: m.target for name, m in layer.parameters.items() if m.path == (name,)}
    # With `momentum=None`, a trace holds only the factor of one batch.
    if "running_mean" not in own or not layer.attrs.get("momentum"):
        return False
    # A subclass of torch's layer has its count of batches. One that freezes the
    # statistics on purpose freezes the scale too.
    learns = "weight" not in own or own["weight"].trainable
    return module.is_library or (BATCH_COUNT in module.weights and learns)
