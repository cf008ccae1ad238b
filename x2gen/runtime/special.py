"""Special functions that Paddle lacks, or that differ at the edges of their domain."""

import math
from collections.abc import Callable
from typing import Any

import paddle

from x2gen.runtime.arithmetic import computed_in, fractional, nan_where
from x2gen.runtime.comparison import eq
from x2gen.runtime.gradients import with_gradient_of
from x2gen.runtime.promotion import doubled, with_dtype


def in_double(function: Callable, *operands: Any) -> paddle.Tensor:
    """As `fractional`, for a formula that loses digits on its way."""

    def precise(*tensors: paddle.Tensor) -> paddle.Tensor:
        result = computed_in(paddle.float64, function, *tensors)
        return with_dtype(result, tensors[0].dtype)

    return fractional(precise, *operands)


def scaled_tail(x: paddle.Tensor) -> paddle.Tensor:
    """`exp(x * x) * erfc(x)`. From 3 up, by Laplace's continued fraction."""
    near, far = x.clip(-math.inf, 3.0), x.clip(3.0, math.inf)
    fraction = far
    for depth in range(24, 0, -1):
        fraction = far + (depth / 2) / fraction
    direct = paddle.exp(near * near) * (1 - paddle.erf(near))
    return paddle.where(x < 3, direct, math.pi**-0.5 / fraction)


def erfcx(x: paddle.Tensor) -> paddle.Tensor:
    """Paddle has none."""
    return in_double(scaled_tail, x)


def erfc(x: paddle.Tensor) -> paddle.Tensor:
    """Paddle has none, and `1 - erf(x)` is 0 long before it should be."""

    def complement(a: paddle.Tensor) -> paddle.Tensor:
        far = a.clip(1.0, math.inf)
        tail = paddle.exp(-far * far) * scaled_tail(far)
        return paddle.where(a > 1, tail, 1 - paddle.erf(a))

    return in_double(complement, x)


def erfinv(x: paddle.Tensor) -> paddle.Tensor:
    """Paddle's loses the digits of small values, and is infinite outside [-1, 1]."""

    def inverse(a: paddle.Tensor) -> paddle.Tensor:
        series = a * ((1 + a * a * (math.pi / 12)) * (math.sqrt(math.pi) / 2))
        result = paddle.where(a.abs() < 1e-4, series, paddle.erfinv(a))
        return nan_where(a.abs() > 1, result)

    return in_double(inverse, x)


def i0e(x: paddle.Tensor) -> paddle.Tensor:
    """At its corner the gradient is 0, where Paddle takes one side's."""
    return fractional(lambda a: paddle.i0e(a).masked_fill(eq(a, 0), 1.0), x)


def ndtr(x: paddle.Tensor) -> paddle.Tensor:
    """The standard normal distribution function."""
    return fractional(lambda a: (1 + paddle.erf(a * math.sqrt(0.5))) * 0.5, x)


def log_ndtr(x: paddle.Tensor) -> paddle.Tensor:
    """The logarithm of `ndtr`, accurate in both tails."""

    def logarithm(a: paddle.Tensor) -> paddle.Tensor:
        left = a.clip(-math.inf, -1.0) * -math.sqrt(0.5)
        right = a.clip(-1.0, math.inf) * math.sqrt(0.5)
        below = paddle.log(scaled_tail(left) / 2) - left * left
        return paddle.where(a < -1, below, paddle.log1p(erfc(right) / -2))

    return in_double(logarithm, x)


def ndtri(x: paddle.Tensor) -> paddle.Tensor:
    """The inverse of `ndtr`. Where `erfinv` runs out of digits, by Newton's method."""

    def quantile(p: paddle.Tensor) -> paddle.Tensor:
        is_tail = (p > 0) & (p < 1e-4)
        target = paddle.log(p.masked_fill(~is_tail, 1e-4))
        depth = paddle.sqrt(-target)
        for _ in range(5):
            tail = scaled_tail(depth)
            error = paddle.log(tail / 2) - depth * depth - target
            depth = depth + error * tail * (math.sqrt(math.pi) / 2)
        middle = nan_where(p < 0, erfinv(2 * p.masked_fill(is_tail, 0.5) - 1))
        return paddle.where(is_tail, -depth, middle) * math.sqrt(2)

    return in_double(quantile, x)


def logit(x: paddle.Tensor, eps: float | None = None) -> paddle.Tensor:
    """Paddle's ignores an `eps` of 0, and rounds any other to float32."""

    def log_odds(p: paddle.Tensor) -> paddle.Tensor:
        if eps is not None and eps >= 0:
            low = paddle.full([], eps, p.dtype)
            high = 1 - low  # `minimum` would halve the gradient there
            p = paddle.where(p < low, low, paddle.where(p > high, high, p))
        return paddle.log(p / (1 - p))

    return fractional(log_odds, x)


def sinc(x: paddle.Tensor) -> paddle.Tensor:
    """Paddle's gives 1 for NaN and infinity."""

    def quotient(a: paddle.Tensor) -> paddle.Tensor:
        is_zero = eq(a, 0)
        turn = math.pi * a.masked_fill(is_zero, 1.0)
        return (paddle.sin(turn) / turn).masked_fill(is_zero, 1.0)

    return fractional(quotient, x)


