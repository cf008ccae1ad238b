"""Vector norms, and the distances that rest on them."""

import math
from typing import Any

import paddle
from paddle import Tensor

from x2gen.runtime.arithmetic import clamp, div, square_root
from x2gen.runtime.functions import absolute
from x2gen.runtime.gradients import as_like_batches, with_gradient_of
from x2gen.runtime.promotion import promote, widen, widened, with_dtype
from x2gen.runtime.reduction import Axes, steady_sum
from x2gen.runtime.shape import is_empty


def squared_magnitude(x: Tensor) -> Tensor:
    return (x * x.conj()).real() if x.is_complex() else x * x


def guarded_root(total: Tensor, degree: float) -> Tensor:
    """`total ** (1 / degree)`, with a gradient of 0 instead of NaN at 0."""
    if degree < 0:
        return total ** with_dtype(1 / degree, total.dtype)
    is_zero = total <= 0
    total = paddle.where(is_zero, paddle.ones_like(total), total)
    root = (
        square_root(total)
        if degree == 2
        else total ** with_dtype(1 / degree, total.dtype)
    )
    return paddle.where(is_zero, paddle.zeros_like(root), root)


def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Axes = None,
    keepdim: bool = False,
    dtype: Any = None,
) -> Tensor:
    """Paddle's crashes on some empty tensors, and is slow."""
    x = x if dtype is None else with_dtype(x, dtype)
    wide = widen(x)
    if ord == 2:
        result = guarded_root(steady_sum(squared_magnitude(wide), dim, keepdim), 2)
    elif ord == 1 or is_empty(x):
        result = steady_sum(absolute(wide), dim, keepdim)
    elif ord == 0:
        size = wide.abs()
        counts = size.detach().astype("bool").sum(dim, keepdim=keepdim)
        result = counts.astype(size.dtype)
    elif abs(ord) == math.inf:
        result = (paddle.max if ord > 0 else paddle.min)(wide.abs(), dim, keepdim)
    else:
        size = wide.abs()
        powers = size ** with_dtype(ord, size.dtype)
        result = guarded_root(steady_sum(powers, dim, keepdim), ord)
    return result if x.is_complex() else with_dtype(result, x.dtype)


def normalize(x: Tensor, p: float = 2, dim: Axes = None, eps: float = 1e-12) -> Tensor:
    """Divides by the norm along `dim`, or by `eps` where that is larger."""
    return div(x, clamp(vector_norm(x, p, dim, keepdim=True), min=eps))


def norm_except_dim(v: Tensor, pow: float = 2, dim: int = 0) -> Tensor:
    """The norm of each slice along `dim`, in a shape that broadcasts. -1 means none."""
    if dim == -1:
        return vector_norm(v, pow)
    others = [axis for axis in range(v.ndim) if axis != dim % v.ndim]
    return vector_norm(v, pow, others, keepdim=True) if others else v.abs()


def renorm(x: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Adds 1e-7 to the norms that it divides by, and takes any `p`."""
    norms = norm_except_dim(widen(x), p, dim % x.ndim)
    scale = paddle.where(
        norms > maxnorm, maxnorm / (norms + 1e-7), paddle.ones_like(norms)
    )
    return widened(lambda wide: wide * scale, x)


def distance(x: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The norm of the difference, with promotion."""
    x, other = promote(x, other)
    return vector_norm(widened(paddle.subtract, x, widen(other)), p)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-06, keepdim: bool = False
) -> Tensor:
    """Takes any rank, integers and mixed dtypes."""
    x1, x2 = promote(x1, x2)
    gaps, offset = promote(widened(paddle.subtract, x1, widen(x2)), eps)
    return vector_norm(widened(paddle.add, gaps, widen(offset)), p, -1, keepdim)


def cosine_similarity(
    x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-08
) -> Tensor:
    """`eps` bounds each norm; Paddle bounds their product, and so shrinks small vectors."""
    x1, x2 = promote(x1, x2)

    def direction(x: Tensor, other: Tensor) -> Tensor:
        norm = vector_norm(x, 2, dim, keepdim=True)
        if x.ndim and isinstance(x.shape[dim], int) and x.shape[dim] == 1:
            norm = norm * other.shape[dim] ** 0.5  # it is broadcast along `dim`
        bounded = paddle.maximum(norm, with_dtype(eps, norm.dtype))
        # PyTorch differentiates as if there were no bound.
        return x / (bounded if x.stop_gradient else with_gradient_of(bounded, norm))

    a, b = widen(x1), widen(x2)
    a = a.unsqueeze(list(range(b.ndim - a.ndim))) if a.ndim < b.ndim else a
    b = b.unsqueeze(list(range(a.ndim - b.ndim))) if b.ndim < a.ndim else b
    return with_dtype(steady_sum(direction(a, b) * direction(b, a), dim), x1.dtype)


def euclidean_distances(x1: Tensor, x2: Tensor) -> Tensor:
    """Through a matrix product, which needs far less memory than the differences."""
    lengths = steady_sum(x1 * x1, -1, True) + steady_sum(x2 * x2, -1).unsqueeze(-2)
    squares = lengths - 2 * paddle.matmul(*as_like_batches(x1, x2), transpose_y=True)
    return guarded_root(paddle.maximum(squares, paddle.zeros([], squares.dtype)), 2)


def gap_lengths(gaps: Tensor, p: float) -> Tensor:
    """Unlike in a norm, each of the widest gaps has the whole gradient."""
    lengths = vector_norm(gaps, p, -1)
    if p != math.inf or gaps.stop_gradient:
        return lengths
    sizes = gaps.abs()
    widest = sizes.masked_fill(sizes < lengths.unsqueeze(-1), 0.0)
    return with_gradient_of(lengths, widest.sum(-1))


def cdist(
    x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: int | None = None
) -> Tensor:
    """Takes empty tensors, and has a finite gradient where two points meet."""
    is_small = [isinstance(n, int) and n <= 25 for n in (x1.shape[-2], x2.shape[-2])]
    if p == 2 and compute_mode != 2 and (compute_mode == 1 or not all(is_small)):
        return widened(euclidean_distances, x1, widen(x2))
    gaps = widen(x1).unsqueeze(-2) - widen(x2).unsqueeze(-3)
    if p == math.inf:  # PyTorch's passes over NaN
        gaps = gaps.masked_fill(paddle.isnan(gaps), 0.0)
    return with_dtype(gap_lengths(gaps, p), x1.dtype)


def pdist(x: Tensor, p: float = 2.0) -> Tensor:
    """Takes fewer than two rows, and has a finite gradient where two points meet."""
    if x.shape[0] < 2:
        return paddle.zeros([0], x.dtype)
    first, second = paddle.triu_indices(x.shape[0], x.shape[0], 1)
    return gap_lengths(x.index_select(first) - x.index_select(second), p)
