"""Linear systems, inverses and determinants."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import paddle
from paddle import Tensor

from x2gen.runtime.arithmetic import nan_where
from x2gen.runtime.decompositions import identities, lu_unpack, svdvals
from x2gen.runtime.functions import sign
from x2gen.runtime.gradients import first_order_change, tied_together, with_gradient_of
from x2gen.runtime.norms import squared_magnitude
from x2gen.runtime.products import matmul
from x2gen.runtime.promotion import with_dtype
from x2gen.runtime.reduction import reduce_prod
from x2gen.runtime.shape import adjoint, is_empty


def solve_triangular(
    x: Tensor, B: Tensor, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """Solves from the right too."""
    if not left:
        return solve_triangular(x.mT, B.mT, not upper, True, unitriangular).mT
    if unitriangular:  # Paddle gives the diagonal a gradient, although it is not read
        x = x.triu(1) if upper else x.tril(-1)
    x, B = tied_together(x, B)
    return paddle.linalg.triangular_solve(x, B, upper, False, unitriangular)


def triangular_solve(
    x: Tensor,
    A: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> tuple[Tensor, Tensor]:
    """`torch.triangular_solve`: the right-hand side comes first, and `A` is returned."""
    matrix = A.mT if transpose else A
    solution = solve_triangular(matrix, x, upper != transpose, True, unitriangular)
    return solution, A.expand([*solution.shape[:-2], *A.shape[-2:]]).clone()


def cholesky_solve(x: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """As in PyTorch, the gradient is that for the whole factor, read or not."""
    lower = adjoint(input2) if upper else input2

    def solved(b: Tensor) -> Tensor:
        return solve_triangular(adjoint(lower), solve_triangular(lower, b, False), True)

    solution = solved(x)
    if lower.stop_gradient or is_empty(solution):
        return solution
    change = lower - lower.detach()  # zero, but it carries the gradient
    unread = change @ adjoint(lower) - change.tril() @ adjoint(lower.tril())
    return solution - solved((unread + adjoint(unread)) @ solution)


def cholesky_inverse(x: Tensor, upper: bool = False) -> Tensor:
    """Takes batches and complex numbers, and reads only one triangle."""
    return cholesky_solve(identities(x, *x.shape[-2:]), x, upper)


def lu_solve(
    LU: Tensor, pivots: Tensor, B: Tensor, left: bool = True, conjugated: bool = False
) -> Tensor:
    """Solves from the right too, and with the adjoint of a complex matrix."""
    order, lower, upper = lu_unpack(LU, pivots)
    B = B if left else adjoint(B)
    if conjugated == left:
        halfway = solve_triangular(adjoint(upper), B, False)
        solution = matmul(order, solve_triangular(adjoint(lower), halfway, True))
    else:
        halfway = solve_triangular(lower, matmul(order.mT, B), False)
        solution = solve_triangular(upper, halfway, True)
    return solution if left else adjoint(solution)


def holds_vectors(a: Tensor, b: Tensor) -> bool:
    """Whether a right-hand side is one vector for each matrix, or one for all."""
    return b.ndim == 1 or (b.ndim == a.ndim - 1 and list(b.shape) == list(a.shape[:-1]))


def solve_ex(x: Tensor, B: Tensor, left: bool = True) -> tuple[Tensor, Tensor]:
    """Reports a singular matrix, where Paddle raises."""
    factors, pivots, info = paddle.linalg.lu(x, get_infos=True)
    if holds_vectors(x, B):
        return lu_solve(factors, pivots, B.unsqueeze(-1), left).squeeze(-1), info
    return lu_solve(factors, pivots, B, left), info


def past_nan(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """NaN for each matrix that holds one, where Paddle's solvers raise."""
    if is_empty(x):
        return function(x)
    has_nan = x.isnan().any([-2, -1], keepdim=True)
    clean = paddle.where(has_nan, identities(x, *x.shape[-2:]), x)
    return nan_where(has_nan, function(clean))


def inv(x: Tensor) -> Tensor:
    """Paddle's raises on NaN."""
    return past_nan(paddle.linalg.inv, x)


def solve(x: Tensor, B: Tensor, left: bool = True) -> Tensor:
    """Takes complex numbers, and has a gradient where only one side needs it."""
    if x.is_complex():
        return solve_ex(x, B, left)[0]
    x, B = tied_together(x, B)
    columns = B.unsqueeze(-1) if holds_vectors(x, B) else B
    solution = past_nan(lambda a: paddle.linalg.solve(a, columns, left), x)
    return solution.squeeze(-1) if holds_vectors(x, B) else solution


def inv_ex(x: Tensor) -> tuple[Tensor, Tensor]:
    """Reports a singular matrix, where Paddle raises."""
    return solve_ex(x, identities(x, *x.shape[-2:]))


def tensorinv(x: Tensor, ind: int = 2) -> Tensor:
    """Paddle has none."""
    side = math.prod(x.shape[ind:])
    return inv(x.reshape([side, side])).reshape([*x.shape[ind:], *x.shape[:ind]])


