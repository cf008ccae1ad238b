"""Sorting, selecting and searching."""

import math
from typing import Any

import paddle
from paddle import Tensor

from x2gen.runtime.comparison import eq
from x2gen.runtime.promotion import promote, widen, with_dtype
from x2gen.runtime.reduction import picked, reduce_sum
from x2gen.runtime.shape import is_empty


def require_order(x: Tensor, name: str) -> None:
    """PyTorch sorts for it with a comparison that NaN breaks, which C++ leaves undefined."""
    if x.is_floating_point():
        assert not widen(x).isnan().any(), f"{name} has no defined result among NaN"


def sort_along(
    x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = False
) -> tuple[Tensor, Tensor]:
    """The sorted values and their indices, for every dtype."""
    values, indices = paddle.compat.sort(
        widen(x), dim=dim, descending=descending, stable=bool(stable)
    )
    return with_dtype(values, x.dtype), indices


def topk(
    x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """Takes `k=0` and narrow dtypes too."""
    if x.ndim == 0:
        return x.clone(), paddle.zeros([], "int64")
    if isinstance(k, int) and k == 0:
        shape = list(x.shape)
        shape[dim] = 0
        return paddle.zeros(shape, x.dtype), paddle.zeros(shape, "int64")
    values, indices = paddle.topk(widen(x), k, dim, largest, sorted)
    return with_dtype(values, x.dtype), indices


def kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Tensor:
    """Only the values. Takes narrow dtypes, 0-dim and empty tensors too."""
    if x.ndim == 0 or is_empty(x):
        return reduce_sum(x, dim, keepdim, x.dtype)
    if not x.stop_gradient:  # of equal values, PyTorch's own choice has the gradient
        return picked(x, kthvalue_indices(x, k, dim, True), dim, keepdim)[0]
    return with_dtype(paddle.kthvalue(widen(x), k, dim, keepdim)[0], x.dtype)


def quickselect(row: list[Any], target: int) -> int:
    """The index of the element of rank `target`, by Hoare's median-of-three search."""
    keys = [(math.isnan(value), 0 if math.isnan(value) else value) for value in row]
    order, low, high = list(range(len(row))), 0, len(row) - 1

    def swap(i: int, j: int) -> None:
        order[i], order[j] = order[j], order[i]

    def sort_pair(i: int, j: int) -> None:
        if keys[order[i]] > keys[order[j]]:
            swap(i, j)

    while high > low + 1:
        swap((low + high) // 2, low + 1)
        for pair in ((low + 1, high), (low, high), (low + 1, low)):
            sort_pair(*pair)
        pivot, i, j = keys[order[low]], low + 1, high
        while True:
            i = next(n for n in range(i + 1, high + 1) if keys[order[n]] >= pivot)
            j = next(n for n in range(j - 1, low - 1, -1) if keys[order[n]] <= pivot)
            if j < i:
                break
            swap(i, j)
        swap(low, j)
        low, high = i if j <= target else low, j - 1 if j >= target else high
    if high > low:
        sort_pair(low, high)
    return order[target]


def kthvalue_indices(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Tensor:
    """Of equal values PyTorch's search finds another than Paddle's, so it is retraced."""
    if x.ndim == 0 or is_empty(x):
        return paddle.zeros(kthvalue(x, k, dim, keepdim).shape, "int64")
    rows = widen(x).detach().moveaxis(dim, -1).unsqueeze(0)
    values, indices = paddle.kthvalue(rows, k, -1, keepdim=True)
    if paddle.in_dynamic_mode():
        is_tied = ((rows == values) | rows.isnan()).sum(-1) > 1
        for place in map(tuple, is_tied.nonzero().tolist()):
            indices[place] = quickselect(rows[place].tolist(), k - 1)
    return indices[0].moveaxis(-1, dim) if keepdim else indices[0].squeeze(-1)


def insertion_points(ordered: Tensor, x: Tensor, right: bool) -> Tensor:
    """Paddle puts both infinities at the end."""
    if is_empty(ordered) or is_empty(x):
        return paddle.zeros(x.shape, "int64")
    values = paddle.atleast_1d(x)
    points = paddle.searchsorted(ordered, values, right=right)
    if x.is_floating_point():
        for limit in (-math.inf, math.inf):
            before = ordered <= limit if right else ordered < limit
            points = paddle.where(values == limit, before.sum(-1, keepdim=True), points)
    return points if x.ndim else points.squeeze(0)


def bisected(ordered: Tensor, x: Tensor, right: bool) -> Tensor:
    """PyTorch's own search, which goes on to the right of each NaN that it meets."""
    values = x.flatten() if ordered.ndim == 1 else x
    low = paddle.zeros(values.shape, "int64")
    high = low + ordered.shape[-1]
    for _ in range(ordered.shape[-1].bit_length()):
        middle = (low + high) // 2
        met = ordered.take_along_axis(middle.clip(max=ordered.shape[-1] - 1), -1)
        goes_left = (met > values if right else met >= values) | (low >= high)
        low = paddle.where(goes_left, low, middle + 1)
        high = paddle.where(goes_left, middle, high)
    return low.reshape(x.shape)


def searchsorted(
    sorted_sequence: Tensor,
    x: Any,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Promotes, and takes numbers, infinities and empty tensors."""
    ordered, x = [widen(part) for part in promote(sorted_sequence, x)]
    if sorter is not None and not is_empty(ordered):
        past_end = ordered.shape[-1]  # Paddle raises only there
        sorter = sorter.masked_fill(sorter < 0, past_end)
        ordered = paddle.take_along_axis(ordered, sorter, -1)
    has_nan = paddle.in_dynamic_mode() and x.size and ordered.isnan().any()
    search = bisected if has_nan else insertion_points
    points = search(ordered, x, right or side == "right")
    return points.astype("int32") if out_int32 else points


def bucketize(
    x: Any, boundaries: Tensor, out_int32: bool = False, right: bool = False
) -> Tensor:
    """Promotes, and takes numbers, infinities and empty tensors."""
    return searchsorted(boundaries, x, out_int32, right)


def isin(x: Any, candidates: Any, invert: bool = False) -> Tensor:
    """Promotes, and takes numbers and empty tensors."""
    x, candidates = [widen(part) for part in promote(x, candidates)]
    if is_empty(x) or is_empty(candidates):
        return paddle.full(x.shape, invert, "bool")
    ordered = candidates.flatten().sort()
    places = insertion_points(ordered, x.flatten(), right=False)
    nearest = paddle.concat([ordered, ordered[-1:]]).index_select(places)
    found = eq(nearest.reshape(x.shape), x)
    return ~found if invert else found
