"""Pooling. A kernel or output size has one item for each spatial axis."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

from x2gen.runtime.arithmetic import times
from x2gen.runtime.gradients import zero_where_finite
from x2gen.runtime.promotion import widen, widen_half, with_dtype
from x2gen.runtime.reduction import argmax, steady_mean
from x2gen.runtime.windows import (
    PerAxis,
    has_no_elements,
    is_long,
    on_real_batch,
    per_axis,
    without_wrapping,
)

# Paddle's maxima start from this, so they miss what is no larger, and NaN.
POOL_FLOOR = -3.4028234663852886e38


def seen_above_floor(x: paddle.Tensor) -> bool:
    """A static graph cannot look."""
    if not paddle.in_dynamic_mode():
        return False
    return has_no_elements(x) or widen(x.detach()).min().item() > POOL_FLOOR


def mended_maxima(pool: Callable[..., Any], x: paddle.Tensor) -> paddle.Tensor:
    """`pool(x)`, with the NaN and the -inf that it misses."""
    kinds = (x != -math.inf).astype(x.dtype) + paddle.isnan(x).astype(x.dtype)
    kind = pool(kinds)
    missed = paddle.log(-kind)  # -inf where all are that, and else NaN
    return paddle.where(kind == 1, pool(x), missed)


def maxima_and_places(
    pool: Callable[..., Any], x: paddle.Tensor
) -> tuple[paddle.Tensor, paddle.Tensor]:
    """The values and indices from `pool`, also where it would miss the largest."""
    if seen_above_floor(x):
        largest, indices = pool(x)
        return largest, indices.astype("int64")
    plain = x.detach().astype("float64")
    # What is at the floor or below ranks up to 1, the rest 2, and a NaN by its place.
    places = paddle.ones_like(plain).flatten(2).cumsum(2).reshape(plain.shape)
    ranks = (paddle.full([], POOL_FLOOR, "float64") / plain).abs()
    ranks = ranks.masked_fill(plain > POOL_FLOOR, 2.0)
    rank, rare = pool(paddle.where(paddle.isnan(plain), places + 2, ranks))
    indices = paddle.where(rank == 2, pool(plain)[1], rare).astype("int64")
    largest = paddle.take_along_axis(x.flatten(2), indices.flatten(2), 2)
    return largest.reshape(indices.shape), indices


def window_count(size: int, span: int, stride: int, pad: int, ceil_mode: bool) -> int:
    room = size + 2 * pad - span
    if not ceil_mode:
        return room // stride + 1
    return min((room + stride - 1) // stride, (size + pad - 1) // stride) + 1


def without_padded_window(
    out: paddle.Tensor, x: paddle.Tensor, strides: list[int], pads: list[int]
) -> paddle.Tensor:
    """With `ceil_mode`, Paddle keeps a last window that starts in the padding."""
    sizes = x.shape[-len(pads) :]
    ends = [(n + pad - 1) // step + 1 for n, pad, step in zip(sizes, pads, strides)]
    axes = list(range(out.ndim - len(pads), out.ndim))
    return paddle.slice(out, axes, [0] * len(pads), ends).contiguous()


def largest_in_windows(
    x: paddle.Tensor, positions: list[paddle.Tensor]
) -> tuple[paddle.Tensor, paddle.Tensor]:
    """Values and flat indices. Each axis' positions are `[planes or 1, out, kernel]`."""
    axes = len(positions)
    leading, sizes = x.shape[:-axes], x.shape[-axes:]
    counts = [along.shape[1] for along in positions]
    if has_no_elements(x) or 0 in counts:
        shape = [*leading, *counts]
        return paddle.zeros(shape, x.dtype), paddle.zeros(shape, "int64")
    flat = paddle.zeros([], "int64")
    for axis, along in enumerate(positions):
        shape = [1] * (2 * axes)
        shape[axis], shape[axes + axis] = along.shape[1:]
        flat = flat * sizes[axis] + along.reshape([-1, *shape])
    planes = widen(x).reshape([-1, math.prod(sizes)])
    flat = flat.flatten(1).expand([planes.shape[0], -1])
    windows = [*leading, *counts, -1]
    values = paddle.take_along_axis(planes, flat, 1, broadcast=False).reshape(windows)
    best = argmax(values, -1, keepdim=True)
    if x.is_floating_point():  # the last NaN wins
        is_nan = paddle.isnan(values).astype("int64")
        last = is_nan.cumsum(-1).argmax(-1, keepdim=True)
        best = paddle.where(is_nan.sum(-1, keepdim=True) > 0, last, best)
    largest = paddle.take_along_axis(values, best, -1).squeeze(-1)
    indices = paddle.take_along_axis(flat.reshape(windows), best, -1).squeeze(-1)
    return with_dtype(largest, x.dtype), indices


