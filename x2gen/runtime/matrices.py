"""Functions and norms of whole matrices."""

import math
from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from x2gen.runtime.arithmetic import square_root
from x2gen.runtime.decompositions import eigh, identities, svdvals
from x2gen.runtime.norms import vector_norm
from x2gen.runtime.products import matmul
from x2gen.runtime.promotion import widened, with_dtype
from x2gen.runtime.reduction import (
    Axes,
    amax,
    amin,
    reduce_sum,
    reduced_axes,
)
from x2gen.runtime.scans import cumprod
from x2gen.runtime.shape import adjoint, at_least, is_empty
from x2gen.runtime.solving import inv, inv_ex


def matrix_power(x: Tensor, n: int) -> Tensor:
    """Takes integers too."""
    if n == 0:
        return identities(x, *x.shape[-2:])
    result = base = inv(x) if n < 0 else x.clone()
    for bit in bin(abs(n))[3:]:
        result = matmul(result, result)
        result = matmul(result, base) if bit == "1" else result
    return result


def matrix_exp(x: Tensor) -> Tensor:
    """Takes empty and complex matrices. A Taylor series of a halved `x`, squared back."""
    if is_empty(x):
        return x.clone()
    wide = x.astype("complex128" if x.is_complex() else "float64")
    size = wide.detach().abs().sum(-1, keepdim=True).max(-2, keepdim=True)
    halvings = size.masked_fill(~size.isfinite(), 1.0).clip(min=1).log2().ceil()
    wide = wide / 2.0**halvings
    result = identity = identities(wide, *x.shape[-2:])
    for order in range(18, 0, -1):
        result = identity + wide @ result / order
    while (halvings > 0).any():
        result = paddle.where(halvings > 0, result @ result, result)
        halvings = halvings - 1
    return with_dtype(result, x.dtype)


def matrix_sqrth(x: Tensor) -> Tensor:
    """The root of a positive definite matrix, which Paddle lacks."""
    values, vectors = eigh(x)
    return vectors * square_root(values.clip(min=0)).unsqueeze(-2) @ adjoint(vectors)


def vander(x: Tensor, N: int | None = None, increasing: bool = True) -> Tensor:
    """Takes batches, and gives int64 for any integers."""
    x = at_least(x, 1)
    count = x.shape[-1] if N is None else N
    factors = x.unsqueeze(-1).expand([*x.shape, count])
    is_first = paddle.arange(count) == 0
    powers = cumprod(factors.masked_fill(is_first, 1), -1)
    return powers if increasing else widened(paddle.flip, powers, -1)


def matrix_norm(
    x: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    dtype: Any = None,
) -> Tensor:
    """Takes empty matrices, half precision and complex numbers."""
    x = x if dtype is None else with_dtype(x, dtype)
    axes = reduced_axes(x, dim)
    if ord == "fro":
        return vector_norm(x, 2, axes, keepdim)
    matrices = x.moveaxis(list(axes), [-2, -1])
    if ord in ("nuc", 2, -2):
        sizes = svdvals(matrices)
    else:
        sizes = vector_norm(matrices, 1, -2 if ord in (1, -1) else -1)
    if isinstance(ord, str) or is_empty(sizes):
        result = reduce_sum(sizes, -1)
    else:
        result = (amax if ord > 0 else amin)(sizes, -1)
    return result.unsqueeze(sorted(axes)) if keepdim else result


def linalg_norm(
    x: Tensor,
    ord: float | str | None = None,
    dim: Axes = None,
    keepdim: bool = False,
    dtype: Any = None,
) -> Tensor:
    """A matrix norm where `ord` is given for two axes, and else a vector norm."""
    axes = reduced_axes(x, dim)
    if ord is not None and len(axes) == 2:
        return matrix_norm(x, ord, axes, keepdim, dtype)
    assert not isinstance(ord, str), "this norm needs two axes"
    return vector_norm(x, 2 if ord is None else ord, dim, keepdim, dtype)


def cond(x: Tensor, p: float | str | None = None) -> Tensor:
    """Infinite for a singular matrix, where Paddle raises."""
    if is_empty(x):
        return x.abs().sum([-2, -1])
    if p in (None, 2, -2):
        values = svdvals(x)
        largest, smallest = values[..., 0], values[..., -1]
        return smallest / largest if p == -2 else largest / smallest
    result = matrix_norm(x, p or 2) * matrix_norm(inv_ex(x)[0], p or 2)
    return result.masked_fill(result.isnan(), math.inf)
