"""Operators that join tensors, or cut one into pieces."""

from __future__ import annotations

from x2gen.emitters.expression import (
    Arg,
    Expr,
    dtype_of,
    equals,
    is_tensor,
    kind_of,
    ops,
    optional,
    paddle,
    rank_of,
)
from x2gen.emitters.registry import emit, helper
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer


def _items(tensors: Arg) -> list[Expr]:
    return tensors if isinstance(tensors, list) else [tensors]


def _are_vectors(tensors: Arg) -> bool:
    return all(rank_of(item) == 1 for item in _items(tensors))


@emit("cat concat concatenate")
def _concat(tensors: Arg, dim: Arg) -> Expr:
    has_no_vector = all(item.facts.min_rank > 1 for item in _items(tensors))
    is_plain = dtype_of(tensors) and (has_no_vector or _are_vectors(tensors))
    return (paddle if is_plain else ops).concat(tensors, axis=optional(dim, 0))


@emit("stack")
def _stack(tensors: Arg, dim: Arg) -> Expr:
    return (paddle if dtype_of(tensors) else ops).stack(tensors, axis=optional(dim, 0))


emit("vstack row_stack", lambda tensors: ops.concat(ops.each_at_least(tensors, 2)))
emit("dstack", lambda tensors: ops.concat(ops.each_at_least(tensors, 3), axis=2))
helper("hstack column_stack block_diag _chunk_cat")
helper("cartesian_prod", aliases=True)


@emit("meshgrid")
def _meshgrid(tensors: Arg, indexing: Arg = "ij") -> Expr:
    is_plain = dtype_of(tensors) in dtypes.WIDE and _are_vectors(tensors)
    if is_plain and equals(indexing, "ij") and len(_items(tensors)) > 1:
        return paddle.meshgrid(*tensors)
    return ops.meshgrid(tensors, indexing=optional(indexing, "ij"))


emit("unbind", lambda x, dim: x.unbind(optional(dim, 0)), aliases=True)


@emit("chunk unsafe_chunk", aliases=True)
def _chunk(x: Arg, chunks: Arg, dim: Arg) -> Expr:
    return ops.chunk(x, chunks, axis=optional(dim, 0))


@emit("split unsafe_split split_with_sizes unsafe_split_with_sizes", aliases=True)
def _split(layer: Layer, args: list[Arg]) -> Expr:
    x, sizes, dim = args
    if kind_of(sizes) != "list":
        return ops.split_by_size(x, sizes, axis=optional(dim, 0))
    if layer.must_alias:
        return ops.split_views(x, sizes, axis=optional(dim, 0))
    return x.split(sizes, axis=optional(dim, 0))


@emit("tensor_split", aliases=True)
def _tensor_split(args: list[Arg]) -> Expr:
    x, cuts, dim = args
    cuts = cuts.tolist() if is_tensor(cuts) else cuts
    return ops.tensor_split(x, cuts, axis=optional(dim, 0))


emit("hsplit", lambda args: ops.hsplit(*args), aliases=True)
emit("vsplit", lambda args: ops.tensor_split(*args), aliases=True)
emit("dsplit", lambda args: ops.tensor_split(*args, axis=2), aliases=True)
