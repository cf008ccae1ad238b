"""PyTorch's type promotion, for tensors whose dtypes are known only at run time."""

import functools
from collections.abc import Callable
from typing import Any

import paddle

# Narrowest first, by category: bool, integer, float, complex.
DTYPE_LADDER = (
    (paddle.bool,),
    (paddle.uint8, paddle.int8, paddle.int16, paddle.int32, paddle.int64),
    (paddle.float16, paddle.bfloat16, paddle.float32, paddle.float64),
    (paddle.complex64, paddle.complex128),
)

DTYPE_PLACES = {
    dtype: (category, width)
    for category, dtypes in enumerate(DTYPE_LADDER)
    for width, dtype in enumerate(dtypes)
}


def common_dtype(a: paddle.dtype, b: paddle.dtype) -> paddle.dtype:
    low, high = sorted((a, b), key=DTYPE_PLACES.__getitem__)
    wider_than_both = {
        (paddle.uint8, paddle.int8): paddle.int16,
        (paddle.float16, paddle.bfloat16): paddle.float32,
        (paddle.float64, paddle.complex64): paddle.complex128,
    }
    return wider_than_both.get((low, high), high)


def result_dtype(*operands: Any) -> paddle.dtype:
    """Tensors with axes outrank 0-dim ones, which outrank numbers, within a category."""
    others = [x for x in operands if not isinstance(x, int | float)]
    if others and all(getattr(x, "dtype", None) == paddle.float32 for x in others):
        return paddle.float32
    numbers = {bool: paddle.bool, int: paddle.int64, float: paddle.float32}
    tiers: list[list[paddle.dtype]] = [[], [], []]
    for operand in operands:
        if hasattr(operand, "dtype"):
            tiers[operand.ndim == 0].append(operand.dtype)
        else:
            tiers[2].append(numbers.get(type(operand), paddle.complex64))
    result, *weaker = (functools.reduce(common_dtype, tier) for tier in tiers if tier)
    for weak in weaker:
        if DTYPE_PLACES[weak][0] > DTYPE_PLACES[result][0]:
            is_float = DTYPE_PLACES[result][0] == 2
            result = common_dtype(result, paddle.complex64 if is_float else weak)
    return result


def cast(x: paddle.Tensor, dtype: Any) -> paddle.Tensor:
    """`astype`, through which Paddle lets gradients flow even into integers."""
    result = x.astype(dtype)
    is_whole = DTYPE_PLACES[result.dtype][0] < 2
    return result.detach() if is_whole and not result.stop_gradient else result


def with_dtype(operand: Any, dtype: paddle.dtype) -> paddle.Tensor:
    """A tensor or a number as a tensor of `dtype`; the same tensor if it is one."""
    if isinstance(operand, int | float) and dtype in (paddle.float32, paddle.float64):
        return paddle.full([], float(operand), dtype)
    if not hasattr(operand, "dtype"):
        exact = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
        operand = paddle.to_tensor(operand, dtype=exact[type(operand)])
    return operand if operand.dtype == dtype else cast(operand, dtype)


def promote(*operands: Any) -> list[paddle.Tensor]:
    """Tensors and numbers as tensors of one dtype. Paddle refuses most mixtures."""
    dtype = getattr(operands[0], "dtype", None)
    if dtype is None or any(getattr(o, "dtype", None) != dtype for o in operands):
        dtype = result_dtype(*operands)
    return [with_dtype(operand, dtype) for operand in operands]


def floating(x: paddle.Tensor) -> paddle.Tensor:
    """Integers and booleans become float32, as PyTorch's float operators make them."""
    return x if DTYPE_PLACES[x.dtype][0] > 1 else x.astype("float32")


def widen(x: paddle.Tensor) -> paddle.Tensor:
    """The same values in a dtype for which Paddle has CPU kernels."""
    if x.dtype in (paddle.float16, paddle.bfloat16):
        return x.astype("float32")
    is_narrow = x.dtype in (paddle.bool, paddle.uint8, paddle.int8, paddle.int16)
    return x.astype("int64") if is_narrow else x


def widened(
    function: Callable[..., Any], x: paddle.Tensor, *args: Any, **options: Any
) -> Any:
    """`function(x, ...)`, also for a dtype that Paddle has no kernel for."""
    return with_dtype(function(widen(x), *args, **options), x.dtype)


def doubled(function: Callable[..., Any], x: paddle.Tensor, *args: Any) -> Any:
    """`function(x, ...)` in double precision, rounded once to the dtype of `x`."""
    double = paddle.complex128 if x.is_complex() else paddle.float64
    return with_dtype(function(with_dtype(x, double), *args), x.dtype)


def widen_half(x: paddle.Tensor) -> paddle.Tensor:
    return x.astype("float32") if x.dtype in (paddle.float16, paddle.bfloat16) else x
