"""Variance, covariance and order statistics."""

import math
from typing import Any

import paddle
from paddle import Tensor

from x2gen.runtime.norms import guarded_root, squared_magnitude
from x2gen.runtime.promotion import floating, widen, widened, with_dtype
from x2gen.runtime.reduction import (
    Axes,
    argmax,
    holds_nothing,
    picked,
    reduced_count,
)


def variance(
    x: Tensor, dim: Axes = None, correction: float | None = 1, keepdim: bool = False
) -> Tensor:
    """Takes any correction, 0-dim tensors, half precision and complex numbers."""
    wide = widen(x)
    squares = squared_magnitude(wide - wide.mean(dim, keepdim=True))
    total = squares.sum(dim, keepdim=keepdim)
    freedom = with_dtype(reduced_count(x, dim), total.dtype)
    freedom = freedom - (1 if correction is None else correction)
    result = total / freedom.clip(min=0)
    return result if x.is_complex() else with_dtype(result, x.dtype)


def deviation(
    x: Tensor, dim: Axes = None, correction: float | None = 1, keepdim: bool = False
) -> Tensor:
    """The square root of `variance`."""
    result = guarded_root(variance(widen(x), dim, correction, keepdim), 2)
    return result if x.is_complex() else with_dtype(result, x.dtype)


def covariance(
    x: Tensor,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """Takes any correction, integers and complex numbers."""
    dtype = floating(x).dtype
    rows = widen(floating(paddle.atleast_2d(x)))
    weights = paddle.ones([rows.shape[1]], rows.dtype)
    for given in (fweights, aweights):
        weights = weights if given is None else weights * given.astype(rows.dtype)
    total = weights.sum()
    centred = rows - (rows * weights).sum(1, keepdim=True) / total
    if aweights is None:
        freedom = total - correction
    else:
        freedom = (
            total - correction * (weights * aweights.astype(rows.dtype)).sum() / total
        )
    freedom = (freedom.real() if x.is_complex() else freedom).clip(min=0)
    return with_dtype(
        ((centred * weights) @ centred.conj().T / freedom).squeeze(), dtype
    )


def correlation(x: Tensor) -> Tensor:
    """Takes integers and complex numbers."""
    matrix = covariance(widen(floating(x)))
    if matrix.ndim == 0:
        return with_dtype(matrix / matrix, floating(x).dtype)
    spread = matrix.diagonal().abs().sqrt()
    matrix = matrix / spread.unsqueeze(1) / spread
    parts = paddle.as_real(matrix) if x.is_complex() else matrix
    parts = paddle.where(parts.abs() > 1, parts.sign(), parts)
    return (
        paddle.as_complex(parts)
        if x.is_complex()
        else with_dtype(parts, floating(x).dtype)
    )


def median_along(
    x: Tensor, dim: int, keepdim: bool = False, skip_nan: bool = False
) -> tuple[Tensor, Tensor]:
    """The lower of two middle values, and of equal ones PyTorch's index."""
    if x.ndim == 0 or holds_nothing(x):
        return picked(x, argmax(x, dim, keepdim=True), dim, keepdim)
    is_nan = paddle.isnan(widen(x))
    count = (~is_nan).sum(dim, keepdim=True)
    count = paddle.where(count == 0, is_nan.sum(dim, keepdim=True), count)
    order = paddle.argsort(widen(x), dim, stable=True)
    index = paddle.take_along_axis(order, (count - 1) // 2, dim)
    if not skip_nan:
        first_nan = is_nan.astype("int32").argmax(dim, keepdim=True)
        index = paddle.where(is_nan.any(dim, keepdim=True), first_nan, index)
    return picked(x, index, dim, keepdim)


def median(x: Tensor, skip_nan: bool = False) -> Tensor:
    """The lower of two middle values, where Paddle averages them."""
    if holds_nothing(x):
        return paddle.full([], math.nan).astype(x.dtype)
    return median_along(x.flatten(), 0, skip_nan=skip_nan)[0]


def mode_along(
    x: Tensor, dim: int = -1, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """Takes booleans and narrow dtypes too."""
    if x.ndim == 0 or holds_nothing(x):
        return picked(x, argmax(x, dim, keepdim=True), dim, keepdim)
    values, indices = paddle.mode(widen(x), dim, keepdim)
    return with_dtype(values, x.dtype), indices


def value_at_rank(ordered: Tensor, ranks: Tensor, interpolation: str) -> Tensor:
    def at(whole_ranks: Tensor) -> Tensor:
        return paddle.take_along_axis(ordered, whole_ranks.astype("int64"), -1)

    roundings = {"lower": paddle.floor, "higher": paddle.ceil, "nearest": paddle.round}
    if interpolation in roundings:
        return at(roundings[interpolation](ranks))
    below, above = at(ranks.floor()), at(ranks.ceil())
    share = ranks - ranks.floor()
    share = paddle.full_like(share, 0.5) if interpolation == "midpoint" else share
    gap = above - below
    return paddle.where(share < 0.5, below + gap * share, above - gap * (1 - share))


def quantile(
    x: Tensor,
    q: Any,
    dim: int | None = None,
    keepdim: bool = False,
    interpolation: str = "linear",
    skip_nan: bool = False,
) -> Tensor:
    """Ranks are computed in the dtype of `x`, which decides where they round."""
    q = with_dtype(q, x.dtype)
    rows = x.flatten() if dim is None or x.ndim == 0 else x.moveaxis(dim, -1)
    last = rows.shape[-1] - 1
    is_nan = paddle.isnan(rows)
    top = (last - is_nan.sum(-1, keepdim=True)).clip(min=0).astype(x.dtype)
    ranks = top * q.flatten()
    if not skip_nan:  # NaN sorts last
        has_nan = is_nan.any(-1, keepdim=True)
        ranks = paddle.where(has_nan, paddle.full_like(ranks, last), ranks)
    result = widened(value_at_rank, rows.sort(), ranks, interpolation)
    shape = x.sum(dim, keepdim=keepdim).shape
    return result.moveaxis(-1, 0).reshape([*q.shape, *shape]).contiguous()
