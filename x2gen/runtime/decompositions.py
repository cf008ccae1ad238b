"""Matrix factorisations."""

import paddle
from paddle import Tensor

from x2gen.runtime.gradients import first_order_change, tied_together, with_gradient_of
from x2gen.runtime.products import matmul
from x2gen.runtime.shape import adjoint, is_empty


def identities(x: Tensor, rows: int, columns: int) -> Tensor:
    """One identity matrix for each matrix of `x`."""
    identity = paddle.eye(rows, columns).astype(x.dtype)
    return identity.expand([*x.shape[:-2], rows, columns])


def cholesky_by_columns(x: Tensor) -> tuple[Tensor, Tensor]:
    """The lower factor, and the order of the first leading minor that is not positive."""
    factor, info = x[..., :0], paddle.zeros(x.shape[:-2], "int32")
    for j in range(x.shape[-1]):
        column = x[..., j : j + 1]
        column = column - factor @ adjoint(factor[..., j : j + 1, :]) if j else column
        pivot = column[..., j : j + 1, :]
        pivot = pivot.real() if x.is_complex() else pivot
        info = info.masked_fill((info == 0) & ~(pivot[..., 0, 0] > 0), j + 1)
        factor = paddle.concat([factor, (column / pivot.sqrt()).tril(-j)], -1)
    return factor, info


def cholesky(x: Tensor, upper: bool = False) -> Tensor:
    """Takes complex numbers too."""
    if not x.is_complex():
        return paddle.linalg.cholesky(x, upper)
    factor, info = cholesky_ex(x, upper)
    assert not info.any(), "the matrix is not positive definite"
    return factor


def cholesky_ex(x: Tensor, upper: bool = False) -> tuple[Tensor, Tensor]:
    """Reports a matrix that is not positive definite, where Paddle raises."""
    if not x.is_complex():
        try:
            factor = paddle.linalg.cholesky(x, upper)
            if not (paddle.in_dynamic_mode() and factor.isnan().any()):
                return factor, paddle.zeros(x.shape[:-2], "int32")
        except ValueError:
            pass
    skew = (x - adjoint(x)) / 2  # it is not read, and has no gradient
    x = with_gradient_of(x - skew.tril().triu(), x - skew)
    factor, info = cholesky_by_columns(adjoint(x) if upper else x)
    return adjoint(factor) if upper else factor, info


def lu_unpack(
    x: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """Paddle's backward pass crashes unless both factors are used."""
    order = lower = upper = paddle.zeros([0], x.dtype)
    if unpack_pivots:
        order = paddle.linalg.lu_unpack(x.detach(), LU_pivots)[0]
    if unpack_data:
        side = min(x.shape[-2:])
        lower = x[..., :side].tril(-1) + identities(x, x.shape[-2], side)
        upper = x[..., :side, :].triu()
    return order, lower, upper


def qr(x: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """Always a pair. Paddle's backward pass crashes unless both factors are used."""
    x = x.detach() if is_empty(x) else x
    if mode == "r":
        return paddle.zeros([0], x.dtype), paddle.linalg.qr(x, mode)
    q, r = tied_together(*paddle.linalg.qr(x, mode))
    return q, r


def reflected(x: Tensor, tau: Tensor, other: Tensor) -> Tensor:
    """`other`, multiplied by the Householder reflectors that `x` and `tau` hold."""
    vectors = x.tril(-1) + identities(x, x.shape[-2], x.shape[-1])
    for i in reversed(range(tau.shape[-1])):
        vector = vectors[..., i : i + 1]
        other = other - tau[..., i, None, None] * vector * (adjoint(vector) @ other)
    return other


def householder_product(x: Tensor, tau: Tensor) -> Tensor:
    """Takes empty matrices, and has a gradient."""
    return reflected(x, tau, identities(x, x.shape[-2], x.shape[-1]))


def ormqr(
    x: Tensor,
    input2: Tensor,
    input3: Tensor,
    left: bool = True,
    transpose: bool = False,
) -> Tensor:
    """Takes empty matrices, and has a gradient."""
    q = reflected(x, input2, identities(x, x.shape[-2], x.shape[-2]))
    q = adjoint(q) if transpose else q
    return matmul(q, input3) if left else matmul(input3, q)


def svd(x: Tensor, full_matrices: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    """The full bases of an empty matrix are identities, where Paddle gives zeros."""
    u, s, vh = paddle.linalg.svd(x, full_matrices)
    if is_empty(x):
        return identities(x, *u.shape[-2:]), s, identities(x, *vh.shape[-2:])
    if x.is_complex() and not x.stop_gradient:  # Paddle's backward pass fails
        core = adjoint(u.detach()) @ first_order_change(x) @ adjoint(vh.detach())
        s = with_gradient_of(s, core.diagonal(0, -2, -1).real())
    return u, s, vh


def svd_columns(
    x: Tensor, some: bool = True, compute_uv: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """`torch.svd`, which gives V where Paddle gives its adjoint."""
    u, s, vh = svd(x, not (some and compute_uv))
    if not compute_uv:
        u, vh = paddle.zeros_like(u), paddle.zeros_like(vh)
    return u, s, adjoint(vh)


def svdvals(x: Tensor) -> Tensor:
    """Paddle's merges the batch axes, and rejects complex numbers."""
    return svd(x, False)[1]


def eigh(x: Tensor, UPLO: str = "L") -> tuple[Tensor, Tensor]:
    """Paddle's gradient of the eigenvalues is wrong for a batch, and NaN at a tie."""
    values, vectors = paddle.linalg.eigh(x, UPLO)
    if x.stop_gradient or is_empty(x):
        return values, vectors
    values, basis = values.detach(), vectors.detach()
    change = adjoint(basis) @ (x - x.detach()) @ basis  # zero, but it has the gradient
    gaps = values.unsqueeze(-1) - values.unsqueeze(-2)
    pulls = (1 / gaps).masked_fill(gaps.abs() <= 0, 0.0).astype(x.dtype)
    shifts = change.diagonal(0, -2, -1) + (change * change.mT * pulls).sum(-1)
    return values + (shifts.real() if x.is_complex() else shifts), vectors


def eigvalsh(x: Tensor, UPLO: str = "L") -> Tensor:
    """Paddle's gradient is wrong for a batch."""
    return paddle.linalg.eigvalsh(x, UPLO) if x.stop_gradient else eigh(x, UPLO)[0]


def eig(x: Tensor) -> tuple[Tensor, Tensor]:
    """Paddle's gradient is wrong for a batch."""
    values, vectors = paddle.linalg.eig(x.detach())
    if x.stop_gradient:
        return values, vectors
    change = first_order_change(x).astype(vectors.dtype)
    change = vectors.inverse() @ change @ vectors
    gaps = values.unsqueeze(-2) - values.unsqueeze(-1)
    is_apart = gaps.abs() > 0
    turn = vectors @ (
        change * is_apart.astype(gaps.dtype) / gaps.masked_fill(~is_apart, 1)
    )
    growth = (vectors.conj() * turn).real().sum(-2, keepdim=True)
    return values + change.diagonal(0, -2, -1), vectors + turn - vectors * growth


def polar_decomposition(x: Tensor) -> tuple[Tensor, Tensor]:
    """Paddle has none."""
    u, s, vh = svd(x, False)
    root = adjoint(vh) * s.unsqueeze(-2) @ vh
    return u @ vh, (root + adjoint(root)) / 2
