"""Matrix and tensor products."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from x2gen.emitters.aten.operands import is_among
from x2gen.emitters.emitter import needs_second_derivative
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
    rank_of,
)
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import declare, emit, pure
from x2gen.emitters.rules import demands, dtype, inputs, rank, sizes
from x2gen.emitters.rules.effects import Effects
from x2gen.emitters.rules.results import BROADCAST_FLOATS, Result
from x2gen.emitters.rules.sizing import (
    Sizes,
    Sizing,
)
from x2gen.ir.dtypes import COMPLEXES, REAL
from x2gen.ir.graph import Layer, Operand, producer

_DOT = Result(dtype.either_operand, rank.exactly(0))
_CONTRACTED = Result(dtype.of_floats, rank.unknown)


def _second_dtype(layer: Layer) -> str | None:
    """Empty batches may differ in dtype, and then the second decides."""
    return layer.args[1].facts.dtype or dtype.either_operand(layer)


_BATCHED = Result(_second_dtype, rank.multiplied)


def _is_float(*factors: Arg) -> bool:
    """PyTorch wants one dtype for all the factors, so any of them tells."""
    return any(is_among(factor, (*REAL, *COMPLEXES)) for factor in factors)


def _product(layer: Layer, a: Arg, b: Arg, may_be_batched: bool = False) -> Expr:
    """Empty batches may differ in dtype, and Paddle then takes the first."""
    found = {dtype_of(a), dtype_of(b)}
    is_batched = may_be_batched and not {rank_of(a), rank_of(b)} & {1, 2}
    is_mixed = len(found if is_batched else found - {None}) > 1
    is_plain = _is_float(a, b) and not (is_mixed or layer.meets_empty)
    return a @ b if is_plain else ops.matmul(a, b)


def _broadcast_product(layer: Layer, x: Arg, other: Arg) -> Expr:
    """Paddle's backward pass fails on two batches that differ in their number of axes."""
    ranks = {rank_of(x), rank_of(other)}
    is_plain = ranks & {1, 2} or (len(ranks) == 1 and None not in ranks)
    return _product(layer, x, other, True) if is_plain else ops.matmul(x, other)


def _added(
    layer: Layer, x: Arg, a: Arg, b: Arg, beta: Arg, alpha: Arg, summed: bool = False
) -> Expr:
    """`beta * x + alpha * (a @ b)`, the product `summed` over its batch or not."""
    if not (_is_float(x, a, b) and is_constant(beta)):
        product = ops.matmul(a, b)
        product = ops.reduce_sum(product, 0, dtype=a.dtype) if summed else product
        return ops.scaled_sum(
            x, product, beta=optional(beta, 1), alpha=optional(alpha, 1)
        )
    product = ops.matmul(a, b) if layer.meets_empty else a @ b
    product = ops.reduce_sum(product, 0) if summed else product
    product = product if equals(alpha, 1) else alpha * product
    return product if beta == 0 else (x if beta == 1 else beta * x) + product


pure.emit(
    "matmul linalg_matmul",
    _broadcast_product,
    result=_BATCHED,
    tags=Tag.DENSE_RESULT | Tag.AUTOCAST_INSIDE,
)
pure.emit(
    "mm",
    lambda layer, x, mat2: _product(layer, x, mat2),
    result=Result(dtype.either_operand, rank.multiplied),
    tags=Tag.DENSE_RESULT,
)
pure.emit(
    "bmm",
    lambda layer, x, mat2: _product(layer, x, mat2, True),
    result=_BATCHED,
    tags=Tag.DENSE_RESULT,
)
pure.emit(
    "mv",
    lambda layer, x, vec: _product(layer, x, vec),
    result=Result(dtype.either_operand, rank.exactly(1)),
)
pure.emit("dot", lambda layer, x, tensor: _product(layer, x, tensor), result=_DOT)
pure.emit(
    "_int_mm",
    lambda x, mat2: ops.matmul(cast(x, "int32"), cast(mat2, "int32")),
    result=Result(dtype.fixed("int32"), rank.exactly(2)),
)
pure.emit(
    "addmm",
    lambda layer, x, mat1, mat2, beta, alpha: _added(layer, x, mat1, mat2, beta, alpha),
    result=Result(dtype.either_operand, rank.exactly(2)),
    tags=Tag.DENSE_RESULT,
)
pure.emit(
    "addmv",
    lambda layer, x, mat, vec, beta, alpha: _added(layer, x, mat, vec, beta, alpha),
    result=Result(dtype.either_operand, rank.exactly(1)),
)


@pure.emit("baddbmm", result=Result(dtype.either_operand, rank.exactly(3)))
def _baddbmm(
    layer: Layer, x: Arg, batch1: Arg, batch2: Arg, beta: Arg, alpha: Arg
) -> Expr:
    return _added(layer, x, batch1, batch2, beta, alpha)


