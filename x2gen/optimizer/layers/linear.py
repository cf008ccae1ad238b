"""Fully connected layers and embedding tables."""

from __future__ import annotations

from x2gen.ir.program import Program, Setting, Stock
from x2gen.optimizer.modules.layers import Usage, recognise

_LINEARS = "Linear NonDynamicallyQuantizableLinear"


@recognise(_LINEARS, "linear")
def _linear(usage: Usage) -> Stock | None:
    weight, bias = usage.weight("weight"), usage.weight("bias")
    if (
        not weight
        or len(weight.shape) != 2
        or (bias and bias.shape != weight.shape[:1])
    ):
        return None
    if "weight" in usage.shared:
        return _tied(weight.shape, bool(bias))
    settings = [*_sizes(weight.shape), usage.presence("bias")]
    return Stock("nn.Linear", settings, transposed=("weight",))


def _sizes(shape: list[int]) -> list[Setting]:
    return [Setting("in_features", shape[1]), Setting("out_features", shape[0])]


def _tied(shape: list[int], has_bias: bool) -> Stock:
    return Stock("ops.TiedLinear", [*_sizes(shape), Setting("bias", has_bias, True)])


def recover_uncalled_linears(program: Program) -> None:
    """A parent may use a layer's weights itself, and a trace then has no `forward`."""
    for module in program.root.walk():
        if module.methods or module.children or module.attributes or not module.path:
            continue
        if not (module.is_library and module.class_name in _LINEARS.split()):
            continue
        weights = module.weights
        shape = weights["weight"].shape if "weight" in weights else []
        expected = {"weight": shape, "bias": shape[:1]}
        if len(shape) == 2 and all(
            w.shape == expected.get(name) and w.dtype == "float32" and w.is_parameter
            for name, w in weights.items()
        ):
            module.stock = _tied(shape, "bias" in weights) if all(shape) else None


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
