"""Factorisations, linear systems, and functions of whole matrices."""

from __future__ import annotations

from typing import Any

from x2gen.emitters.emitter import first_only
from x2gen.emitters.expression import (
    Arg,
    Expr,
    dtype_of,
    equals,
    ops,
    optional,
    paddle,
    starred,
)
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import dtype, rank
from x2gen.emitters.rules.results import LIKE_INPUT, REARRANGED, Result
from x2gen.ir.dtypes import REAL
from x2gen.ir.graph import Layer

linalg = paddle.linalg

for _name in """
    cholesky_ex inv_ex solve_ex solve_triangular lstsq tensorinv tensorsolve slogdet cond
    householder_product matrix_exp matrix_power matrix_sqrth matrix_norm svdvals vander
    solve qr eig eigh eigvalsh
    """.split():
    pure.helper(f"linalg_{_name}", _name, ignores="check_errors")
pure.helper("cholesky_solve cholesky_inverse triangular_solve lu_unpack ormqr")
pure.helper("slogdet logdet matrix_exp matrix_power")
pure.helper("linalg_norm")
pure.helper("linalg_polar", "polar_decomposition")
pure.helper("svd", "svd_columns")

pure.emit("linalg_inv inverse", lambda x: ops.inv(x), result=LIKE_INPUT)
pure.emit("linalg_det det", lambda x: ops.det(x))
pure.emit("trace", lambda x: ops.reduce_sum(x.diagonal()))
pure.emit("vander", lambda x, N, increasing: ops.vander(x, N, increasing))
pure.emit("orgqr", lambda x, input2: ops.householder_product(x, input2))
pure.emit("linalg_lu_factor", lambda x: linalg.lu(x))
pure.emit("linalg_lu", lambda x: ops.lu_unpack(starred(linalg.lu(x))))
pure.emit(
    "linalg_lu_factor_ex _lu_with_info",
    lambda x: linalg.lu(x, get_infos=True),
    ignores="check_errors",
)
pure.emit("lu_solve", lambda x, LU_data, LU_pivots: ops.lu_solve(LU_data, LU_pivots, x))
pure.emit("linalg_eigvals", lambda x: ops.eig(x)[0])


@pure.emit("linalg_lu_solve")
def _lu_solve(LU: Arg, pivots: Arg, B: Arg, left: Arg, adjoint: Arg) -> Expr:
    flags = {"left": optional(left, True), "conjugated": optional(adjoint, False)}
    return ops.lu_solve(LU, pivots, B, **flags)


@pure.emit("linalg_cholesky cholesky", result=LIKE_INPUT)
def _cholesky(x: Arg, upper: Arg) -> Expr:
    library = linalg if dtype_of(x) in REAL else ops
    return library.cholesky(x, upper=optional(upper, False))


@pure.emit("linalg_svd", ignores="driver")
def _svd(x: Arg, full_matrices: Arg) -> Expr:
    if equals(full_matrices, False) and dtype_of(x) in REAL:
        return linalg.svd(x)
    return ops.svd(x, optional(full_matrices, True))


# The kernels that a decomposed graph calls.
pure.emit(
    "_linalg_det",
    lambda layer, x: first_only(layer, ops.det(x)),
    tags=Tag.SHORT_FORM,
)


@pure.emit("_linalg_solve_ex", ignores="check_errors", tags=Tag.SHORT_FORM)
def _solve_kernel(layer: Layer, A: Arg, B: Arg, left: Arg) -> Expr:
    return first_only(layer, ops.solve_ex(A, B, left=optional(left, True))[0])


@pure.emit("_linalg_svd", ignores="driver")
def _svd_kernel(x: Arg, full_matrices: Arg, compute_uv: Arg) -> Any:
    nothing = paddle.zeros([0], x.dtype)
    return _svd(x, full_matrices) if compute_uv else (nothing, ops.svdvals(x), nothing)


@pure.emit("_linalg_eigh")
def _eigh_kernel(x: Arg, UPLO: Arg, compute_v: Arg) -> Any:
    side, nothing = optional(UPLO, "L"), paddle.zeros([0], x.dtype)
    return ops.eigh(x, side) if compute_v else (ops.eigvalsh(x, side), nothing)


@pure.emit("nuclear_norm")
def _nuclear_norm(x: Arg, keepdim: Arg, dim: Arg = None) -> Expr:
    return ops.matrix_norm(x, "nuc", optional(dim), keepdim=optional(keepdim, False))