@pure.emit("addbmm", result=Result(dtype.either_operand, rank.exactly(2)))
def _addbmm(
    layer: Layer, x: Arg, batch1: Arg, batch2: Arg, beta: Arg, alpha: Arg
) -> Expr:
    return _added(layer, x, batch1, batch2, beta, alpha, summed=True)


@pure.emit("_addmm_activation", result=Result(dtype.either_operand, rank.exactly(2)))
def _activated(
    layer: Layer, x: Arg, mat1: Arg, mat2: Arg, beta: Arg, alpha: Arg, use_gelu: Arg
) -> Expr:
    return (F.gelu if use_gelu else ops.relu)(_added(layer, x, mat1, mat2, beta, alpha))


@pure.emit("addr", result=Result(dtype.of_floats, rank.exactly(2)))
def _addr(x: Arg, vec1: Arg, vec2: Arg, beta: Arg, alpha: Arg) -> Expr:
    factors = {"beta": optional(beta, 1), "alpha": optional(alpha, 1)}
    return ops.scaled_sum(x, _outer(vec1, vec2), **factors)


@pure.emit("outer ger", result=Result(dtype.of_floats, rank.exactly(2)))
def _outer(x: Arg, vec2: Arg) -> Expr:
    is_stock = dtype_of([x, vec2]) in REAL
    return paddle.outer(x, vec2) if is_stock else ops.outer(x, vec2)


def _lone_operand(layer: Layer) -> list[Operand]:
    tensors = layer.named["tensors"]
    built = producer(tensors, "prim::ListConstruct")
    return [] if built and len(built.args) > 1 else [tensors]


@emit(
    "einsum.",
    ignores="path",
    effects=Effects(may_return=_lone_operand),
    result=Result(dtype.of_floats, rank.contracted),
    tags=Tag.PERMUTES | Tag.AUTOCAST_INSIDE,
)
def _einsum(layer: Layer, equation: Arg, tensors: Arg) -> Any:
    """Paddle's own agrees where every axis has a letter and the result is spelled out."""
    if (
        is_constant(equation)
        and isinstance(tensors, list)
        and dtype_of(tensors) in REAL
        and not needs_second_derivative(layer)
    ):
        equation = equation.replace(" ", "")
        is_plain = re.fullmatch(r"\w+(,\w+)+->\w*", equation)
        if is_plain and not re.search(r"(\w)\w*\1", equation):
            return paddle.einsum(equation, *tensors)
    return ops.einsum(equation, tensors)


pure.emit("vdot", lambda x, other: ops.vecdot(x, other), result=_DOT)
pure.emit(
    "chain_matmul linalg_multi_dot",
    lambda x: ops.matmul_chain(x),
    result=_CONTRACTED,
    tags=Tag.AUTOCAST_INSIDE,
)
pure.helper("linalg_vecdot", "vecdot", result=_CONTRACTED)
pure.helper("cross linalg_cross", "cross", result=BROADCAST_FLOATS)
pure.helper("inner", result=_CONTRACTED, tags=Tag.AUTOCAST_INSIDE)
pure.helper("kron", result=BROADCAST_FLOATS)
pure.helper("tensordot", result=_CONTRACTED, tags=Tag.AUTOCAST_INSIDE)
pure.helper("_grouped_mm", result=Result(dtype.either_operand, rank.at_least(2)))
pure.emit(
    "transformers::grouped_mm_fallback",
    lambda x, weight, offs: ops.grouped_mm(x, weight, offs),
    result=Result(dtype.same, rank.exactly(2)),
)
pure.helper("_trilinear", ignores="unroll_dim", result=_CONTRACTED)


def _either_side(asked: inputs.Asked, sizes: list[int]) -> Iterator[inputs.Sizes]:
    return inputs.rows(*sizes[-2:])


declare("matmul mm", takes=inputs.weighted(_either_side))
declare("addmm", takes=inputs.weighted(_either_side, weight=-1))
declare("matmul mm mv tensordot", demands=demands.like_factor())
declare("addmm", demands=demands.like_factor(1))
declare("matmul linalg_matmul mm bmm mv dot", factors=lambda layer: layer.args[:2])
declare(
    "addmm addmv baddbmm addbmm _addmm_activation",
    factors=lambda layer: layer.args[1:3],
)
declare("bmm baddbmm", takes=inputs.MIXES)
declare("matmul mm bmm", outcome="product")


def _added_sizes(call: Sizing) -> Sizes:
    for factor in ("beta", "alpha"):
        call.operand(call.take(factor))
    return call.broadcast(sizes.multiplied(call, 1), call.dims())


declare("matmul mm bmm", sizes=sizes.multiplied)
declare("addmm baddbmm", sizes=_added_sizes)
declare("einsum", sizes=sizes.contracted)
