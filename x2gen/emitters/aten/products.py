"""Matrix and tensor products."""

from __future__ import annotations

import re
from typing import Any

from x2gen.emitters.expression import (
    Arg,
    Expr,
    F,
    cast,
    dtype_of,
    equals,
    is_constant,
    ops,
    optional,
    paddle,
)
from x2gen.emitters.registry import emit, helper
from x2gen.ir.dtypes import COMPLEXES, REAL


def _is_float(*factors: Arg) -> bool:
    """PyTorch wants one dtype for all the factors, so any of them tells."""
    return any(dtype_of(factor) in (*REAL, *COMPLEXES) for factor in factors)


def _product(a: Arg, b: Arg) -> Expr:
    return a @ b if _is_float(a, b) else ops.matmul(a, b)


def _added(x: Arg, a: Arg, b: Arg, beta: Arg, alpha: Arg, summed: bool = False) -> Expr:
    """`beta * x + alpha * (a @ b)`, the product `summed` over its batch or not."""
    if not (_is_float(x, a, b) and is_constant(beta)):
        product = ops.matmul(a, b)
        product = ops.reduce_sum(product, 0, dtype=a.dtype) if summed else product
        return ops.scaled_sum(
            x, product, beta=optional(beta, 1), alpha=optional(alpha, 1)
        )
    product = (a @ b).sum(axis=0) if summed else a @ b
    product = product if equals(alpha, 1) else alpha * product
    return product if beta == 0 else (x if beta == 1 else beta * x) + product


emit("matmul linalg_matmul", lambda x, other: _product(x, other))
emit("mm bmm", lambda x, mat2: _product(x, mat2))
emit("mv", lambda x, vec: _product(x, vec))
emit("dot", lambda x, tensor: _product(x, tensor))
emit("_int_mm", lambda x, mat2: ops.matmul(cast(x, "int32"), cast(mat2, "int32")))
emit("addmm", lambda x, mat1, mat2, beta, alpha: _added(x, mat1, mat2, beta, alpha))
emit("addmv", lambda x, mat, vec, beta, alpha: _added(x, mat, vec, beta, alpha))


@emit("baddbmm")
def _baddbmm(x: Arg, batch1: Arg, batch2: Arg, beta: Arg, alpha: Arg) -> Expr:
    return _added(x, batch1, batch2, beta, alpha)


@emit("addbmm")
def _addbmm(x: Arg, batch1: Arg, batch2: Arg, beta: Arg, alpha: Arg) -> Expr:
    return _added(x, batch1, batch2, beta, alpha, summed=True)


@emit("_addmm_activation")
def _activated(
    x: Arg, mat1: Arg, mat2: Arg, beta: Arg, alpha: Arg, use_gelu: Arg
) -> Expr:
    return (F.gelu if use_gelu else F.relu)(_added(x, mat1, mat2, beta, alpha))


@emit("addr")
def _addr(x: Arg, vec1: Arg, vec2: Arg, beta: Arg, alpha: Arg) -> Expr:
    factors = {"beta": optional(beta, 1), "alpha": optional(alpha, 1)}
    return ops.scaled_sum(x, _outer(vec1, vec2), **factors)


@emit("outer ger")
def _outer(x: Arg, vec2: Arg) -> Expr:
    is_stock = dtype_of([x, vec2]) in REAL
    return paddle.outer(x, vec2) if is_stock else ops.outer(x, vec2)


@emit("einsum.", ignores="path")
def _einsum(equation: Arg, tensors: Arg) -> Any:
    """Paddle's own agrees where every axis has a letter and the result is spelled out."""
    if (
        is_constant(equation)
        and isinstance(tensors, list)
        and dtype_of(tensors) in REAL
    ):
        equation = equation.replace(" ", "")
        is_plain = re.fullmatch(r"\w+(,\w+)+->\w*", equation)
        if is_plain and not re.search(r"(\w)\w*\1", equation):
            return paddle.einsum(equation, *tensors)
    return ops.einsum(equation, tensors)


emit("vdot", lambda x, other: ops.vecdot(x, other))
emit("chain_matmul linalg_multi_dot", lambda x: ops.matmul_chain(x))
helper("linalg_vecdot", "vecdot")
helper("cross linalg_cross", "cross")
helper("inner kron tensordot _grouped_mm")
helper("_trilinear", ignores="unroll_dim")
