"""Variance, covariance and order statistics."""

import math
from typing import Any

import paddle
from paddle import Tensor

from x2gen.runtime.arithmetic import square_root
from x2gen.runtime.comparison import eq
from x2gen.runtime.gradients import with_gradient_of
from x2gen.runtime.norms import guarded_root, squared_magnitude
from x2gen.runtime.promotion import floating, widen, widened, with_dtype
from x2gen.runtime.reduction import (
    Axes,
    argmax,
    picked,
    reduced_axes,
    reduced_count,
    steady_mean,
    steady_sum,
)
from x2gen.runtime.shape import is_empty
from x2gen.runtime.sorting import require_order


def centred(x: Tensor, dim: Axes) -> Tensor:
    """The second pass takes out the rounding of the mean, so equal values give 0."""
    near = x - steady_mean(x.detach(), dim, keepdim=True)
    return near - steady_mean(near, dim, keepdim=True)


def mean_square(
    x: Tensor, dim: Axes, correction: float | None, keepdim: bool
) -> Tensor:
    total = steady_sum(squared_magnitude(x), dim, keepdim)
    freedom = with_dtype(reduced_count(x, dim), total.dtype)
    return total / (freedom - (1 if correction is None else correction)).clip(min=0)


def variance(
    x: Tensor, dim: Axes = None, correction: float | None = 1, keepdim: bool = False
) -> Tensor:
    """Paddle's is slow, drifts, and takes few dtypes and corrections."""
    result = mean_square(centred(widen(x), dim), dim, correction, keepdim)
    return result if x.is_complex() else with_dtype(result, x.dtype)


def deviation(
    x: Tensor, dim: Axes = None, correction: float | None = 1, keepdim: bool = False
) -> Tensor:
    """The root of `variance`, scaled so that no square overflows or vanishes."""
    gaps = centred(widen(x), dim)
    scale = steady_mean(gaps.detach().abs(), dim, keepdim=True)
    scale = paddle.where(scale > 0, scale, paddle.ones_like(scale))
    result = guarded_root(mean_square(gaps / scale, dim, correction, True), 2) * scale
    if x.ndim and not keepdim:
        result = result.squeeze(reduced_axes(x, dim))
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
    gaps = rows - steady_sum(rows * weights, 1, keepdim=True) / total
    if aweights is None:
        freedom = total - correction
    else:
        freedom = (
            total - correction * (weights * aweights.astype(rows.dtype)).sum() / total
        )
    freedom = (freedom.real() if x.is_complex() else freedom).clip(min=0)
    return with_dtype(((gaps * weights) @ gaps.conj().T / freedom).squeeze(), dtype)


def correlation(x: Tensor) -> Tensor:
    """Takes integers and complex numbers."""
    matrix = covariance(widen(floating(x)))
    if matrix.ndim == 0:
        return with_dtype(matrix / matrix, floating(x).dtype)
    spread = square_root(matrix.diagonal().abs())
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
    if x.ndim == 0 or is_empty(x):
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
    if is_empty(x):
        return paddle.full([], math.nan).astype(x.dtype)
    middle = median_along(x.flatten(), 0, skip_nan=skip_nan)[0]
    if x.stop_gradient:
        return middle
    wide, value = widen(x), widen(middle)
    # Equal values share the gradient.
    is_tied = eq(x, middle) | (wide.isnan() & value.isnan())
    shares = wide.masked_fill(~is_tied, 0.0).sum() / is_tied.astype(wide.dtype).sum()
    exact = with_gradient_of(value, shares)
    return with_dtype(paddle.where(value.isfinite(), exact, shares), x.dtype)


def mode_along(
    x: Tensor, dim: int = -1, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """Takes booleans and narrow dtypes too."""
    if x.ndim == 0 or is_empty(x):
        return picked(x, argmax(x, dim, keepdim=True), dim, keepdim)
    require_order(x, "mode")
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
