"""Elementwise arithmetic on operands whose dtypes are known only at run time."""

import operator
from collections.abc import Callable
from typing import Any

import paddle

from x2gen.runtime.promotion import (
    DTYPE_PLACES,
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
    return computed_in(result_dtype(*operands), function, *operands)


def fractional(function: Callable, *operands: Any) -> Any:
    """As `elementwise`, for a function that makes float32 of integers."""
    dtype = result_dtype(*operands)
    is_whole = DTYPE_PLACES[dtype][0] < 2
    return computed_in(paddle.float32 if is_whole else dtype, function, *operands)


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
    return elementwise(operator.mod, x, other)


def fmod(x: Any, other: Any) -> paddle.Tensor:
    """The remainder that has the sign of `x`, which Paddle lacks."""

    def signed(a: paddle.Tensor, b: paddle.Tensor) -> paddle.Tensor:
        sign = 1 - 2 * (a < 0).astype(a.dtype)
        return (a * sign) % b.abs() * sign

    return elementwise(signed, x, other)


def whole_power(base: paddle.Tensor, exponent: paddle.Tensor) -> paddle.Tensor:
    """By repeated squaring: Paddle's integer power goes through a float64."""
    vanishes = (exponent < 0) & (base.abs() != 1)
    result = (~vanishes).astype(base.dtype)
    exponent, one = exponent.abs(), paddle.ones([], base.dtype)
    while (exponent > 0).any():
        result = result * paddle.where(exponent % 2 == 1, base, one)
        base, exponent = base * base, exponent >> one
    return result


def cube(x: paddle.Tensor) -> paddle.Tensor:
    return x * x * x


def power(x: Any, exponent: Any) -> paddle.Tensor:
    """Paddle's `**` is slow, and rounds a number to float32."""
    dtype = result_dtype(x, exponent)
    faster = {2: paddle.square, 3: cube, 0.5: paddle.sqrt, -0.5: lambda a: 1 / a.sqrt()}
    shortcut = faster.get(exponent) if isinstance(exponent, int | float) else None
    if shortcut is not None:
        return computed_in(dtype, shortcut, x)
    is_whole = DTYPE_PLACES[dtype][0] < 2
    return computed_in(dtype, whole_power if is_whole else paddle.pow, x, exponent)


def float_power(x: Any, exponent: Any) -> paddle.Tensor:
    """A power in double precision."""
    is_complex = DTYPE_PLACES[result_dtype(x, exponent)][0] == 3
    dtype = paddle.complex128 if is_complex else paddle.float64
    return computed_in(dtype, paddle.pow, x, exponent)


def maximum(x: Any, other: Any) -> paddle.Tensor:
    """`paddle.maximum`, for any mixture of dtypes."""
    return elementwise(paddle.maximum, x, other)


def minimum(x: Any, other: Any) -> paddle.Tensor:
    """`paddle.minimum`, for any mixture of dtypes."""
    return elementwise(paddle.minimum, x, other)


def clamp(x: paddle.Tensor, min: Any = None, max: Any = None) -> paddle.Tensor:
    """Unlike `paddle.clip`, it promotes, keeps infinities and allows min > max."""
    dtype = result_dtype(x, *[bound for bound in (min, max) if bound is not None])
    if min is not None:
        x = computed_in(dtype, paddle.maximum, x, min)
    if max is not None:
        x = computed_in(dtype, paddle.minimum, x, max)
    return x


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
