"""Random tensors and dropout. The distribution is PyTorch's; the numbers are not."""

from __future__ import annotations

from x2gen.emitters.aten.creation import float_dtype
from x2gen.emitters.aten.operands import dtype_like
from x2gen.emitters.expression import (
    Arg,
    Expr,
    F,
    equals,
    is_constant,
    is_tensor,
    ops,
    optional,
    paddle,
)
from x2gen.emitters.registry import emit, helper
from x2gen.ir.graph import Layer


def _standard(kernel: str) -> None:
    draw = getattr(paddle, kernel)
    emit(kernel, lambda size, dtype: draw(size, dtype=float_dtype(dtype)))
    emit(
        f"{kernel}_like",
        lambda x, dtype: draw(x.shape, dtype=float_dtype(dtype_like(x, dtype))),
    )


_standard("rand")
_standard("randn")


@emit("randint")
def _randint(high: Arg, size: Arg, dtype: Arg, low: Arg = 0) -> Expr:
    dtype = "int64" if dtype is None else dtype
    fits = is_constant([low, high]) and max(abs(low), abs(high)) < 2**31
    if fits and equals(dtype, "int64"):
        return paddle.randint(low, high, size)
    return ops.randint(low, high, size, dtype=optional(dtype, "int64"))


@emit("randint_like")
def _randint_like(x: Arg, high: Arg, dtype: Arg, low: Arg = 0) -> Expr:
    bound = high.item() if is_tensor(high) else high
    return _randint(bound, x.shape, dtype_like(x, dtype), low)


@emit("randperm")
def _randperm(n: Arg, dtype: Arg) -> Expr:
    is_default = dtype is None or equals(dtype, "int64")
    return paddle.randperm(n) if is_default else paddle.randperm(n).astype(dtype)


@emit("normal.float_float")
def _normal(mean: Arg, std: Arg, size: Arg, dtype: Arg) -> Expr:
    return paddle.randn(size, dtype=float_dtype(dtype)) * std + mean


@emit("normal normal_functional")
def _normal_like(self: Arg, mean: Arg, std: Arg) -> Expr:
    return _normal(mean, std, self.shape, dtype_like(self))


helper("normal", "normal_around")
helper("uniform exponential cauchy log_normal geometric bernoulli binomial")
helper("random", "random_integers")
helper("_sample_dirichlet")
emit("poisson", lambda x: paddle.poisson(x.detach()))
emit("_standard_gamma", lambda x: paddle.standard_gamma(x))


@emit("multinomial")
def _multinomial(x: Arg, num_samples: Arg, replacement: Arg) -> Expr:
    return paddle.multinomial(x, num_samples, replacement=optional(replacement, False))


@emit("dropout", aliases=True)
def _dropout(layer: Layer, x: Arg, p: Arg, train: Arg) -> Expr:
    """PyTorch's returns its input when it is off, and Paddle's a copy."""
    if layer.must_alias:
        return ops.dropout(x, p, train)
    return F.dropout(x, p, training=optional(train, True))


helper("feature_dropout alpha_dropout feature_alpha_dropout", aliases=True)
helper("native_dropout")
emit(
    "native_dropout_backward",
    lambda x, mask, scale: ops.mul(x, mask) * scale,
)
