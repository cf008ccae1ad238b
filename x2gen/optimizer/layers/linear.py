"""Fully connected layers and embedding tables."""

from __future__ import annotations

from x2gen.ir.program import Setting, Stock
from x2gen.optimizer.layers.recovery import Usage, recognise


@recognise("Linear NonDynamicallyQuantizableLinear", "linear")
def _linear(usage: Usage) -> Stock | None:
    weight, bias = usage.weight("weight"), usage.weight("bias")
    if (
        not weight
        or len(weight.shape) != 2
        or (bias and bias.shape != weight.shape[:1])
    ):
        return None
    sizes = [
        Setting("in_features", weight.shape[1]),
        Setting("out_features", weight.shape[0]),
    ]
    if "weight" in usage.shared:
        return Stock("ops.TiedLinear", [*sizes, Setting("bias", bool(bias), True)])
    settings = [*sizes, usage.presence("bias")]
    return Stock("nn.Linear", settings, transposed=("weight",))


@recognise("Embedding", "embedding")
def _embedding(usage: Usage) -> Stock | None:
    """A sparse gradient has the same values as a dense one."""
    weight, padding = usage.weight("weight"), usage.attrs["padding_idx"]
    if not weight or len(weight.shape) != 2:
        return None
    settings = [
        Setting("num_embeddings", weight.shape[0]),
        Setting("embedding_dim", weight.shape[1]),
        Setting("padding_idx", padding if padding >= 0 else None, None),
        Setting("scale_grad_by_freq", usage.attrs["scale_grad_by_freq"], False),
    ]
    return Stock("ops.Embedding" if padding >= 0 else "nn.Embedding", settings)
