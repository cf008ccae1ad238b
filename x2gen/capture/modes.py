"""What an overridden `train()` does besides setting each layer's flag."""

from __future__ import annotations

from typing import Any

from x2gen.capture import state
from x2gen.capture.running import in_mode
from x2gen.ir import edit
from x2gen.ir.graph import TRAINING, Layer, Operand, const
from x2gen.ir.program import Module, Program


def is_changed_by_train(module: Any) -> bool:
    """Whether it binds an attribute or a child anew."""
    with in_mode(module, False) as loan, loan.guarding():
        before = state.attributes(module) | dict(module.named_modules())
        module.train()
        after = state.attributes(module) | dict(module.named_modules())
    return bool(state.changed(before, after)) or len(before) != len(after)


def freeze_as_trained(module: Any, program: Program) -> None:
    with in_mode(module, True):
        weights = module.named_parameters(remove_duplicate=False)
        frozen = {name for name, weight in weights if not weight.requires_grad}
    for part in program.root.walk():
        for key, weight in part.weights.items():
            weight.trainable &= ".".join((*part.path, key)) not in frozen


def fix_kept_modes(module: Any, program: Program) -> None:
    """For scripted code, which reads the flags even of layers that never change mode."""
    modes = []
    for training in (False, True):
        with in_mode(module, training):
            parts = module.named_modules(remove_duplicate=False)
            modes.append({(name, part.training) for name, part in parts})
    kept = dict(modes[0] & modes[1])

    def fixed(layer: Layer) -> Operand | None:
        is_flag = layer.kernel == "prim::GetAttr" and layer.name == TRAINING
        holder = getattr(layer.args[0], "target", None) if is_flag else None
        mode = kept.get(".".join(holder.path)) if isinstance(holder, Module) else None
        return None if mode is None else const(mode)

    for part in program.root.walk():
        part.has_both_modes = ".".join(part.path) in kept
        for method in part.methods.values():
            edit.rewrite(method.body, fixed)