def dilated_max_pool(
    x: paddle.Tensor,
    kernel: Sequence[int],
    strides: list[int],
    pads: list[int],
    dilations: list[int],
    ceil_mode: bool,
) -> tuple[paddle.Tensor, paddle.Tensor]:
    """For any dtype, too. A position in the padding repeats the window's first."""
    positions, is_padding = [], np.zeros([], bool)
    for size, k, step, pad, gap in zip(
        x.shape[-len(kernel) :], kernel, strides, pads, dilations
    ):
        count = window_count(size, gap * (k - 1) + 1, step, pad, ceil_mode)
        starts = np.arange(count, dtype="int64")[:, None] * step - pad
        along = starts + np.arange(k) * gap
        first = np.where(starts < 0, starts % gap, starts)
        along = np.where((along < 0) | (along >= size), first, along)
        positions.append(paddle.to_tensor(np.minimum(along, size - 1)[None]))
        is_padding = is_padding[..., None] | (first[:, 0] >= size)
    largest, indices = largest_in_windows(x, positions)
    if is_padding.any():
        lowest = -math.inf if x.is_floating_point() else paddle.iinfo(x.dtype).min
        filler = with_dtype(lowest, x.dtype)
        largest = paddle.where(paddle.to_tensor(is_padding), filler, largest)
    return largest, indices


def max_pool_with_indices(
    x: paddle.Tensor,
    kernel: Sequence[int],
    stride: PerAxis = (),
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
) -> tuple[paddle.Tensor, paddle.Tensor]:
    """Paddle's indices are int32, and it has no dilation."""
    axes = len(kernel)
    strides, pads = per_axis(stride or kernel, axes), per_axis(padding, axes)
    gaps = per_axis(dilation, axes)
    is_real = x.dtype in (paddle.float32, paddle.float64)
    if ceil_mode or max(gaps) > 1 or not is_real or x.ndim != axes + 2:
        return dilated_max_pool(x, kernel, strides, pads, gaps, ceil_mode)
    pool = (F.max_pool1d, F.max_pool2d, F.max_pool3d)[axes - 1]
    return maxima_and_places(lambda batch: pool(batch, kernel, strides, pads, True), x)


def max_pool(
    x: paddle.Tensor,
    kernel: Sequence[int],
    stride: PerAxis = (),
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
) -> paddle.Tensor:
    """Keeps NaN and -inf. Also with a dilation, for integers, and without a batch axis."""
    axes = len(kernel)
    strides, pads = per_axis(stride or kernel, axes), per_axis(padding, axes)
    gaps = per_axis(dilation, axes)
    if max(gaps) > 1 or not x.is_floating_point():
        return dilated_max_pool(x, kernel, strides, pads, gaps, ceil_mode)[0]
    pool = (F.max_pool1d, F.max_pool2d, F.max_pool3d)[axes - 1]

    def run(given: paddle.Tensor) -> paddle.Tensor:
        out = on_real_batch(
            pool, given, axes + 2, kernel, strides, pads, False, ceil_mode
        )
        return without_padded_window(out, x, strides, pads) if ceil_mode else out

    if seen_above_floor(x):
        return run(x)
    if paddle.in_dynamic_mode():
        return dilated_max_pool(x, kernel, strides, pads, gaps, ceil_mode)[0]
    if x.dtype != paddle.float32:
        return with_dtype(mended_maxima(run, widen_half(x)), x.dtype)
    # The predictor is quicker with this. Halved, only -inf stays at the floor, which
    # doubles to -inf again; and a mean of bounded values is NaN only where one is.
    marks = avg_pool(paddle.tanh(x), kernel, strides, pads, ceil_mode)
    return times(run(times(x, 0.5)), 2) - (marks - marks)


