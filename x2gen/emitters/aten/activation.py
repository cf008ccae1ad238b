"""Activation functions."""

from __future__ import annotations

from x2gen.emitters.expression import Arg, Expr, F, cast, equals, ops, optional
from x2gen.emitters.record import Grid, OnQuantised, Tag
from x2gen.emitters.registry import declare, pure, stock
from x2gen.emitters.rules import demands, dtype, inputs, rank, sizes
from x2gen.emitters.rules.results import LIKE_INPUT, LIKE_INPUT_OR_ASKED, Result
from x2gen.emitters.rules.stock import Usage
from x2gen.emitters.spatial import in_paddle
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer
from x2gen.ir.program import Setting, Stock

_alike = pure.of(result=LIKE_INPUT)
_softmax = pure.of(result=LIKE_INPUT_OR_ASKED, tags=Tag.DENSE_RESULT)


def _unless_widened(layer: Layer) -> str | None:
    return dtype.same(layer) if layer.attrs.get("half_to_float") is False else None


_kernel = pure.of(result=Result(_unless_widened, rank.kept))


_scaled = _alike.of(quantised=OnQuantised.KEEPS_SCALE)


def _hardtanh(x: Arg, min_val: Arg, max_val: Arg) -> Expr:
    if equals([min_val, max_val], [0, 6]):
        return ops.relu6(x)
    return ops.hardtanh(x, min_val, max_val)


_alike.emit(
    "relu",
    lambda layer, x: ops.signed_relu(x) if layer.signs_zero else ops.relu(x),
    quantised=OnQuantised.MOVES,
    tags=Tag.LOSES_SIGN,
    signed_layer="ops.SignedReLU",
)
_alike.helper("hardsigmoid", quantised=Grid(1 / 256, 0))
_alike.helper("elu selu celu silu mish hardswish softplus log_sigmoid")
_alike.helper("prelu softshrink hardshrink")
_alike.helper("rrelu", mode="training")
_alike.emit("glu", lambda x, dim: in_paddle(F.glu, x, axis=optional(dim, -1)))
_scaled.helper("relu6 leaky_relu")
_scaled.helper("threshold", "replace_up_to")
_scaled.emit("hardtanh", _hardtanh)
_scaled.emit(
    "gelu",
    lambda x, approximate: in_paddle(
        F.gelu, x, approximate=optional(approximate == "tanh", False)
    ),
)

_softmax.emit(
    "softmax special_softmax",
    lambda x, dim, dtype: ops.softmax(cast(x, dtype), axis=dim),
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
    lambda x, dim, half_to_float: ops.softmax(_float_if(half_to_float, x), axis=dim),
    plainly="softmax.int",
)
_kernel.emit(
    "_log_softmax",
    lambda x, dim, half_to_float: ops.log_softmax(_float_if(half_to_float, x), dim),
    plainly="log_softmax.int",
)


def _float_if(wanted: Arg, x: Arg) -> Arg:
    return cast(x, "float32") if wanted else x


def _for_dtype(usage: Usage, layer: str) -> str:
    return layer if usage.facts.dtype in dtypes.REAL else layer.replace("nn.", "ops.")


def _layer(
    classes: str, operator: str, layer: str, **arguments: tuple[str, float]
) -> None:
    """`arguments` gives Paddle's name and default for each of the operator's.

    A layer of `nn` has a namesake in `ops` for the dtypes that it does not take.
    """

    @stock(classes, operator)
    def recogniser(usage: Usage) -> Stock | None:
        attrs = usage.attrs
        others = [attrs[name] for name in attrs.keys() - arguments.keys()]
        if any(value not in (None, 1) for value in others):
            return None
        settings = [
            Setting(name, default if attrs[key] == default else attrs[key], default)
            for key, (name, default) in arguments.items()
        ]
        return Stock(_for_dtype(usage, layer), settings)


_layer("ReLU", "relu", "ops.ReLU")
_layer("SELU", "selu", "ops.SELU")
_layer("SiLU", "silu", "ops.Silu")
_layer("Mish", "mish", "ops.Mish")
_layer("Tanh", "tanh", "nn.Tanh")
_layer("Sigmoid", "sigmoid", "nn.Sigmoid")
_layer("Hardswish", "hardswish", "ops.Hardswish")
_layer("Hardsigmoid", "hardsigmoid", "ops.Hardsigmoid")
_layer("ELU", "elu", "ops.ELU", alpha=("alpha", 1.0))
_layer("CELU", "celu", "ops.CELU", alpha=("alpha", 1.0))
_layer("GLU", "glu", "nn.GLU", dim=("axis", -1))
_layer("Softmax", "softmax", "ops.Softmax", dim=("axis", -1))
_layer("LogSoftmax", "log_softmax", "ops.LogSoftmax", dim=("axis", -1))
_layer(
    "LeakyReLU", "leaky_relu", "ops.LeakyReLU", negative_slope=("negative_slope", 0.01)
)
_layer(
    "Softplus",
    "softplus",
    "ops.Softplus",
    beta=("beta", 1),
    threshold=("threshold", 20),
)


@stock("GELU", "gelu")
def _gelu_layer(usage: Usage) -> Stock | None:
    approximate = Setting("approximate", usage.attrs["approximate"] == "tanh", False)
    return Stock(_for_dtype(usage, "nn.GELU"), [approximate])


@stock("ReLU6 Hardtanh", "hardtanh relu6")
def _hardtanh_layer(usage: Usage) -> Stock | None:
    low, high = usage.attrs.get("min_val", 0), usage.attrs.get("max_val", 6)
    if (low, high) == (0, 6):
        return Stock("ops.ReLU6")
    return Stock("ops.Hardtanh", [Setting("min", low, -1.0), Setting("max", high, 1.0)])


@stock("PReLU", "prelu")
def _prelu_layer(usage: Usage) -> Stock | None:
    weight = usage.weight("weight")
    if not weight or len(weight.shape) != 1:
        return None
    count = Setting("num_parameters", weight.shape[0], 1, follows=("weight", 0))
    return Stock("nn.PReLU", [count], {"weight": ["_weight"]})


@stock("RReLU", "rrelu")
def _rrelu_layer(usage: Usage) -> Stock | None:
    lower, upper = float(usage.attrs["lower"]), float(usage.attrs["upper"])
    settings = [Setting("lower", lower, 1 / 8), Setting("upper", upper, 1 / 3)]
    fits = 0 <= lower <= upper <= 1
    return Stock("ops.RReLU", settings) if fits else None


declare("softmax", takes=inputs.MIXES)
declare(
    """relu hardsigmoid elu selu celu silu mish hardswish softplus log_sigmoid softshrink
    hardshrink rrelu relu6 leaky_relu gelu""",
    sizes=sizes.kept,
)
declare("softmax log_softmax _softmax _log_softmax _safe_softmax", sizes=sizes.along)
declare("threshold hardtanh", sizes=sizes.elementwise)
declare("prelu", sizes=sizes.per_channel)
declare(
    "softmax log_softmax", demands=demands.each(demands.has_axes("dim"), demands.floats)
)
declare("relu", demands=demands.ordered)
declare("silu", demands=demands.fractions)
declare(
    "gelu mish elu selu celu softplus log_sigmoid leaky_relu hardswish hardsigmoid glu",
    demands=demands.floats,
)
