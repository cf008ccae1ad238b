"""Elementwise mathematics where Paddle's function is missing or differs."""

import functools
import math
from collections.abc import Callable
from typing import Any

import paddle

from x2gen.runtime.arithmetic import (
    elementwise,
    fractional,
    mul,
    power,
    reciprocal_root,
    square_root,
    with_nan_of,
)
from x2gen.runtime.comparison import eq, ne
from x2gen.runtime.gradients import with_gradient_of
from x2gen.runtime.promotion import doubled, promote, widen, widened, with_dtype
from x2gen.runtime.reduction import logsumexp


def unfloored_exp(x: paddle.Tensor) -> paddle.Tensor:
    """Paddle's never falls below 3e-39. The square of that is 0, as it should be."""
    return paddle.exp(x) if x.is_complex() else paddle.square(paddle.exp(x * 0.5))


def doubled_to_learn(function: Callable[..., Any], x: paddle.Tensor) -> paddle.Tensor:
    return function(x) if x.stop_gradient else doubled(function, x)


def exp(x: paddle.Tensor) -> paddle.Tensor:
    """Reaches 0, and keeps NaN in the predictor too."""
    return fractional(lambda wide: with_nan_of(wide, unfloored_exp(wide)), x)


sqrt = functools.partial(fractional, square_root)
rsqrt = functools.partial(fractional, reciprocal_root)
expm1 = functools.partial(fractional, paddle.expm1)
log = functools.partial(fractional, paddle.log)
log2 = functools.partial(fractional, paddle.log2)
log10 = functools.partial(fractional, paddle.log10)
log1p = functools.partial(fractional, paddle.log1p)
sin = functools.partial(fractional, paddle.sin)
cos = functools.partial(fractional, paddle.cos)
tan = functools.partial(fractional, paddle.tan)
sinh = functools.partial(fractional, paddle.sinh)
cosh = functools.partial(fractional, paddle.cosh)
tanh = functools.partial(fractional, paddle.tanh)
asin = functools.partial(fractional, paddle.asin)
acos = functools.partial(fractional, paddle.acos)
atan = functools.partial(fractional, paddle.atan)
# In float32, the gradient of these two is NaN once the square overflows.
asinh = functools.partial(fractional, functools.partial(doubled_to_learn, paddle.asinh))
acosh = functools.partial(fractional, functools.partial(doubled_to_learn, paddle.acosh))
atanh = functools.partial(fractional, paddle.atanh)
sigmoid = functools.partial(fractional, paddle.sigmoid)
erf = functools.partial(fractional, paddle.erf)
lgamma = functools.partial(fractional, paddle.lgamma)
i0 = functools.partial(fractional, paddle.i0)
i1 = functools.partial(fractional, paddle.i1)
i1e = functools.partial(fractional, paddle.i1e)


def sign(x: paddle.Tensor) -> paddle.Tensor:
    """0 for NaN, where Paddle gives NaN; `x / |x|` for a complex number."""
    if x.is_complex():
        is_zero = x.abs() <= 0
        return paddle.sgn(x.masked_fill(is_zero, 1)).masked_fill(is_zero, 0)
    wide = widen(x)
    return with_dtype((wide > 0).astype("int32") - (wide < 0).astype("int32"), x.dtype)


def absolute(x: paddle.Tensor) -> paddle.Tensor:
    """Paddle's gradient is NaN at NaN and infinity, even where a mask drops them."""
    if x.is_complex():
        return paddle.abs(x)
    if x.stop_gradient:
        return widened(paddle.abs, x)
    return mul(x, sign(x)) + 0  # the sum makes -0 positive


def trunc(x: paddle.Tensor) -> paddle.Tensor:
    """Paddle's rounds large integers."""
    return widened(paddle.trunc, x) if x.is_floating_point() else x.clone()


def round_to(x: paddle.Tensor, decimals: int = 0) -> paddle.Tensor:
    """Scaled in the dtype of `x`, which decides the ties."""
    if decimals == 0:
        return widened(paddle.round, x)
    wide = widen(x)
    scale = with_dtype(10.0 ** abs(decimals), wide.dtype)
    if decimals < 0:
        return with_dtype(paddle.round(wide / scale) * scale, x.dtype)
    return with_dtype(paddle.round(wide * scale) / scale, x.dtype)


