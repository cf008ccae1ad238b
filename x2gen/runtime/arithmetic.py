"""Elementwise arithmetic on operands whose dtypes are known only at run time."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import paddle

from x2gen.runtime.gradients import with_gradient_of
from x2gen.runtime.promotion import (
    DTYPE_PLACES,
    doubled,
    promote,
    result_dtype,
    widen,
    with_dtype,
)

# Paddle has CPU kernels for these in every arithmetic operator.
KERNEL_DTYPES = (paddle.float32, paddle.int64, paddle.float64, paddle.int32)


def computed_in(dtype: paddle.dtype, function: Callable, *operands: Any) -> Any:
    """`function` of the operands, with a result of `dtype`. Halves are rounded once."""
    working = paddle.float32 if dtype in (paddle.float16, paddle.bfloat16) else dtype
    tensors = [widen(with_dtype(operand, working)) for operand in operands]
    return with_dtype(function(*tensors), dtype)


def elementwise(function: Callable, *operands: Any) -> Any:
    """`function` of tensors and numbers, promoted as PyTorch promotes them."""
    dtypes = [getattr(operand, "dtype", None) for operand in operands]
    if dtypes[0] in KERNEL_DTYPES and dtypes.count(dtypes[0]) == len(dtypes):
        return function(*operands)
    if dtypes == [paddle.float32, None] and isinstance(operands[1], int | float):
        return function(operands[0], with_dtype(operands[1], paddle.float32))
    return computed_in(result_dtype(*operands), function, *operands)


def fractional(function: Callable, *operands: Any) -> Any:
    """As `elementwise`, for a function that makes float32 of integers."""
    if len(operands) == 1 and operands[0].dtype == paddle.float32:
        return function(*operands)
    dtype = result_dtype(*operands)
    is_whole = DTYPE_PLACES[dtype][0] < 2
    return computed_in(paddle.float32 if is_whole else dtype, function, *operands)


def negative(x: paddle.Tensor) -> paddle.Tensor:
    """Paddle's `-x` gives +0 for 0."""
    return -x if x.is_complex() else mul(x, -1)


def nan_where(mask: paddle.Tensor, x: paddle.Tensor) -> paddle.Tensor:
    """NaN is computed, since a saved static graph cannot hold it as a constant."""
    return sub(x, paddle.zeros_like(x).masked_fill(mask, math.inf) * 0)


def with_nan_of(x: paddle.Tensor, result: paddle.Tensor) -> paddle.Tensor:
    """Some of the predictor's kernels drop NaN. This is the quickest way back."""
    if paddle.in_dynamic_mode() or x.dtype != paddle.float32:
        return result
    return result - x.tanh() * 0.0


def signed_mul(x: paddle.Tensor, number: float) -> paddle.Tensor:
    """Paddle's `x * number` never gives -0."""
    return x * with_dtype(number, x.dtype)


def signed_div(x: paddle.Tensor, number: float) -> paddle.Tensor:
    """In a static graph, Paddle's `x / number` never gives -0."""
    return x / with_dtype(number, x.dtype)


def times(x: paddle.Tensor, number: complex) -> paddle.Tensor:
    """`x * number` in the dtype of `x`, exact for large integers too."""
    return x * with_dtype(number, x.dtype)


def add(x: Any, other: Any, alpha: complex | None = None) -> paddle.Tensor:
    """`x + alpha * other`, for any mixture of dtypes."""
    if alpha is None:
        return elementwise(operator.add, x, other)
    return elementwise(lambda a, b: a + times(b, alpha), x, other)


def sub(x: Any, other: Any, alpha: complex | None = None) -> paddle.Tensor:
    """`x - alpha * other`, for any mixture of dtypes."""
    if alpha is None:
        return elementwise(operator.sub, x, other)
    return elementwise(lambda a, b: a - times(b, alpha), x, other)


def mul(x: Any, other: Any) -> paddle.Tensor:
    """`x * other`, for any mixture of dtypes."""
    return elementwise(operator.mul, x, other)


def div(x: Any, other: Any, rounding_mode: str | None = None) -> paddle.Tensor:
    """`x / other`, for any mixture of dtypes, rounded if a mode is given."""
    if rounding_mode is None:
        return fractional(operator.truediv, x, other)
    if rounding_mode == "floor":
        return floor_divide(x, other)
    return elementwise(
        lambda a, b: paddle.divide(a, b, rounding_mode=rounding_mode), x, other
    )


def floor_divide(x: Any, other: Any) -> paddle.Tensor:
    """`x // other`, for any mixture of dtypes."""
    return elementwise(operator.floordiv, x, other)