def avg_pool(
    x: paddle.Tensor,
    kernel: Sequence[int],
    stride: PerAxis = (),
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> paddle.Tensor:
    """Also with a divisor, for integers, and without a batch axis."""
    axes = len(kernel)
    strides, pads = per_axis(stride or kernel, axes), per_axis(padding, axes)
    pool = (F.avg_pool1d, F.avg_pool2d, F.avg_pool3d)[axes - 1]
    exclusive = divisor is not None or not count_include_pad

    def run(batch: paddle.Tensor) -> paddle.Tensor:
        out = pool(
            batch, kernel, strides, pads, ceil_mode=ceil_mode, exclusive=exclusive
        )
        if ceil_mode:
            out = without_padded_window(out, batch, strides, pads)
        if divisor is None:
            return out
        for axis in range(axes):
            starts = np.arange(out.shape[axis + 2]) * strides[axis] - pads[axis]
            ends = np.minimum(starts + kernel[axis], batch.shape[axis + 2])
            lengths = (ends - starts.clip(0)).reshape([-1, *[1] * (axes - axis - 1)])
            out = out * paddle.to_tensor(lengths).astype(out.dtype)
        sums = out if x.is_floating_point() else out.round()
        return sums / paddle.full([], divisor, out.dtype)

    return on_real_batch(run, x, axes + 2)


def adaptive_mean_along(x: paddle.Tensor, axis: int, count: int) -> paddle.Tensor:
    places, windows = paddle.arange(x.shape[axis])[:, None], paddle.arange(count)
    starts, ends = windows * x.shape[axis], (windows + 1) * x.shape[axis]
    covers = ((places + 1) * count > starts) & (places * count < ends)
    weights = covers.astype(x.dtype) / covers.astype(x.dtype).sum(0)
    return paddle.matmul(x.moveaxis(axis, -1), weights).moveaxis(-1, axis)


def adaptive_avg_pool(x: paddle.Tensor, size: Sequence[int]) -> paddle.Tensor:
    """Also without a batch axis, and accurate over a large image."""
    axes = len(size)
    if paddle.in_dynamic_mode() and 0 in size:
        return paddle.zeros([*x.shape[:-axes], *size], x.dtype)
    pools = F.adaptive_avg_pool1d, F.adaptive_avg_pool2d, F.adaptive_avg_pool3d
    if not all(isinstance(n, int) for n in size):
        # The kernel takes no free size of a static graph.
        for axis, count in zip(range(x.ndim - axes, x.ndim), size):
            x = adaptive_mean_along(x, axis, count)
        return x
    if all(n == 1 for n in size) and is_long(math.prod(x.shape[-axes:])):
        mean = steady_mean(widen_half(x), list(range(-axes, 0)), True)
        return with_dtype(mean, x.dtype)
    if x.ndim > axes + 2:
        planes = x.flatten(0, -axes - 1)
        planes = on_real_batch(pools[axes - 1], planes, axes + 2, list(size))
        return planes.reshape([*x.shape[:-axes], *size])
    return on_real_batch(pools[axes - 1], x, axes + 2, list(size))


def adaptive_max_pool(
    x: paddle.Tensor, size: Sequence[int]
) -> tuple[paddle.Tensor, paddle.Tensor]:
    """Paddle's indices are int32, and it needs a batch axis."""
    axes = len(size)
    if has_no_elements(x) or 0 in size:
        shape = [*x.shape[:-axes], *size]
        return paddle.zeros(shape, x.dtype), paddle.zeros(shape, "int64")
    has_batch = x.ndim == axes + 2
    pools = F.adaptive_max_pool1d, F.adaptive_max_pool2d, F.adaptive_max_pool3d
    largest, indices = maxima_and_places(
        lambda batch: pools[axes - 1](batch, list(size), return_mask=True),
        widen(x if has_batch else x.unsqueeze(0)),
    )
    if not has_batch:
        largest, indices = largest.squeeze(0), indices.squeeze(0)
    return with_dtype(largest, x.dtype), indices


def adaptive_max_values(x: paddle.Tensor, size: Sequence[int]) -> paddle.Tensor:
    """Without the indices, a static graph is simpler."""
    if paddle.in_dynamic_mode():
        return adaptive_max_pool(x, size)[0]
    axes = len(size)
    pool = (F.adaptive_max_pool1d, F.adaptive_max_pool2d, F.adaptive_max_pool3d)[
        axes - 1
    ]
    out = mended_maxima(
        lambda given: on_real_batch(pool, given, axes + 2, list(size)), widen_half(x)
    )
    return with_dtype(out, x.dtype)


def fractional_max_pool(
    x: paddle.Tensor,
    kernel_size: Sequence[int],
    output_size: Sequence[int],
    random_samples: paddle.Tensor,
) -> tuple[paddle.Tensor, paddle.Tensor]:
    """Each plane has its own samples, where Paddle takes one for all."""
    axes = random_samples.shape[-1]
    batch = x.shape[0] if x.ndim == axes + 2 else 1
    samples = widen(random_samples[:batch]).reshape([-1, 1, axes])
    positions = []
    for axis, (size, k, count) in enumerate(
        zip(x.shape[-axes:], per_axis(kernel_size, axes), per_axis(output_size, axes))
    ):
        # With two axes, the first sample is the width's.
        sample = samples[:, :, 1 - axis if axes == 2 else axis]
        step = paddle.to_tensor((size - k) / max(count - 1, 1), sample.dtype)
        numbers = paddle.arange(count)
        starts = ((numbers.astype(sample.dtype) + sample) * step).astype("int64")
        starts = starts - (sample * step).astype("int64")
        starts = paddle.where(
            numbers == count - 1, with_dtype(size - k, "int64"), starts
        )
        positions.append(starts.unsqueeze(-1) + paddle.arange(k))
    return largest_in_windows(x, positions)


def max_unpool(
    x: paddle.Tensor, indices: paddle.Tensor, output_size: Sequence[int]
) -> paddle.Tensor:
    """For any output size, and also without a batch axis."""
    axes = len(output_size)
    shape = [*x.shape[:-axes], *output_size]
    if has_no_elements(x):
        return paddle.zeros(shape, x.dtype)
    values, places = widen(x).flatten(-axes), without_wrapping(indices.flatten(-axes))
    zeros = paddle.zeros(shape, values.dtype).flatten(-axes)
    out = paddle.put_along_axis(zeros, places, values.detach(), -1)
    if not values.stop_gradient:
        # Where windows overlap, each of the values for one place gets its gradient.
        out = paddle.put_along_axis(out, places, zero_where_finite(values), -1, "add")
    return with_dtype(out.reshape(shape), x.dtype)


class MaxPool(nn.Layer):
    """`max_pool` as a layer."""

    def __init__(self, kernel_size: Sequence[int], **options: Any) -> None:
        super().__init__()
        self.kernel_size, self.options = kernel_size, options

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return max_pool(x, self.kernel_size, **self.options)


class AvgPool(nn.Layer):
    """`avg_pool` as a layer."""

    def __init__(self, kernel_size: Sequence[int], **options: Any) -> None:
        super().__init__()
        self.kernel_size, self.options = kernel_size, options

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return avg_pool(x, self.kernel_size, **self.options)


class AdaptiveMaxPool(nn.Layer):
    """The values from `adaptive_max_pool`, as a layer."""

    def __init__(self, output_size: Sequence[int]) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return adaptive_max_values(x, self.output_size)


class AdaptiveAvgPool(nn.Layer):
    """`adaptive_avg_pool` as a layer."""

    def __init__(self, output_size: Sequence[int]) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return adaptive_avg_pool(x, self.output_size)
