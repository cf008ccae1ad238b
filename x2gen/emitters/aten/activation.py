"""Activation functions."""

from __future__ import annotations

from typing import Any

from x2gen.emitters.expression import Arg, F, cast, equals, ops, optional
from x2gen.emitters.record import Grid, Quantised, Tag
from x2gen.emitters.registry import declare, pure, stock
from x2gen.emitters.rules import dtype, inputs, rank
from x2gen.emitters.rules.results import LIKE_INPUT, LIKE_INPUT_OR_ASKED, Result
from x2gen.emitters.rules.stock import Usage
from x2gen.emitters.spatial import is_real
from x2gen.ir.graph import Layer, Operand, producer
from x2gen.ir.program import Setting, Stock

_alike = pure.of(result=LIKE_INPUT)
_softmax = pure.of(result=LIKE_INPUT_OR_ASKED, tags=Tag.DENSE_RESULT)


def _unless_widened(layer: Layer) -> str | None:
    return dtype.same(layer) if layer.attrs.get("half_to_float") is False else None


_kernel = pure.of(result=Result(_unless_widened, rank.kept))


def _of_absolute_values(layer: Layer) -> Operand | None:
    """As in `F.lp_pool`, where Paddle's ReLU would turn NaN into 0."""
    made = producer(layer.args[0], "aten::abs")
    # Otherwise a write to the result could be seen in the input.
    is_private = made and made.parent is layer.parent and len(made.output.uses) == 1
    return layer.args[0] if is_private else None


_alike.emit(
    "relu",
    lambda x: F.relu(x) if is_real(x) else ops.relu(x),
    quantised=Quantised.MOVES,
    rewrite=_of_absolute_values,
)
_alike.emit("relu6", lambda x: _clipped(x, 0, 6), quantised=Quantised.KEEPS_SCALE)
_alike.emit("selu", lambda x: F.selu(x))
_alike.emit("silu", lambda x: F.silu(x))
_alike.emit("mish", lambda x: F.mish(x))
_alike.emit("hardswish", lambda x: F.hardswish(x))
_alike.emit("hardsigmoid", lambda x: F.hardsigmoid(x), quantised=Grid(1 / 256, 0))
_alike.emit("celu", lambda x, alpha: F.celu(x, optional(alpha, 1)))
_alike.emit("glu", lambda x, dim: F.glu(x, axis=optional(dim, -1)))
_alike.emit(
    "leaky_relu",
    lambda x, negative_slope: F.leaky_relu(x, optional(negative_slope, 0.01)),
    quantised=Quantised.KEEPS_SCALE,
)
_alike.emit(
    "gelu",
    lambda x, approximate: F.gelu(
        x, approximate=optional(approximate == "tanh", False)
    ),
    quantised=Quantised.KEEPS_SCALE,
)
_alike.emit(
    "softplus",
    lambda x, beta, threshold: F.softplus(
        x, beta=optional(beta, 1), threshold=optional(threshold, 20)
    ),
)
_alike.emit("elu", lambda x, alpha: F.elu(x, optional(alpha, 1)))
_alike.helper("elu", "scaled_elu")
_alike.helper("log_sigmoid prelu softshrink hardshrink")
_alike.helper("threshold", "replace_up_to", quantised=Quantised.KEEPS_SCALE)
_alike.helper("rrelu", mode="training")

_softmax.emit(
    "softmax special_softmax",
    lambda x, dim, dtype: F.softmax(cast(x, dtype), axis=dim),
    role="weights",
)
_softmax.emit(
    "log_softmax special_log_softmax",
    lambda x, dim, dtype: ops.log_softmax(cast(x, dtype), dim),
)
pure.emit(
    "_safe_softmax",
    lambda x, dim, dtype: ops.softmax_or_zero(cast(x, dtype), dim),
    result=LIKE_INPUT_OR_ASKED,
)
_kernel.emit(
    "_softmax",
    lambda x, dim, half_to_float: F.softmax(_float_if(half_to_float, x), axis=dim),
    plainly="softmax.int",
)
_kernel.emit(
    "_log_softmax",
    lambda x, dim, half_to_float: ops.log_softmax(_float_if(half_to_float, x), dim),
    plainly="log_softmax.int",
)


