"""Distinct values and histograms."""

import math
from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from x2gen.runtime.comparison import ne
from x2gen.runtime.creation import linspace
from x2gen.runtime.indexing import index_select
from x2gen.runtime.promotion import widen, with_dtype
from x2gen.runtime.scans import neighbour_differences
from x2gen.runtime.shape import is_empty
from x2gen.runtime.sorting import insertion_points, require_order


def distinct(x: Tensor, dim: int, consecutive: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct slices along `dim`, which of them each slice is, and their counts."""
    if is_empty(x):
        return x.clone(), paddle.zeros([0], "int64"), paddle.zeros([0], "int64")
    rows = widen(x).detach().moveaxis(dim, 0).unsqueeze(-1).flatten(1)
    order = paddle.arange(rows.shape[0])
    for column in range(0 if consecutive else rows.shape[1]):
        order = order.gather(rows[:, -1 - column].gather(order).argsort(stable=True))
    rows, edge = rows.gather(order), paddle.ones([1], "bool")
    is_new = paddle.concat([edge, ne(rows[1:], rows[:-1]).any(1), edge])
    bounds = is_new.nonzero().flatten()
    inverse = paddle.scatter(order, order, is_new[:-1].astype("int64").cumsum(0) - 1)
    values = index_select(x, dim, order.gather(bounds[:-1]))
    return values, inverse, neighbour_differences(bounds, 0)


def unique(
    x: Tensor,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
    consecutive: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Always three results. The inverse has the shape of `x`, and each NaN is distinct."""
    if dim is not None and x.ndim:
        if not consecutive:
            require_order(x, "unique along an axis")
        return distinct(x, dim, consecutive)
    values, inverse, counts = distinct(x.flatten(), 0, consecutive)
    nothing = paddle.zeros([0], "int64")
    inverse = inverse.reshape(x.shape) if return_inverse else nothing
    return values, inverse, counts if return_counts else nothing


def bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """Takes every integer dtype. Weights other than float32 are summed in float64."""
    if is_empty(x):
        return paddle.zeros([minlength], "int64")
    if weights is not None and weights.dtype != paddle.float32:
        weights = weights.astype("float64")
    return paddle.bincount(x.astype("int64"), weights, minlength)


def tallied(bins: Tensor, is_inside: Tensor, weights: Tensor, count: int) -> Tensor:
    """The weight in each of `count` bins. What is outside goes to one more, and is cut."""
    totals = paddle.zeros([count + 1], "float64")
    if not is_empty(bins):
        bins = bins.masked_fill(~is_inside, count)
        totals = totals.index_add(bins, 0, weights.detach().astype("float64"))
    return totals[:count].astype(weights.dtype)


def histc(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """Counts in the dtype of `x`, and takes limits that are not whole."""
    values = widen(x).flatten()
    low, high = with_dtype(min, values.dtype), with_dtype(max, values.dtype)
    if min == max and not is_empty(x):
        low, high = values.min(), values.max()
    margin = (low >= high).astype(values.dtype)
    low, high = low - margin, high + margin
    places = ((values - low) * bins / (high - low)).astype("int64").clip(0, bins - 1)
    is_inside = (values >= low) & (values <= high)
    return tallied(places, is_inside, paddle.ones_like(x).flatten(), bins)


def bin_edges(values: Tensor, bins: Any, limits: Sequence[float] | None) -> Tensor:
    if not isinstance(bins, int):
        return bins.clone()
    if limits is None:
        limits = (0, 1) if is_empty(values) else (values.min(), values.max())
    low, high = [with_dtype(limit, paddle.float64) for limit in limits]
    margin = (low >= high).astype("float64") / 2
    return linspace(low - margin, high + margin, bins + 1, values.dtype)


def histogramdd(
    x: Tensor,
    bins: Any,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> tuple[Tensor, list[Tensor]]:
    """Takes empty tensors and any batch axes; `bins` has counts or edges."""
    points = x.detach().reshape([math.prod(x.shape[:-1]), x.shape[-1]])
    places = paddle.zeros(points.shape[:1], "int64")
    is_inside, volumes, edges = places == 0, paddle.ones([], x.dtype), []
    for axis, spec in enumerate(
        [bins] * x.shape[-1] if isinstance(bins, int) else bins
    ):
        values = points[:, axis]
        edge = bin_edges(values, spec, range and range[2 * axis : 2 * axis + 2])
        count = edge.shape[0] - 1
        place = insertion_points(edge, values, right=True).clip(1, count) - 1
        places = places * count + place
        is_inside = is_inside & (values >= edge[0]) & (values <= edge[-1])
        volumes = volumes.unsqueeze(-1) * neighbour_differences(edge, 0)
        edges.append(edge)
    weights = paddle.ones(places.shape, x.dtype) if weight is None else weight.flatten()
    totals = tallied(places, is_inside, weights, math.prod(volumes.shape))
    totals = totals.reshape(volumes.shape)
    return totals / totals.sum() / volumes if density else totals, edges


def histogram(
    x: Tensor,
    bins: Any,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> tuple[Tensor, Tensor]:
    """Gives the edges too, and takes them for `bins`."""
    totals, edges = histogramdd(x.flatten()[:, None], [bins], range, weight, density)
    return totals, edges[0]
