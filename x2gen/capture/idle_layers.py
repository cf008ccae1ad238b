"""Note what torch's layers that did not run would call, so that they are layers still."""

from __future__ import annotations

from typing import Any

from torch import nn

from x2gen.ir.program import Program


def note_idle_layers(module: Any, program: Program) -> None:
    live = dict(module.named_modules(remove_duplicate=False))
    for part in program.root.walk():
        if not part.methods:
            part.idle_call = _call(live.get(".".join(part.path)))


def _call(layer: Any) -> tuple[str, dict[str, Any]] | None:
    def settings(names: str) -> dict[str, Any]:
        held = {name: getattr(layer, name) for name in names.split()}
        return {k: list(v) if isinstance(v, tuple) else v for k, v in held.items()}

    kind = type(layer)
    if kind is nn.LayerNorm:
        return "aten::layer_norm", settings("normalized_shape eps")
    if kind is nn.Embedding and layer.max_norm is None:
        padding = -1 if layer.padding_idx is None else layer.padding_idx
        return "aten::embedding", settings("scale_grad_by_freq") | {
            "padding_idx": padding
        }
    if kind in (nn.Conv1d, nn.Conv2d, nn.Conv3d) and layer.padding_mode == "zeros":
        return "aten::convolution", settings("stride padding dilation groups")
    return None
