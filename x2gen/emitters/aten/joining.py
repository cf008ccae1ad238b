"""Operators that join tensors, or cut one into pieces."""

from __future__ import annotations

from x2gen.emitters.aten.operands import have_one_dtype
from x2gen.emitters.expression import (
    Arg,
    Expr,
    cast,
    dtype_of,
    equals,
    is_tensor,
    kind_of,
    ops,
    optional,
    paddle,
    rank_of,
)
from x2gen.emitters.record import OnQuantised, Tag, Undo
from x2gen.emitters.registry import declare, emit, helper, pure
from x2gen.emitters.rules import demands, dtype, rank, regrouping
from x2gen.emitters.rules.effects import MAY_RETURN_INPUT
from x2gen.emitters.rules.results import LIKE_INPUT, Result
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer, Operand, fixed_items
from x2gen.ir.types import Facts

_joins = pure.of(tags=Tag.MOVES, quantised=OnQuantised.JOINS)


def _items(tensors: Arg) -> list[Expr]:
    return tensors if isinstance(tensors, list) else [tensors]


def _are_alike(tensors: Arg) -> bool:
    return bool(_items(tensors)) and have_one_dtype(*_items(tensors))


def _made_alike(layer: Layer, tensors: Arg) -> Arg:
    """In one dtype, if a cast or two will do; else None."""
    if _are_alike(tensors):
        return tensors
    dtype = layer.output.facts.dtype
    if dtype not in dtypes.REAL or not isinstance(tensors, list):
        return None
    casts = sum(dtype_of(item) != dtype for item in tensors)
    return [cast(item, dtype) for item in tensors] if 0 < casts <= 2 else None


def _are_vectors(tensors: Arg) -> bool:
    return all(rank_of(item) == 1 for item in _items(tensors))


@_joins.emit(
    "cat concat concatenate",
    result=Result(dtype.joined, rank.concatenated),
    outcome="joined",
)
def _concat(layer: Layer, tensors: Arg, dim: Arg) -> Expr:
    has_no_vector = all(item.facts.min_rank > 1 for item in _items(tensors))
    is_plain = has_no_vector or _are_vectors(tensors)
    alike = _made_alike(layer, tensors) if is_plain else None
    if alike is None or dtype_of(tensors) == "bfloat16":
        return ops.concat(tensors, axis=optional(dim, 0))
    return paddle.concat(alike, axis=optional(dim, 0))


@_joins.emit("stack", result=Result(dtype.joined, rank.stacked), outcome="stacked")
def _stack(layer: Layer, tensors: Arg, dim: Arg) -> Expr:
    if (alike := _made_alike(layer, tensors)) is None:
        return ops.stack(tensors, axis=optional(dim, 0))
    return paddle.stack(alike, axis=optional(dim, 0))


def _joined(of_rank: rank.Rule) -> Result:
    return Result(dtype.joined, of_rank)


def _of_blocks(layer: Layer) -> str | None:
    """No blocks at all give float32."""
    return dtype.joined(layer) if fixed_items(layer.args[0]) else None


def _axis_for_each(layer: Layer) -> Facts:
    items = fixed_items(layer.args[0])
    return Facts(rank=len(items)) if items else Facts(min_rank=1)


pure.emit(
    "vstack row_stack",
    lambda tensors: ops.concat(ops.each_at_least(tensors, 2)),
    result=_joined(rank.raised_to(2)),
)
pure.emit(
    "dstack",
    lambda tensors: ops.concat(ops.each_at_least(tensors, 3), axis=2),
    result=_joined(rank.raised_to(3)),
)
pure.helper("hstack", result=_joined(rank.raised_to(1)))
pure.helper("column_stack", result=_joined(rank.raised_to(2)))
pure.helper("_chunk_cat", result=_joined(rank.at_least(2)))
pure.helper("block_diag", result=Result(_of_blocks, rank.exactly(2)))
helper(
    "cartesian_prod",
    aliases=True,
    effects=MAY_RETURN_INPUT,
    result=_joined(rank.at_least(1)),
)


@emit(
    "meshgrid",
    effects=MAY_RETURN_INPUT,
    tags=Tag.FRAGILE_VIEW,
    result=_joined(_axis_for_each),
)
def _meshgrid(tensors: Arg, indexing: Arg = "ij") -> Expr:
    is_plain = dtype_of(tensors) in dtypes.WIDE and _are_vectors(tensors)
    if is_plain and equals(indexing, "ij") and len(_items(tensors)) > 1:
        return paddle.meshgrid(*tensors)
    return ops.meshgrid(tensors, indexing=optional(indexing, "ij"))


pure.emit(
    "unbind",
    lambda x, dim: x.unbind(optional(dim, 0)),
    aliases=True,
    result=Result(dtype.same, rank.plus(-1)),
    quantised=OnQuantised.MOVES,
)


@pure.emit("chunk", aliases=True, result=LIKE_INPUT, quantised=OnQuantised.MOVES)
@emit("unsafe_chunk", aliases=True, effects=MAY_RETURN_INPUT, result=LIKE_INPUT)
def _chunk(x: Arg, chunks: Arg, dim: Arg) -> Expr:
    return ops.chunk(x, chunks, axis=optional(dim, 0))


@pure.emit(
    "split split_with_sizes",
    aliases=True,
    result=LIKE_INPUT,
    quantised=OnQuantised.MOVES,
)
@emit(
    "unsafe_split unsafe_split_with_sizes",
    aliases=True,
    effects=MAY_RETURN_INPUT,
    result=LIKE_INPUT,
)
def _split(layer: Layer, args: list[Arg]) -> Expr:
    x, sizes, dim = args
    if kind_of(sizes) != "list":
        return ops.split_by_size(x, sizes, axis=optional(dim, 0))
    if layer.must_alias:
        return ops.split_views(x, sizes, axis=optional(dim, 0))
    return x.split(sizes, axis=optional(dim, 0))


@pure.emit("tensor_split", aliases=True, result=LIKE_INPUT)
def _tensor_split(args: list[Arg]) -> Expr:
    x, cuts, dim = args
    cuts = cuts.tolist() if is_tensor(cuts) else cuts
    return ops.tensor_split(x, cuts, axis=optional(dim, 0))


pure.emit("hsplit", lambda args: ops.hsplit(*args), aliases=True, result=LIKE_INPUT)
pure.emit(
    "vsplit", lambda args: ops.tensor_split(*args), aliases=True, result=LIKE_INPUT
)
pure.emit(
    "dsplit",
    lambda args: ops.tensor_split(*args, axis=2),
    aliases=True,
    result=LIKE_INPUT,
)

declare(
    "chunk split split_with_sizes unbind",
    undo=Undo.POSITIONS,
    demands=demands.has_axes("dim"),
)
declare(
    "unsafe_chunk unsafe_split unsafe_split_with_sizes",
    undo=Undo.POSITIONS,
    tags=Tag.DETACHES,
)


def _sole_item(layer: Layer) -> Operand | None:
    items = fixed_items(layer.args[0]) or []
    return items[0] if len(items) == 1 and items[0].facts.min_rank else None


declare("cat concat concatenate", sizes=regrouping.concatenated, copies=_sole_item)
declare("stack", sizes=regrouping.stacked)
declare("unbind", sizes=regrouping.unbound)
declare("chunk", sizes=regrouping.chunked)
declare("split split_with_sizes", sizes=regrouping.split)
