"""Activation layers."""

from __future__ import annotations

from x2gen.ir.program import Setting, Stock
from x2gen.optimizer.modules.layers import Usage, recognise


def _direct(
    classes: str, operator: str, layer: str, **arguments: tuple[str, float]
) -> None:
    """`arguments` gives Paddle's name and default for each of the operator's."""

    @recognise(classes, operator)
    def recogniser(usage: Usage) -> Stock | None:
        attrs = usage.attrs
        others = [attrs[name] for name in attrs.keys() - arguments.keys()]
        if not usage.takes_floats or any(value not in (None, 1) for value in others):
            return None
        settings = [
            Setting(name, default if attrs[key] == default else attrs[key], default)
            for key, (name, default) in arguments.items()
        ]
        return Stock(layer, settings)


_direct("ReLU", "relu", "nn.ReLU")
_direct("SELU", "selu", "nn.SELU")
_direct("SiLU", "silu", "nn.Silu")
_direct("Mish", "mish", "nn.Mish")
_direct("Tanh", "tanh", "nn.Tanh")
_direct("Sigmoid", "sigmoid", "nn.Sigmoid")
_direct("Hardswish", "hardswish", "nn.Hardswish")
_direct("Hardsigmoid", "hardsigmoid", "nn.Hardsigmoid")
_direct("ELU", "elu", "nn.ELU", alpha=("alpha", 1.0))
_direct("CELU", "celu", "nn.CELU", alpha=("alpha", 1.0))
_direct("GLU", "glu", "nn.GLU", dim=("axis", -1))
_direct("Softmax", "softmax", "nn.Softmax", dim=("axis", -1))
_direct("LogSoftmax", "log_softmax", "ops.LogSoftmax", dim=("axis", -1))
_direct(
    "LeakyReLU", "leaky_relu", "nn.LeakyReLU", negative_slope=("negative_slope", 0.01)
)
_direct(
    "Softplus", "softplus", "nn.Softplus", beta=("beta", 1), threshold=("threshold", 20)
)


@recognise("GELU", "gelu")
def _gelu(usage: Usage) -> Stock | None:
    approximate = Setting("approximate", usage.attrs["approximate"] == "tanh", False)
    return Stock("nn.GELU", [approximate]) if usage.takes_floats else None


@recognise("ReLU6 Hardtanh", "hardtanh relu6")
def _hardtanh(usage: Usage) -> Stock | None:
    low, high = usage.attrs.get("min_val", 0), usage.attrs.get("max_val", 6)
    if not usage.takes_floats:
        return None
    if (low, high) == (0, 6):
        return Stock("nn.ReLU6")
    return Stock("nn.Hardtanh", [Setting("min", low, -1.0), Setting("max", high, 1.0)])


@recognise("PReLU", "prelu")
def _prelu(usage: Usage) -> Stock | None:
    weight = usage.weight("weight")
    if not weight or len(weight.shape) != 1:
        return None
    count = Setting("num_parameters", weight.shape[0], 1)
    return Stock("nn.PReLU", [count], {"weight": ["_weight"]})


@recognise("RReLU", "rrelu")
def _rrelu(usage: Usage) -> Stock | None:
    lower, upper = float(usage.attrs["lower"]), float(usage.attrs["upper"])
    settings = [Setting("lower", lower, 1 / 8), Setting("upper", upper, 1 / 3)]
    fits = usage.takes_floats and 0 <= lower <= upper <= 1
    return Stock("nn.RReLU", settings) if fits else None
