"""Sums, products, extremes and truth values, for any dtype and rank."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import paddle
from paddle import Tensor

from x2gen.runtime.promotion import doubled, floating, widen, widened, with_dtype
from x2gen.runtime.shape import is_empty

Axes = int | Sequence[int] | None


def reduced_axes(x: Tensor, dim: Axes) -> list[int]:
    """The axes that `dim` names, counted from 0. Naming none means all."""
    if dim is None or x.ndim == 0:
        return list(range(x.ndim))
    axes = [dim] if isinstance(dim, int) else dim
    return [axis % x.ndim for axis in axes] or list(range(x.ndim))


def reduced_count(x: Tensor, dim: Axes) -> Any:
    shape, axes = x.shape, reduced_axes(x, dim)  # `to_static` fails on `x` in a closure
    return math.prod([shape[axis] for axis in axes])


def stretch(x: Tensor, dim: int, start: int | None, stop: int | None) -> Tensor:
    """`x[start:stop]` along `dim`."""
    end = 2**31 - 1 if stop is None else stop
    return paddle.slice(x, [dim % x.ndim], [start or 0], [end])


def is_short(count: Any) -> bool:
    """Paddle adds one value after another, so a float32 sum of more than these drifts."""
    return isinstance(count, int) and 0 <= count <= 256


def sum_in_blocks(x: Tensor, axis: int, keepdim: bool) -> Tensor:
    size = x.shape[axis]
    if not isinstance(size, int) or size < 0:  # a static graph's free size
        return doubled(lambda wide: wide.sum(axis, keepdim=keepdim), x)
    while not is_short(size):
        count, rest = divmod(size, 128)
        shape = list(x.shape)
        shape[axis : axis + 1] = [count, 128]
        blocks = stretch(x, axis, 0, size - rest) if rest else x
        totals = blocks.reshape(shape).sum(axis + 1)
        x = (
            paddle.concat([totals, stretch(x, axis, -rest, None)], axis)
            if rest
            else totals
        )
        size = count + rest
    return x.sum(axis, keepdim=keepdim)


def steady_sum(x: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
    """`x.sum`, as accurate as PyTorch's. Over all axes, Paddle's own is."""
    axes = reduced_axes(x, dim)
    is_all = dim is None or len(axes) == x.ndim
    is_single = x.dtype in (paddle.float32, paddle.complex64)
    if is_all or not is_single or is_short(reduced_count(x, dim)):
        return x.sum(dim, keepdim=keepdim)
    for axis in sorted(axes, reverse=True):
        x = sum_in_blocks(x, axis, keepdim)
    return x


def steady_mean(x: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
    count = reduced_count(x, dim)
    if is_short(count):
        return x.mean(dim, keepdim)
    return steady_sum(x, dim, keepdim) / with_dtype(count, x.dtype)


def accumulated(
    function: Callable[..., Tensor], x: Tensor, dtype: Any, *args: Any, **options: Any
) -> Tensor:
    """`function(x, ...)` in `dtype`, which for integers and booleans defaults to int64."""
    if dtype is None:
        dtype = x.dtype if x.is_floating_point() or x.is_complex() else paddle.int64
    return widened(function, with_dtype(x, dtype), *args, **options)


def reduce_sum(
    x: Tensor, dim: Axes = None, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    """Paddle's drifts along a long axis, and sums 8-bit integers in 8 bits."""
    return accumulated(steady_sum, x, dtype, dim, keepdim)