def _with_tolerances(function: Expr) -> Any:
    """`tol` and `rcond` are the older names of `atol` and `rtol`."""

    def build(
        x: Arg,
        hermitian: Arg = False,
        atol: Arg = None,
        rtol: Arg = None,
        tol: Arg = None,
        rcond: Arg = None,
    ) -> Expr:
        if tol is not None:
            atol, rtol = tol, 0.0
        rtol = optional(rtol if rcond is None else rcond)
        flag = optional(hermitian, False)
        return function(x, atol=optional(atol), rtol=rtol, hermitian=flag)

    return build


pure.emit("linalg_pinv pinverse", _with_tolerances(ops.pinv))
pure.emit("linalg_matrix_rank", _with_tolerances(ops.matrix_rank))

_SOLUTION = Result(dtype.same, rank.at_least(1))  # or a factor that may be left empty
_MATRICES = Result(dtype.same, rank.at_least(2))
_NUMBERS = Result(dtype.same, rank.plus(-2))
_SIZES = Result(dtype.real, rank.plus(-2))
_SPECTRA = Result(dtype.real, rank.plus(-1))
_EIGENVALUES = Result(dtype.spectrum, rank.plus(-1))
_PIVOTS = Result(dtype.fixed("int32"), rank.plus(-1))
_INFO = Result(dtype.fixed("int32"), rank.plus(-2))
_NORM = Result(dtype.part(dtype.asked_or(dtype.same)), rank.unknown)

for _kernels, _result in {
    "linalg_matrix_exp matrix_exp linalg_matrix_power matrix_power": LIKE_INPUT,
    "linalg_matrix_sqrth linalg_pinv pinverse cholesky_inverse": LIKE_INPUT,
    "linalg_householder_product orgqr": LIKE_INPUT,
    "linalg_cholesky_ex linalg_inv_ex": LIKE_INPUT.then(_INFO),
    "linalg_solve": _SOLUTION,
    "linalg_solve_ex": _SOLUTION.then(_INFO),
    "_linalg_solve_ex": _SOLUTION.then(LIKE_INPUT, _PIVOTS, _INFO),
    "linalg_solve_triangular cholesky_solve lu_solve linalg_lu_solve ormqr": _MATRICES,
    "triangular_solve": _MATRICES.then(_MATRICES),
    "linalg_tensorinv linalg_tensorsolve": REARRANGED,
    "linalg_lstsq": _SOLUTION.then(
        Result(dtype.real, rank.unknown),
        Result(dtype.fixed("int64"), rank.unknown),
        Result(dtype.real, rank.at_least(1)),
    ),
    "linalg_det det logdet": _NUMBERS,
    "_linalg_det": _NUMBERS.then(LIKE_INPUT, _PIVOTS),
    "linalg_slogdet slogdet": _NUMBERS.then(_SIZES),
    "linalg_cond": _SIZES,
    "linalg_matrix_rank": Result(dtype.fixed("int64"), rank.unknown),
    "linalg_norm linalg_matrix_norm nuclear_norm": _NORM,
    "trace": Result(dtype.summed, rank.exactly(0)),
    "vander": Result(dtype.summed, rank.exactly(2)),
    "linalg_vander": Result(dtype.summed, rank.at_least(2)),
    "linalg_qr": _SOLUTION.then(LIKE_INPUT),
    "linalg_polar": LIKE_INPUT.then(LIKE_INPUT),
    "linalg_lu lu_unpack": _SOLUTION.then(_SOLUTION, _SOLUTION),
    "linalg_lu_factor linalg_lu_factor_ex _lu_with_info": LIKE_INPUT.then(
        _PIVOTS, _INFO
    ),
    "linalg_svd svd": LIKE_INPUT.then(_SPECTRA, LIKE_INPUT),
    "_linalg_svd": _SOLUTION.then(_SPECTRA, _SOLUTION),
    "linalg_svdvals linalg_eigvalsh": _SPECTRA,
    "linalg_eigh": _SPECTRA.then(LIKE_INPUT),
    "_linalg_eigh": _SPECTRA.then(_SOLUTION),
    "linalg_eig": _EIGENVALUES.then(Result(dtype.spectrum, rank.kept)),
    "linalg_eigvals": _EIGENVALUES,
}.items():
    declare(_kernels, result=_result)