def remainder(x: Any, other: Any) -> paddle.Tensor:
    """`x % other`, for any mixture of dtypes."""
    return elementwise(operator.mod, *promote(x, other))


def fmod(x: Any, other: Any) -> paddle.Tensor:
    """The remainder that has the sign of `x`, which Paddle lacks."""

    def signed(a: paddle.Tensor, b: paddle.Tensor) -> paddle.Tensor:
        sign = 1 - 2 * (a < 0).astype(a.dtype)
        return (a * sign) % paddle.where(b < 0, -b, b) * sign

    return elementwise(signed, *promote(x, other))


def whole_power(base: paddle.Tensor, exponent: paddle.Tensor) -> paddle.Tensor:
    """By repeated squaring: Paddle's integer power goes through a float64."""
    vanishes = (exponent < 0) & (base.abs() != 1)
    result = (~vanishes).astype(base.dtype)
    exponent, one = exponent.abs(), paddle.ones([], base.dtype)
    while (exponent > 0).any():
        result = result * paddle.where(exponent % 2 == 1, base, one)
        base, exponent = base * base, exponent >> one
    return result


def multiplied_out(x: paddle.Tensor, count: int) -> paddle.Tensor:
    """`x ** count` by repeated squaring."""
    base = 1 / x if count < 0 else x
    result = base
    for bit in bin(abs(count))[3:]:
        result = paddle.square(result) * base if bit == "1" else paddle.square(result)
    return result.clone() if count == 1 else result


def square_root(x: paddle.Tensor) -> paddle.Tensor:
    """In float32 Paddle's gives NaN for infinity, and misses whole roots."""
    if x.dtype != paddle.float32:
        return paddle.sqrt(x)
    if paddle.in_dynamic_mode():
        return doubled(paddle.sqrt, x)
    # Not every runtime has float64. A power alone would give infinity for -infinity.
    if x.stop_gradient:
        return paddle.where(x > 0, x**0.5, x * paddle.sqrt(x))  # which keeps -0
    return x**0.5 + x.detach().clip(-math.inf, 0) * 0


def reciprocal_root(x: paddle.Tensor) -> paddle.Tensor:
    """In float32 Paddle's gives infinity for denormal numbers, and misses whole roots."""
    if x.dtype != paddle.float32:
        return 1 / x.sqrt() if x.is_complex() else paddle.rsqrt(x)
    if paddle.in_dynamic_mode():
        return paddle.cast(paddle.rsqrt(paddle.cast(x, paddle.float64)), x.dtype)
    lift = (x.detach().abs() < 1e-30).astype(x.dtype) * 4095 + 1  # not all have float64
    return paddle.rsqrt(x * lift * lift) * lift


def fractional_power(base: paddle.Tensor, exponent: paddle.Tensor) -> paddle.Tensor:
    """Paddle's gradient for complex numbers lacks a conjugate, and its 0 ** 0 is NaN."""
    if not base.is_complex():
        return paddle.pow(base, exponent)
    is_zero = base.abs() <= 0
    safe = base.masked_fill(is_zero, 1)
    result = with_gradient_of(safe**exponent, paddle.exp(exponent * safe.log()))
    # Of the powers of 0, only the first has a gradient.
    at_zero = paddle.pow(base.detach(), exponent.detach())
    at_zero = paddle.where((exponent - 1).abs() <= 0, base, at_zero)
    return paddle.where(is_zero & (exponent.abs() > 0), at_zero, result)


def number_power(x: paddle.Tensor, exponent: float) -> paddle.Tensor:
    """Of the spellings that are exact, one that is quick and has a second derivative."""
    if exponent in range(-16, 17) and exponent != 0:
        return multiplied_out(x, int(exponent))
    if abs(exponent) == 0.5:
        return square_root(x) if exponent > 0 else reciprocal_root(x)
    # Paddle rounds a number to float32, and drops the sign of -inf.
    if x.dtype == paddle.float32 and exponent % 2 != 1 and not x.stop_gradient:
        return x**exponent
    return fractional_power(x, with_dtype(exponent, x.dtype))


def power(x: Any, exponent: Any) -> paddle.Tensor:
    """`x ** exponent`, for any mixture of dtypes."""
    dtype = result_dtype(x, exponent)
    is_whole = DTYPE_PLACES[dtype][0] < 2
    if isinstance(exponent, int | float) and (not is_whole or 0 < exponent <= 16):
        return computed_in(dtype, lambda base: number_power(base, exponent), x)
    return computed_in(
        dtype, whole_power if is_whole else fractional_power, x, exponent
    )


