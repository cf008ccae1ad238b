"""Ranges and windows, computed in double precision as PyTorch's are."""

import math
from typing import Any

import paddle
import paddle.nn.functional as F

from x2gen.runtime.promotion import DTYPE_PLACES, result_dtype, with_dtype


def stepped(start: Any, step: Any, count: Any, dtype: Any) -> paddle.Tensor:
    """An integer range drops the fractions of its start and of its step."""
    is_whole = DTYPE_PLACES[paddle.empty([0], dtype).dtype][0] < 2
    working = paddle.int64 if is_whole else paddle.float64
    steps = paddle.arange(count, dtype="int64").astype(working)
    return (with_dtype(start, working) + with_dtype(step, working) * steps).astype(
        dtype
    )


def arange(start: Any, end: Any, step: Any = 1, dtype: Any = None) -> paddle.Tensor:
    """Paddle counts the elements in the result's dtype, and can be one short."""
    natural = result_dtype(start, end, step)
    if natural == paddle.int64:
        return paddle.arange(start, end, step, dtype="int64").astype(dtype or natural)
    span = with_dtype(end, paddle.float64) - with_dtype(start, paddle.float64)
    count = paddle.ceil(span / with_dtype(step, paddle.float64)).astype("int64")
    return stepped(start, step, count, dtype or "float32")


def closed_range(
    start: Any, end: Any, step: Any = 1, dtype: Any = None
) -> paddle.Tensor:
    """`torch.range`, which includes its end."""
    return stepped(start, step, int((end - start) / step + 1), dtype or "float32")


def spaced(start: Any, end: Any, steps: int, dtype: Any) -> tuple[paddle.Tensor, Any]:
    """Evenly spaced values in double precision, and the dtype that they are for."""
    is_complex = DTYPE_PLACES[result_dtype(start, end)][0] == 3
    dtype = paddle.empty([0], dtype or ("complex64" if is_complex else "float32")).dtype
    working = paddle.complex128 if is_complex else paddle.float64
    first, last = with_dtype(start, working), with_dtype(end, working)
    if DTYPE_PLACES[dtype][0] < 2 and steps != 1:
        first, last = paddle.trunc(first), paddle.trunc(last)
    step = (last - first) / with_dtype(steps - 1, paddle.int64).clip(1).astype(working)
    index = paddle.arange(steps, dtype="int64")
    rising = first + step * index.astype(working)
    falling = last - step * (steps - 1 - index).astype(working)
    return paddle.where((index < steps // 2) | (index == 0), rising, falling), dtype


def linspace(start: Any, end: Any, steps: int, dtype: Any = None) -> paddle.Tensor:
    """Unlike Paddle's, it takes every dtype."""
    values, dtype = spaced(start, end, steps, dtype)
    return values.astype(dtype)


def logspace(
    start: Any, end: Any, steps: int, base: float = 10.0, dtype: Any = None
) -> paddle.Tensor:
    """Unlike Paddle's, it takes every dtype."""
    exponents, dtype = spaced(start, end, steps, dtype)
    return paddle.pow(with_dtype(base, exponents.dtype), exponents).astype(dtype)


def one_hot(x: paddle.Tensor, num_classes: int = -1) -> paddle.Tensor:
    """int64, with as many classes as `x` needs if no number is given."""
    count = int(x.max()) + 1 if num_classes == -1 else num_classes
    return F.one_hot(x, count).astype("int64")


def window_positions(length: int, periodic: bool) -> paddle.Tensor:
    """From -1 to 1. The only sample of a window is at its peak."""
    if length == 1:
        return paddle.zeros([1], "float64")
    last = length if periodic else length - 1
    return (
        paddle.arange(length, dtype="float64") * 2 / with_dtype(last, paddle.float64)
        - 1
    )


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    dtype: Any = None,
) -> paddle.Tensor:
    """With PyTorch's arguments."""
    if window_length == 1:
        return paddle.ones([1], dtype or "float32")
    wave = paddle.cos(math.pi * window_positions(window_length, periodic))
    return (alpha + beta * wave).astype(dtype or "float32")


def hann_window(
    window_length: int, periodic: bool = True, dtype: Any = None
) -> paddle.Tensor:
    """With PyTorch's arguments."""
    return hamming_window(window_length, periodic, 0.5, 0.5, dtype)


def blackman_window(
    window_length: int, periodic: bool = True, dtype: Any = None
) -> paddle.Tensor:
    """With PyTorch's arguments."""
    angle = math.pi * window_positions(window_length, periodic)
    window = 0.42 + 0.5 * paddle.cos(angle) + 0.08 * paddle.cos(2 * angle)
    return window.astype(dtype or "float32")


def bartlett_window(
    window_length: int, periodic: bool = True, dtype: Any = None
) -> paddle.Tensor:
    """With PyTorch's arguments."""
    window = 1 - window_positions(window_length, periodic).abs()
    return window.astype(dtype or "float32")


def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, dtype: Any = None
) -> paddle.Tensor:
    """With PyTorch's arguments."""
    height = paddle.sqrt(1 - window_positions(window_length, periodic).square())
    window = paddle.i0(beta * height) / paddle.i0(with_dtype(beta, paddle.float64))
    return window.astype(dtype or "float32")