def times_logarithm(logarithm: Callable, x: Any, other: Any) -> paddle.Tensor:
    """0 where `x` is 0, unless `other` is NaN."""

    def product(a: paddle.Tensor, b: paddle.Tensor) -> paddle.Tensor:
        is_undefined = ~paddle.isfinite(logarithm(b)) & ~paddle.isnan(b)
        result = a * logarithm(b.masked_fill(eq(a, 0) & is_undefined, 1.0))
        return paddle.where(eq(a, 0), result + 0, result)  # the sum makes -0 positive

    return fractional(product, x, other)


def xlogy(x: Any, other: Any) -> paddle.Tensor:
    """`x * log(other)`, and 0 where `x` is."""
    return times_logarithm(paddle.log, x, other)


def xlog1py(x: Any, other: Any) -> paddle.Tensor:
    """`x * log1p(other)`, and 0 where `x` is."""
    return times_logarithm(paddle.log1p, x, other)


def entr(x: paddle.Tensor) -> paddle.Tensor:
    """`-x * log(x)`; 0 at 0 and minus infinity below."""
    return (-xlogy(x, x)).masked_fill(x < 0, -math.inf)


def digamma(x: paddle.Tensor) -> paddle.Tensor:
    """Paddle's gradient is wrong below 0, so there it is that of the reflection."""

    def reflected(a: paddle.Tensor) -> paddle.Tensor:
        value = paddle.digamma(a)
        if a.stop_gradient:
            return value
        is_left = a < 0
        right = paddle.digamma(paddle.where(is_left, 1 - a, a))
        turn = math.pi / paddle.tan(math.pi * a.masked_fill(~is_left, 0.5))
        return with_gradient_of(value, right - turn.masked_fill(~is_left, 0.0))

    return in_double(reflected, x)


def trigamma(x: paddle.Tensor) -> paddle.Tensor:
    """By reflection below 1/2, as in PyTorch, where the poles are large but finite."""
    is_left = x < 0.5
    right = paddle.where(is_left, 1 - x, x)
    value = doubled(paddle.polygamma, right, 1).masked_fill(paddle.isinf(right), 0.0)
    sine = paddle.sin(math.pi * x.masked_fill(~is_left, 0.5))
    return paddle.where(is_left, math.pi**2 / sine.square() - value, value)


def polygamma(n: int, self: paddle.Tensor) -> paddle.Tensor:
    """Paddle's differs for the first derivative, at the poles and at infinity."""
    if n < 2:
        return fractional(trigamma, self) if n else digamma(self)
    return in_double(lambda a: paddle.polygamma(a, n), self)


def mvlgamma(x: paddle.Tensor, p: int) -> paddle.Tensor:
    """Unlike `paddle.multigammaln`, it takes integers."""

    def total(a: paddle.Tensor) -> paddle.Tensor:
        terms = [paddle.lgamma(a - index / 2) for index in range(p)]
        return sum(terms) + p * (p - 1) / 4 * math.log(math.pi)

    return fractional(total, x)


def upper_gamma(a: paddle.Tensor, x: paddle.Tensor) -> paddle.Tensor:
    """Paddle's raises at the edges of the domain, and does not broadcast."""
    is_inside = (a > 0) & (x > 0) & paddle.isfinite(a) & paddle.isfinite(x)
    inside = paddle.gammaincc(
        a.masked_fill(~is_inside, 1), x.masked_fill(~is_inside, 1)
    )
    is_whole = (eq(x, 0) & ~eq(a, 0)) | (paddle.isinf(a) & ~paddle.isinf(x))
    is_none = (eq(a, 0) & (x > 0)) | (paddle.isinf(x) & ~paddle.isinf(a))
    is_undefined = (a < 0) | (x < 0) | ~(is_whole | is_none)
    edge = nan_where(is_undefined, is_whole.astype(a.dtype))
    return paddle.where(is_inside, inside, edge)


def igammac(x: paddle.Tensor, other: paddle.Tensor) -> paddle.Tensor:
    """The regularised upper incomplete gamma function."""
    return in_double(upper_gamma, x, other)


def lower_gamma(a: paddle.Tensor, x: paddle.Tensor) -> paddle.Tensor:
    """By its series where `1 - upper_gamma` has few digits left."""
    rest = 1 - upper_gamma(a, x)
    is_small = (rest < 1e-6) & (x > 0) & (x < 0.9 * a) & paddle.isfinite(a)
    a, x = a.masked_fill(~is_small, 2.0), x.masked_fill(~is_small, 1.0)
    total = paddle.ones_like(rest)
    for n in range(200, 0, -1):
        total = 1 + total * x / (a + n)
    first = paddle.exp(a * x.log() - x - paddle.lgamma(a + 1))
    return paddle.where(is_small, first * total, rest)


def igamma(x: paddle.Tensor, other: paddle.Tensor) -> paddle.Tensor:
    """The regularised lower incomplete gamma function."""
    return in_double(lower_gamma, x, other)