def _float_if(wanted: Arg, x: Arg) -> Arg:
    return cast(x, "float32") if wanted else x


def _clipped(x: Arg, min_val: Arg, max_val: Arg) -> Any:
    if not is_real(x):
        return ops.hardtanh(x, min_val, max_val)
    is_relu6 = equals([min_val, max_val], [0, 6])
    return F.relu6(x) if is_relu6 else F.hardtanh(x, min_val, max_val)


_alike.emit("hardtanh", _clipped, quantised=Quantised.KEEPS_SCALE)


def _layer(
    classes: str, operator: str, layer: str, **arguments: tuple[str, float]
) -> None:
    """`arguments` gives Paddle's name and default for each of the operator's."""

    @stock(classes, operator)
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


_layer("ReLU", "relu", "nn.ReLU")
_layer("SELU", "selu", "nn.SELU")
_layer("SiLU", "silu", "nn.Silu")
_layer("Mish", "mish", "nn.Mish")
_layer("Tanh", "tanh", "nn.Tanh")
_layer("Sigmoid", "sigmoid", "nn.Sigmoid")
_layer("Hardswish", "hardswish", "nn.Hardswish")
_layer("Hardsigmoid", "hardsigmoid", "nn.Hardsigmoid")
_layer("ELU", "elu", "nn.ELU", alpha=("alpha", 1.0))
_layer("CELU", "celu", "nn.CELU", alpha=("alpha", 1.0))
_layer("GLU", "glu", "nn.GLU", dim=("axis", -1))
_layer("Softmax", "softmax", "nn.Softmax", dim=("axis", -1))
_layer("LogSoftmax", "log_softmax", "ops.LogSoftmax", dim=("axis", -1))
_layer(
    "LeakyReLU", "leaky_relu", "nn.LeakyReLU", negative_slope=("negative_slope", 0.01)
)
_layer(
    "Softplus", "softplus", "nn.Softplus", beta=("beta", 1), threshold=("threshold", 20)
)


@stock("GELU", "gelu")
def _gelu_layer(usage: Usage) -> Stock | None:
    approximate = Setting("approximate", usage.attrs["approximate"] == "tanh", False)
    return Stock("nn.GELU", [approximate]) if usage.takes_floats else None


@stock("ReLU6 Hardtanh", "hardtanh relu6")
def _hardtanh_layer(usage: Usage) -> Stock | None:
    low, high = usage.attrs.get("min_val", 0), usage.attrs.get("max_val", 6)
    if not usage.takes_floats:
        return None
    if (low, high) == (0, 6):
        return Stock("nn.ReLU6")
    return Stock("nn.Hardtanh", [Setting("min", low, -1.0), Setting("max", high, 1.0)])


@stock("PReLU", "prelu")
def _prelu_layer(usage: Usage) -> Stock | None:
    weight = usage.weight("weight")
    if not weight or len(weight.shape) != 1:
        return None
    count = Setting("num_parameters", weight.shape[0], 1)
    return Stock("nn.PReLU", [count], {"weight": ["_weight"]})


@stock("RReLU", "rrelu")
def _rrelu_layer(usage: Usage) -> Stock | None:
    lower, upper = float(usage.attrs["lower"]), float(usage.attrs["upper"])
    settings = [Setting("lower", lower, 1 / 8), Setting("upper", upper, 1 / 3)]
    fits = usage.takes_floats and 0 <= lower <= upper <= 1
    return Stock("nn.RReLU", settings) if fits else None


declare("softmax", takes=inputs.MIXES)