def nan_to_num(
    x: paddle.Tensor,
    nan: float | None = None,
    posinf: float | None = None,
    neginf: float | None = None,
) -> paddle.Tensor:
    """Unlike Paddle's, it takes every dtype."""
    if x.is_complex():
        parts = nan_to_num(paddle.as_real(x), nan, posinf, neginf)
        return paddle.as_complex(parts)
    if not x.is_floating_point():
        return x.clone()
    limits = paddle.finfo(x.dtype)
    return (
        x.masked_fill(paddle.isnan(x), 0.0 if nan is None else nan)
        .masked_fill(x == math.inf, limits.max if posinf is None else posinf)
        .masked_fill(x == -math.inf, limits.min if neginf is None else neginf)
    )


def atan2(x: paddle.Tensor, other: paddle.Tensor) -> paddle.Tensor:
    """At the origin the gradient is 0, where Paddle's is NaN."""

    def turn(a: paddle.Tensor, b: paddle.Tensor) -> paddle.Tensor:
        if a.stop_gradient and b.stop_gradient:
            return paddle.atan2(a, b)
        is_origin = a * a + b * b <= 0
        a, b = [paddle.where(is_origin, side.detach(), side) for side in (a, b)]
        return paddle.atan2(a, b)

    return fractional(turn, x, other)


def hypot(x: paddle.Tensor, other: paddle.Tensor) -> paddle.Tensor:
    """Paddle's overflows, and gives NaN for infinities."""

    def length(a: paddle.Tensor, b: paddle.Tensor) -> paddle.Tensor:
        is_infinite = paddle.isinf(a) | paddle.isinf(b)
        # Beside an infinite side, a finite one has a gradient of 0 and not NaN.
        a, b = [paddle.where(is_infinite & t.isfinite(), t.detach(), t) for t in (a, b)]
        longer = paddle.maximum(a.abs(), b.abs()).detach()
        scale = longer.masked_fill(eq(longer, 0), 1.0)
        result = scale * square_root((a / scale).square() + (b / scale).square())
        return result.masked_fill(is_infinite, math.inf)

    return elementwise(length, x, other)


def logaddexp(
    x: paddle.Tensor, other: paddle.Tensor, base: float | None = None
) -> paddle.Tensor:
    """Paddle's gives NaN for two equal infinities."""
    unit = math.log(base or math.e)

    def total(a: paddle.Tensor, b: paddle.Tensor) -> paddle.Tensor:
        if a.is_complex():
            return logsumexp(paddle.stack(paddle.broadcast_tensors([a, b])), 0)
        high, low = paddle.maximum(a, b), paddle.minimum(a, b)
        gap = (low - high).masked_fill(paddle.isinf(high), -math.inf)
        return high + paddle.log1p(paddle.exp(gap * unit)) / unit

    return fractional(total, x, other)


def logaddexp2(x: paddle.Tensor, other: paddle.Tensor) -> paddle.Tensor:
    """Paddle has only the natural logarithm's."""
    return logaddexp(x, other, 2.0)


def ldexp(x: paddle.Tensor, other: paddle.Tensor) -> paddle.Tensor:
    """`x * 2 ** other`. An integer exponent scales a float without overflow between."""
    if not x.is_floating_point() or not other.is_integer():
        return mul(x, power(2.0, other))
    exponent = widen(other).astype("float64").clip(-2044, 2046)
    half = paddle.floor(exponent / 2)
    return with_dtype(
        x.astype("float64") * 2.0**half * 2.0 ** (exponent - half), x.dtype
    )


def frexp(x: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
    """Paddle's exponent is a float, and is wrong for zero and infinity."""
    size = x.detach().astype("float64").abs()
    is_ordinary = paddle.isfinite(size) & (size > 0)
    size = size.masked_fill(~is_ordinary, 0.5)
    exponent = paddle.floor(paddle.log2(size)).astype("int32") + 1
    # The logarithm of a value just below a power of two may round up.
    exponent = exponent - (ldexp(size, -exponent) < 0.5).astype("int32")
    return ldexp(x, -exponent), exponent


def nextafter(x: Any, other: Any) -> paddle.Tensor:
    """Promotes, and stays in its dtype: a wider one has other neighbours."""
    x, other = promote(x, other)
    a, b = widen(x), widen(other)
    result = paddle.nextafter(a.detach(), b.detach())
    if a.dtype != x.dtype:  # in half precision, a neighbour's bits are one off
        is_outwards = (b > a) == (paddle.copysign(paddle.ones_like(a), result) > 0)
        step = (2 * is_outwards.astype("int32") - 1) * ne(a, b).astype("int32")
        bits = x.detach().clone().view("int16").astype("int32") % 2**15 + step
        size = bits.astype("int16").view(x.dtype).astype(a.dtype)
        result = paddle.where(result.isnan(), result, paddle.copysign(size, result))
    if not x.stop_gradient:
        result = with_gradient_of(result, a * ne(a, b).astype(a.dtype))
    return with_dtype(result, x.dtype)