def reduce_mean(
    x: Tensor, dim: Axes = None, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    """Paddle's drifts over many values, and lacks half precision."""
    return accumulated(steady_mean, x, dtype, dim, keepdim)


def product_along(x: Tensor, dim: Axes, keepdim: bool) -> Tensor:
    """Zeros are multiplied in last, since Paddle's gradient divides by each factor."""
    if x.stop_gradient or is_empty(x) or x.ndim == 0:
        return x.prod(dim, keepdim)
    if x.is_complex():  # only `cumprod` has the right gradient
        axes = reduced_axes(x, dim)
        for axis in axes:
            x = stretch(x.cumprod(axis), axis, -1, None)
        return x.clone() if keepdim else x.squeeze(axes).clone()
    is_zero = ~x.astype("bool")
    zeros = is_zero.sum(dim, keepdim=keepdim)
    last = x.masked_fill(~is_zero, 0).sum(dim, keepdim=keepdim)
    last = last.masked_fill(zeros == 0, 1).masked_fill(zeros > 1, 0)
    return x.masked_fill(is_zero, 1).prod(dim, keepdim) * last


def reduce_prod(
    x: Tensor, dim: Axes = None, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    """Multiplies narrow integers in int64, and has a gradient where a factor is 0."""
    return accumulated(product_along, x, dtype, dim, keepdim=keepdim)


def without_nan(x: Tensor) -> Tensor:
    return paddle.where(paddle.isnan(x), paddle.zeros_like(x), x)


def nansum(
    x: Tensor, dim: Axes = None, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    """Takes every dtype."""
    return reduce_sum(widened(without_nan, x), dim, keepdim, dtype)


def nanmean(
    x: Tensor, dim: Axes = None, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    """Takes every dtype, and 0-dim tensors."""
    total = nansum(x, dim, keepdim, dtype)
    count = (~paddle.isnan(x)).sum(dim, keepdim=keepdim)
    return widened(lambda wide: wide / count.astype(wide.dtype), total)


def sum_to_size(x: Tensor, size: Sequence[int] | None) -> Tensor:
    """Undo a broadcast by summing."""
    if size is not None and not size:
        return reduce_sum(x)
    if size is None or list(size) == list(x.shape):
        return x
    padded = [1] * (x.ndim - len(size)) + list(size)
    axes = [axis for axis in range(x.ndim) if padded[axis] == 1]
    return reduce_sum(x, axes, keepdim=True).reshape(size)


def amax(x: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
    """Takes booleans and narrow dtypes too."""
    return widened(paddle.max, x, dim, keepdim)


def amin(x: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
    """Takes booleans and narrow dtypes too."""
    return widened(paddle.min, x, dim, keepdim)


def first_place(
    x: Tensor, is_extreme: Tensor, dim: int | None, keepdim: bool
) -> Tensor:
    """Where `x` first is extreme or NaN."""
    if x.ndim == 0:
        return paddle.zeros([], "int64")
    # Only NaN fails `x >= x`. Paddle Lite has neither `isnan` nor `|`.
    hits = paddle.logical_or(is_extreme, paddle.logical_not(x >= x))  # noqa: PLR0124
    return hits.astype("int32").argmax(dim, keepdim)


def argmax(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Picks NaN, which Paddle skips, and takes every dtype and 0-dim tensors."""
    x = widen(x)
    return first_place(x, x >= x.max(dim, keepdim=True), dim, keepdim)


def argmin(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Picks NaN, which Paddle skips, and takes every dtype and 0-dim tensors."""
    x = widen(x)
    return first_place(x, x <= x.min(dim, keepdim=True), dim, keepdim)


def picked(x: Tensor, index: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    """The elements that `index` names, one along `dim`, and the index."""
    if x.ndim == 0:
        return x.clone(), paddle.zeros([], "int64")
    if is_empty(x):
        values = paddle.zeros(index.shape, x.dtype)
    else:
        values = widened(paddle.take_along_axis, x, index, dim)
    return (values, index) if keepdim else (values.squeeze(dim), index.squeeze(dim))


def max_along(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The largest values and their indices."""
    return picked(x, argmax(x, dim, keepdim=True), dim, keepdim)


def min_along(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The smallest values and their indices."""
    return picked(x, argmin(x, dim, keepdim=True), dim, keepdim)


def max_values(x: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    """Of equal values the first has all the gradient, where Paddle shares it."""
    return amax(x, dim, keepdim) if x.stop_gradient else max_along(x, dim, keepdim)[0]


def min_values(x: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    """Of equal values the first has all the gradient, where Paddle shares it."""
    return amin(x, dim, keepdim) if x.stop_gradient else min_along(x, dim, keepdim)[0]


def truth_along(
    function: Callable[..., Tensor], x: Tensor, dim: Axes, keepdim: bool
) -> Tensor:
    truth = x.astype("bool")
    if isinstance(dim, list | tuple) and not dim:
        truth, dim, keepdim = truth.unsqueeze(0), 0, False
    result = function(truth, dim, keepdim)
    return result.astype("uint8") if x.dtype == paddle.uint8 else result


def reduce_all(x: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
    """uint8 stays uint8, and an empty list of axes reduces none."""
    return truth_along(paddle.all, x, dim, keepdim)


def reduce_any(x: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
    """uint8 stays uint8, and an empty list of axes reduces none."""
    return truth_along(paddle.any, x, dim, keepdim)


def logsumexp(x: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
    """Paddle's gives NaN where the largest element is infinite."""
    x = floating(x)
    wide = widen(x)
    if is_empty(x):
        return with_dtype(wide.sum(dim, keepdim=keepdim).log(), x.dtype)
    peak = (wide.real() if x.is_complex() else wide).detach().max(dim, keepdim=True)
    shifted = wide - peak.masked_fill(paddle.isinf(peak), 0.0)
    result = steady_sum(shifted.exp(), dim, keepdim=True).log() + peak
    if not keepdim and x.ndim:
        result = result.squeeze(reduced_axes(x, dim))
    return with_dtype(result, x.dtype)