def tensorsolve(x: Tensor, other: Tensor, dims: Sequence[int] | None = None) -> Tensor:
    """Paddle has none."""
    x = x.moveaxis(list(dims), list(range(-len(dims), 0))) if dims else x
    shape = x.shape[other.ndim :]
    side = math.prod(shape)
    return solve(x.reshape([side, side]), other.flatten()).reshape(shape)


def det(x: Tensor) -> Tensor:
    """If one matrix is singular, Paddle's gradient is 0 for the whole batch."""
    value = paddle.linalg.det(x.detach())
    if x.stop_gradient or is_empty(x):
        return value
    is_singular = ~(value.abs() > 0)[..., None, None]
    regular = paddle.where(is_singular, identities(x, *x.shape[-2:]), x)
    return with_gradient_of(value, paddle.linalg.det(regular))


def slogdet(x: Tensor) -> tuple[Tensor, Tensor]:
    """Paddle's overflows, since it takes the logarithm of the determinant."""
    factors, pivots = paddle.linalg.lu(x)
    diagonal = factors.diagonal(0, -2, -1)
    swaps = (pivots != paddle.arange(1, x.shape[-1] + 1, dtype="int32")).sum(-1)
    parity = (1 - 2 * (swaps % 2)).astype(x.dtype)
    return reduce_prod(sign(diagonal), -1) * parity, diagonal.abs().log().sum(-1)


def logdet(x: Tensor) -> Tensor:
    """NaN for a negative determinant."""
    signs, logarithm = slogdet(x)
    if x.is_complex():
        return paddle.complex(logarithm, signs.angle())
    return nan_where(signs < 0, logarithm)


def above_noise(x: Tensor, values: Tensor, atol: Any, rtol: Any) -> Tensor:
    """Which of the singular `values` of `x` count, by PyTorch's default tolerances."""
    floor = with_dtype(0.0 if atol is None else atol, values.dtype)
    if rtol is None:
        rounding = with_dtype(paddle.finfo(values.dtype).eps, values.dtype)
        rtol = rounding * max(x.shape[-2:]) * (floor <= 0).astype(values.dtype)
    share = with_dtype(rtol, values.dtype).unsqueeze(-1)
    return values > paddle.maximum(floor.unsqueeze(-1), share * values[..., :1])


def mirrored_lower(x: Tensor) -> Tensor:
    """The Hermitian matrix that has the lower triangle of `x`."""
    return (x.tril() + x.tril(-1) + adjoint(x.tril()) + adjoint(x.tril(-1))) / 2


def matrix_rank(
    x: Tensor, atol: Any = None, rtol: Any = None, hermitian: bool = False
) -> Tensor:
    """With PyTorch's default tolerances."""
    values = svdvals(mirrored_lower(x) if hermitian else x)
    return above_noise(x, values, atol, rtol).sum(-1)


def pinv(
    x: Tensor, atol: Any = None, rtol: Any = None, hermitian: bool = False
) -> Tensor:
    """With PyTorch's tolerances, and a gradient where singular values repeat."""
    if is_empty(x):
        return x.mT.clone()
    u, values, vh = paddle.linalg.svd((mirrored_lower(x) if hermitian else x).detach())
    scales = (1 / values).masked_fill(~above_noise(x, values, atol, rtol), 0.0)
    inverse = adjoint(vh) * scales.unsqueeze(-2) @ adjoint(u)
    if x.stop_gradient:
        return inverse
    change = first_order_change(x)
    outside = adjoint(change) - adjoint(change) @ x.detach() @ inverse
    beside = adjoint(change) - inverse @ x.detach() @ adjoint(change)
    return inverse + (
        inverse @ adjoint(inverse) @ outside
        + beside @ adjoint(inverse) @ inverse
        - inverse @ change @ inverse
    )


def lstsq(
    x: Tensor, b: Tensor, rcond: float | None = None, driver: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Broadcasts and has a gradient. `driver` decides only which results are empty."""
    is_vector = holds_vectors(x, b)
    b = b.unsqueeze(-1) if is_vector else b
    driver = (driver or "gelsy").lower()
    if driver == "gels" or (rcond is not None and rcond < 0):
        rcond = 0.0 if driver == "gels" else paddle.finfo(x.dtype).eps / 2
    solution = matmul(pinv(x, rtol=rcond), b)
    values = svdvals(x.detach().expand([*solution.shape[:-2], *x.shape[-2:]]))
    rank = above_noise(x, values, None, rcond).sum(-1)
    residuals = nothing = paddle.zeros([0], values.dtype)
    if driver != "gelsy" and x.shape[-2] > x.shape[-1] and (rank == x.shape[-1]).all():
        residuals = squared_magnitude(x @ solution - b).sum(-2)
    return (
        solution.squeeze(-1) if is_vector else solution,
        residuals,
        nothing.astype("int64") if driver == "gels" else rank,
        values if driver in ("gelsd", "gelss") else nothing,
    )