def float_power(x: Any, exponent: Any) -> paddle.Tensor:
    """A power in double precision."""
    is_complex = DTYPE_PLACES[result_dtype(x, exponent)][0] == 3
    dtype = paddle.complex128 if is_complex else paddle.float64
    return computed_in(dtype, fractional_power, x, exponent)


def extreme_of(function: Callable, x: Any, other: Any) -> paddle.Tensor:
    """At NaN both operands have the gradient, where Paddle gives it to neither."""
    result = elementwise(function, x, other)
    if result.stop_gradient:
        return result
    is_nan = paddle.isnan(widen(result))
    return elementwise(functools.partial(paddle.where, is_nan), add(x, other), result)


def maximum(x: Any, other: Any) -> paddle.Tensor:
    """`paddle.maximum`, for any mixture of dtypes."""
    return extreme_of(paddle.maximum, x, other)


def minimum(x: Any, other: Any) -> paddle.Tensor:
    """`paddle.minimum`, for any mixture of dtypes."""
    return extreme_of(paddle.minimum, x, other)


def ignoring_nan(extreme: Callable, x: Any, other: Any) -> paddle.Tensor:
    """Paddle's `fmax` and `fmin` round large integers, and share no tie's gradient."""

    def choose(a: paddle.Tensor, b: paddle.Tensor) -> paddle.Tensor:
        result = paddle.where(paddle.isnan(a), b, extreme(a, b))
        return paddle.where(paddle.isnan(b), a, result)

    return elementwise(choose, x, other)


def between_numbers(x: paddle.Tensor, low: Any, high: Any) -> paddle.Tensor:
    """A value exactly at a bound has no gradient, where Paddle passes one on."""
    limits = (-math.inf if low is None else low, math.inf if high is None else high)
    if x.dtype == paddle.float32 and limits[0] <= limits[1]:
        result = with_nan_of(x, x.clip(*limits))
    else:
        result = x if low is None else maximum(low, x)
        result = result if high is None else minimum(high, result)
    if x.stop_gradient:
        return result
    is_inside = x < high if low is None else x > low
    is_inside = is_inside if low is None or high is None else is_inside & (x < high)
    return elementwise(functools.partial(paddle.where, is_inside), x, result.detach())


def between_tensors(
    x: paddle.Tensor, low: paddle.Tensor, high: paddle.Tensor
) -> paddle.Tensor:
    """Ties share the gradient, except where the bounds are equal."""
    result = paddle.minimum(paddle.maximum(x, low), high)
    if result.stop_gradient:
        return result
    pinned = paddle.where(x < low, low, paddle.where(x > high, high, x))
    result = paddle.where((low <= high) & (low >= high), pinned, result)
    own = paddle.where((x < low) | (x > high), x.detach(), x)
    own = own + paddle.where(low > high, high, high.detach())
    return paddle.where(paddle.isnan(result), own + result.detach(), result)


def clamp(x: paddle.Tensor, min: Any = None, max: Any = None) -> paddle.Tensor:
    """Unlike `paddle.clip`, it promotes, keeps infinities and allows min > max."""
    bounds = [bound for bound in (min, max) if bound is not None]
    if not any(hasattr(bound, "dtype") for bound in bounds):
        return between_numbers(with_dtype(x, result_dtype(x, *bounds)), min, max)
    if len(bounds) == 2:
        return elementwise(between_tensors, x, min, max)
    return minimum(x, max) if min is None else maximum(x, min)


def addcmul(
    x: paddle.Tensor, tensor1: paddle.Tensor, tensor2: paddle.Tensor, value: complex = 1
) -> paddle.Tensor:
    """`x + value * tensor1 * tensor2`, for any mixture of dtypes."""
    return elementwise(lambda a, b, c: a + times(b, value) * c, x, tensor1, tensor2)


def addcdiv(
    x: paddle.Tensor, tensor1: paddle.Tensor, tensor2: paddle.Tensor, value: complex = 1
) -> paddle.Tensor:
    """`x + value * tensor1 / tensor2`, for any mixture of dtypes."""
    return elementwise(lambda a, b, c: a + times(b, value) / c, x, tensor1, tensor2)


def lerp(x: paddle.Tensor, end: paddle.Tensor, weight: Any) -> paddle.Tensor:
    """Measured from the nearer end, so that both ends are met exactly."""

    def between(a: paddle.Tensor, b: paddle.Tensor, w: paddle.Tensor) -> paddle.Tensor:
        return paddle.where(w.abs() < 0.5, a + w * (b - a), b - (b - a) * (1 - w))

    return elementwise(between, x, end, weight)
