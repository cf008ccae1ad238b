"""Running totals and differences along an axis."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import paddle
from paddle import Tensor

from x2gen.runtime.arithmetic import div, mul
from x2gen.runtime.promotion import (
    common_dtype,
    doubled,
    floating,
    promote,
    widen,
    widened,
    with_dtype,
)
from x2gen.runtime.reduction import (
    accumulated,
    is_short,
    logsumexp,
    reduce_sum,
    reduced_count,
    steady_sum,
    stretch,
)
from x2gen.runtime.shape import is_empty


def scanned(x: Tensor, function: Callable[..., Tensor], dim: int) -> Tensor:
    """As in PyTorch, the running value is a double.

    Short scans of a static graph do without, since not every runtime has float64.
    """
    dim = dim if x.ndim else 0
    is_plain = not paddle.in_dynamic_mode() and is_short(reduced_count(x, dim))
    return function(x, dim) if x.is_integer() or is_plain else doubled(function, x, dim)


def cumsum(x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """Paddle's drifts in float32, and rejects booleans and half precision."""
    return accumulated(scanned, x, dtype, paddle.cumsum, dim)


def cumprod(x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """Paddle keeps a narrow integer's dtype; PyTorch multiplies in int64."""
    return accumulated(scanned, x, dtype, paddle.cumprod, dim)


def cummax(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """Takes booleans and narrow dtypes too."""
    if x.ndim == 0:
        return x.clone(), paddle.zeros([], "int64")
    values, indices = paddle.cummax(widen(x), dim)
    return with_dtype(values, x.dtype), indices


def cummin(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """Takes booleans and narrow dtypes too."""
    if x.ndim == 0:
        return x.clone(), paddle.zeros([], "int64")
    values, indices = paddle.cummin(widen(x), dim)
    return with_dtype(values, x.dtype), indices


def logcumsumexp(x: Tensor, dim: int) -> Tensor:
    """Paddle's is wrong at NaN and infinities. Each step here doubles the span summed."""
    total, span = widen(x).clone(), 1
    while x.ndim and span < x.shape[dim]:
        pairs = [stretch(total, dim, span, None), stretch(total, dim, 0, -span)]
        joined = logsumexp(paddle.stack(pairs), 0)
        total = paddle.concat([stretch(total, dim, 0, span), joined], dim)
        span *= 2
    return with_dtype(total, x.dtype)


def neighbour_differences(x: Tensor, dim: int) -> Tensor:
    return stretch(x, dim, 1, None) - stretch(x, dim, 0, -1)


def diff(
    x: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """Takes any order `n` and every dtype; booleans differ by exclusive or."""
    if n == 0:
        return x.clone()
    parts = [part for part in (prepend, x, append) if part is not None]
    x = paddle.concat(promote(*parts), dim) if len(parts) > 1 else x
    for _ in range(n):
        x = widened(neighbour_differences, x, dim)
    return x


def trapezoid_areas(y: Tensor, x: Tensor | None, dx: Any, dim: int) -> Tensor:
    dim %= y.ndim
    heights = widen(stretch(y, dim, 1, None)) + widen(stretch(y, dim, 0, -1))
    heights = with_dtype(heights, y.dtype)
    if x is not None and x.ndim == 1:
        dx = diff(x).reshape([-1] + [1] * (y.ndim - dim - 1))
    elif x is not None:
        dx = diff(x.reshape([1] * (y.ndim - x.ndim) + list(x.shape)), dim=dim)
    return div(mul(floating(heights) if x is None else heights, dx), 2)


def trapezoid(y: Tensor, x: Tensor | None = None, dx: Any = 1, dim: int = -1) -> Tensor:
    """Takes integers and empty tensors too."""
    if is_empty(y) and y.shape[dim] == 0:
        return reduce_sum(y, dim, dtype=y.dtype)
    y = floating(y) if x is None else y
    total = widened(steady_sum, trapezoid_areas(y, x, dx, dim), dim)
    if x is not None:
        return total
    # PyTorch takes half of each end from the sum, so an infinite end gives NaN.
    first, last = (widen(stretch(y, dim, *end)) * 0 for end in ((0, 1), (-1, None)))
    return widened(paddle.add, total, (first + last).detach().squeeze(dim))


def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, dx: Any = 1, dim: int = -1
) -> Tensor:
    """Takes integers and empty tensors too."""
    return cumsum(trapezoid_areas(y, x, dx, dim), dim)


def slope_along(x: Tensor, dim: int, spacing: Any, edge_order: int) -> Tensor:
    """The slope of the parabola through each point and its two nearest neighbours."""
    if hasattr(spacing, "dtype"):
        steps = diff(with_dtype(spacing, x.dtype))
    else:
        steps = with_dtype(spacing, x.dtype).expand([x.shape[dim] - 1])
    steps = steps.reshape([-1] + [1] * (x.ndim - dim % x.ndim - 1))
    chords = neighbour_differences(x, dim) / steps
    first, last = stretch(chords, dim, 0, 1), stretch(chords, dim, -1, None)
    bends = neighbour_differences(chords, dim) / (steps[1:] + steps[:-1])
    inner = stretch(chords, dim, 0, -1) + bends * steps[:-1]
    if not hasattr(spacing, "dtype"):  # evenly spaced, the point itself has no part
        inner = (stretch(x, dim, 2, None) - stretch(x, dim, 0, -2)) / (2 * spacing)
    if edge_order == 2:
        first = first - stretch(bends, dim, 0, 1) * steps[:1]
        last = last + stretch(bends, dim, -1, None) * steps[-1:]
    return paddle.concat([first, inner, last], dim)


def numerical_gradient(
    x: Tensor,
    spacing: Any = None,
    dim: int | Sequence[int] | None = None,
    edge_order: int = 1,
) -> list[Tensor]:
    """`torch.gradient`, which Paddle lacks."""
    axes = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    if not isinstance(spacing, list | tuple):
        spacing = [1 if spacing is None else spacing] * len(axes)
    slopes = []
    for axis, step in zip(axes, spacing):
        dtypes = [part.dtype for part in (x, step) if hasattr(part, "dtype")]
        values = floating(with_dtype(x, functools.reduce(common_dtype, dtypes)))
        slopes.append(widened(slope_along, values, axis, step, edge_order))
    return slopes
