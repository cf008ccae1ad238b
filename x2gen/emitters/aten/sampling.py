"""Random tensors and dropout. The distribution is PyTorch's; the numbers are not."""

from __future__ import annotations

from x2gen.emitters.aten.creation import float_dtype
from x2gen.emitters.aten.operands import dtype_like
from x2gen.emitters.expression import (
    Arg,
    Expr,
    equals,
    is_constant,
    is_tensor,
    ops,
    optional,
    paddle,
)
from x2gen.emitters.record import OnQuantised, Tag
from x2gen.emitters.registry import Kind, declare, pure, stock
from x2gen.emitters.rules import dtype, rank, sizes
from x2gen.emitters.rules.effects import MAY_RETURN_INPUT
from x2gen.emitters.rules.results import LIKE_INPUT, LIKE_INPUT_OR_ASKED, Result
from x2gen.emitters.rules.stock import Usage
from x2gen.emitters.spatial import in_paddle, is_real
from x2gen.ir.graph import Layer
from x2gen.ir.program import Setting, Stock
from x2gen.ir.types import Facts

_DRAWN = Result(dtype.asked_or(dtype.fixed("float32")), rank.sized)


def _standard(kernel: str) -> None:
    draw = getattr(paddle, kernel)
    pure.emit(
        kernel,
        lambda size, dtype: draw(size, dtype=float_dtype(dtype)),
        result=_DRAWN,
    )
    pure.emit(
        f"{kernel}_like",
        lambda x, dtype: draw(x.shape, dtype=float_dtype(dtype_like(x, dtype))),
        result=LIKE_INPUT_OR_ASKED,
    )


_standard("rand")
_standard("randn")


_alike = pure.of(result=LIKE_INPUT)


@pure.emit("randint", result=_DRAWN)
def _randint(high: Arg, size: Arg, dtype: Arg, low: Arg = 0) -> Expr:
    """The schema's default is int64, but None stands for float32."""
    dtype = "float32" if dtype is None else dtype
    fits = is_constant([low, high]) and max(abs(low), abs(high)) < 2**31
    if fits and equals(dtype, "int64"):
        return paddle.randint(low, high, size)
    return ops.randint(low, high, size, dtype=optional(dtype, "int64"))


@pure.emit("randint_like", result=LIKE_INPUT_OR_ASKED)
def _randint_like(x: Arg, high: Arg, dtype: Arg, low: Arg = 0) -> Expr:
    bound = high.item() if is_tensor(high) else high
    return _randint(bound, x.shape, dtype_like(x, dtype), low)


@pure.emit(
    "randperm", result=Result(dtype.asked_or(dtype.fixed("int64")), rank.exactly(1))
)
def _randperm(n: Arg, dtype: Arg) -> Expr:
    is_default = dtype is None or equals(dtype, "int64")
    return paddle.randperm(n) if is_default else paddle.randperm(n).astype(dtype)


def _normal_dtype(layer: Layer) -> str | None:
    if "size" in layer.named:
        return _DRAWN.of_dtype(layer)
    return dtype.of_floats(layer)


def _normal_rank(layer: Layer) -> Facts:
    return rank.sized(layer) if "size" in layer.named else rank.broadcast(layer)


_NORMAL = Result(_normal_dtype, _normal_rank)


@pure.emit("normal.float_float")
def _normal(mean: Arg, std: Arg, size: Arg, dtype: Arg) -> Expr:
    drawn = paddle.randn(size, dtype=float_dtype(dtype))
    drawn = drawn if equals(std, 1) else drawn * std
    return drawn if equals(mean, 0) else drawn + mean


@pure.emit("normal normal_functional", result=_NORMAL)
def _normal_like(self: Arg, mean: Arg, std: Arg) -> Expr:
    return _normal(mean, std, self.shape, dtype_like(self))


pure.helper("normal", "normal_around")
_alike.helper("uniform exponential cauchy log_normal geometric bernoulli")
pure.helper("binomial", result=Result(dtype.same, rank.broadcast))
_alike.helper("random", "random_integers")
_alike.helper("_sample_dirichlet")
_alike.emit("poisson", lambda x: in_paddle(paddle.poisson, x.detach()))
_alike.emit("_standard_gamma", lambda x: in_paddle(paddle.standard_gamma, x))


@pure.emit("multinomial", result=Result(dtype.fixed("int64"), rank.kept))
def _multinomial(x: Arg, num_samples: Arg, replacement: Arg) -> Expr:
    x = x if is_real(x) else ops.widen_half(x)
    return paddle.multinomial(x, num_samples, replacement=optional(replacement, False))


def _is_off(layer: Layer) -> bool:
    return layer.attrs.get("train") is False or layer.attrs.get("p") == 0


_dropping = Kind(
    effects=MAY_RETURN_INPUT, result=LIKE_INPUT, mode="train", is_idle=_is_off
)


_dropping.helper(
    "dropout", aliases=True, tags=Tag.MAY_BE_NO_STEP, quantised=OnQuantised.IDLE
)
_dropping.helper("feature_dropout", aliases=True, quantised=OnQuantised.IDLE)
_dropping.helper("alpha_dropout feature_alpha_dropout", aliases=True)
pure.helper(
    "native_dropout",
    result=LIKE_INPUT.then(Result(dtype.fixed("bool"), rank.kept)),
    plainly="dropout",
)
pure.emit(
    "native_dropout_backward",
    lambda x, mask, scale: ops.mul(x, mask) * scale,
    result=Result(dtype.floating(dtype.promoted()), rank.broadcast),
)


_DROPOUT_LAYERS = {
    "aten::dropout": "ops.Dropout",
    "aten::alpha_dropout": "nn.AlphaDropout",
    "aten::feature_alpha_dropout": "nn.FeatureAlphaDropout",
}


@stock("Dropout AlphaDropout FeatureAlphaDropout", " ".join(_DROPOUT_LAYERS))
def _dropout_layer(usage: Usage) -> Stock | None:
    layer = Stock(_DROPOUT_LAYERS[usage.layer.kernel], [Setting("p", usage.attrs["p"])])
    return layer if usage.takes_floats and usage.attrs["p"] != 1 else None


@stock("Dropout1d Dropout2d Dropout3d", "feature_dropout")
def _channel_dropout_layer(usage: Usage) -> Stock | None:
    chance = Setting("p", usage.attrs["p"])
    for axes in (2, 3):
        if usage.is_batch(axes):
            return Stock(f"nn.Dropout{axes}D", [chance])
    layer = Stock("nn.Dropout", [chance, Setting("axis", (0, 1), None)])
    return layer if usage.takes_floats else None


declare("dropout feature_dropout alpha_dropout rand_like randn_like", sizes=sizes.kept)
declare("bernoulli", sizes=sizes.elementwise)
declare("rand randn", sizes=sizes.created)
declare("rand_like randn_like randint_like bernoulli", tags=Tag.TAKES_SHAPE)
