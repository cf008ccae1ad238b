"""Sorting, selecting and searching."""

import math
from typing import Any

import paddle
from paddle import Tensor

from x2gen.runtime.promotion import promote, widen, with_dtype
from x2gen.runtime.reduction import holds_nothing, picked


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


def kthvalue(
    x: Tensor, k: int, dim: int = -1, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """Takes narrow dtypes too."""
    return picked(x, paddle.kthvalue(widen(x), k, dim, keepdim=True)[1], dim, keepdim)


def insertion_points(ordered: Tensor, x: Tensor, right: bool) -> Tensor:
    """Paddle puts both infinities at the end."""
    if holds_nothing(ordered) or holds_nothing(x):
        return paddle.zeros(x.shape, "int64")
    values = paddle.atleast_1d(x)
    points = paddle.searchsorted(ordered, values, right=right)
    if x.is_floating_point():
        for limit in (-math.inf, math.inf):
            before = ordered <= limit if right else ordered < limit
            points = paddle.where(values == limit, before.sum(-1, keepdim=True), points)
    return points if x.ndim else points.squeeze(0)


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
    if sorter is not None and not holds_nothing(ordered):
        ordered = paddle.take_along_axis(ordered, sorter, -1)
    points = insertion_points(ordered, x, right or side == "right")
    return points.astype("int32") if out_int32 else points


def bucketize(
    x: Any, boundaries: Tensor, out_int32: bool = False, right: bool = False
) -> Tensor:
    """Promotes, and takes numbers, infinities and empty tensors."""
    return searchsorted(boundaries, x, out_int32, right)


def isin(x: Any, candidates: Any, invert: bool = False) -> Tensor:
    """Promotes, and takes numbers and empty tensors."""
    x, candidates = [widen(part) for part in promote(x, candidates)]
    if holds_nothing(x) or holds_nothing(candidates):
        return paddle.full(x.shape, invert, "bool")
    ordered = candidates.flatten().sort()
    places = insertion_points(ordered, x.flatten(), right=False)
    nearest = paddle.concat([ordered, ordered[-1:]]).index_select(places)
    found = nearest.reshape(x.shape) == x
    return ~found if invert else found
