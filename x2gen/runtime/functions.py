"""Elementwise mathematics where Paddle's function is missing or differs."""

import math
from typing import Any

import paddle

from x2gen.runtime.arithmetic import elementwise, fractional, mul
from x2gen.runtime.comparison import eq
from x2gen.runtime.promotion import promote, widen, widened, with_dtype


def sign(x: paddle.Tensor) -> paddle.Tensor:
    """0 for NaN, where Paddle gives NaN; `x / |x|` for a complex number."""
    if x.is_complex():
        return paddle.sgn(x)
    wide = widen(x)
    return with_dtype((wide > 0).astype("int32") - (wide < 0).astype("int32"), x.dtype)


def trunc(x: paddle.Tensor) -> paddle.Tensor:
    """Paddle's rounds large integers."""
    return widened(paddle.trunc, x) if x.is_floating_point() else x.clone()


def round_to(x: paddle.Tensor, decimals: int) -> paddle.Tensor:
    """Scaled in the dtype of `x`, which decides the ties."""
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


def hypot(x: paddle.Tensor, other: paddle.Tensor) -> paddle.Tensor:
    """Paddle's overflows, and gives NaN for infinities."""

    def length(a: paddle.Tensor, b: paddle.Tensor) -> paddle.Tensor:
        longer = paddle.maximum(a.abs(), b.abs()).detach()
        scale = longer.masked_fill(eq(longer, 0), 1.0)
        result = scale * paddle.sqrt((a / scale).square() + (b / scale).square())
        return result.masked_fill(paddle.isinf(a) | paddle.isinf(b), math.inf)

    return elementwise(length, x, other)


def logaddexp(
    x: paddle.Tensor, other: paddle.Tensor, base: float | None = None
) -> paddle.Tensor:
    """Paddle's gives NaN for two equal infinities."""
    unit = math.log(base or math.e)

    def total(a: paddle.Tensor, b: paddle.Tensor) -> paddle.Tensor:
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
        return mul(x, 2.0**other)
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
    return paddle.nextafter(*promote(x, other))
