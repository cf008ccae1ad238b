"""Sorting, selecting and searching."""

from __future__ import annotations

from typing import Any

from x2gen.emitters.expression import Arg, Expr, dtype_of, ops, optional
from x2gen.emitters.record import OnQuantised
from x2gen.emitters.registry import pure
from x2gen.emitters.rules import dtype, rank
from x2gen.emitters.rules.results import LIKE_INPUT, Result
from x2gen.ir.dtypes import WIDE
from x2gen.ir.graph import Layer
from x2gen.ir.types import Facts


@pure.emit("sort", result=LIKE_INPUT.with_indices(), quantised=OnQuantised.MOVES)
def _sort(x: Arg, dim: Arg, descending: Arg, stable: Arg = False) -> Any:
    flags = {
        "descending": optional(descending, False),
        "stable": optional(False if stable is None else stable, False),
    }
    if dtype_of(x) in WIDE:
        axis = optional(dim, -1)
        return x.sort(axis=axis, **flags), x.argsort(axis=axis, **flags)
    return ops.sort_along(x, dim=optional(dim, -1), **flags)


@pure.emit("argsort", result=Result(dtype.fixed("int64"), rank.kept))
def _argsort(x: Arg, dim: Arg, descending: Arg, stable: Arg = False) -> Expr:
    return _sort(x, dim, descending, stable)[1]


@pure.emit("topk", result=LIKE_INPUT.with_indices(), quantised=OnQuantised.MOVES)
def _topk(x: Arg, k: Arg, dim: Arg, largest: Arg, sorted: Arg) -> Any:
    if dtype_of(x) not in WIDE or k == 0:
        return NotImplemented
    flags = {"largest": optional(largest, True), "sorted": optional(sorted, True)}
    return x.topk(k, axis=optional(dim, -1), **flags)


@pure.emit("kthvalue", result=Result(dtype.same, rank.reduced).with_indices())
def _kthvalue(x: Arg, k: Arg, dim: Arg, keepdim: Arg) -> tuple[Expr, Expr]:
    flags = {"dim": optional(dim, -1), "keepdim": optional(keepdim, False)}
    return ops.kthvalue(x, k, **flags), ops.kthvalue_indices(x, k, **flags)


def _like_queries(place: int) -> rank.Rule:
    """The rank of the values that are looked up, which may be one number."""

    def of_rank(layer: Layer) -> Facts:
        queries = layer.args[place]
        return queries.facts if queries.type.kind == "tensor" else Facts(rank=0)

    return of_rank


def _place_dtype(layer: Layer) -> str | None:
    is_narrow = layer.attrs.get("out_int32")
    return None if is_narrow is None else "int32" if is_narrow else "int64"


@pure.emit(
    "isin",
    ignores="assume_unique",
    result=Result(dtype.fixed("bool"), _like_queries(0)),
)
def _isin(args: list[Arg]) -> Expr:
    return ops.isin(args[0], args[1], invert=optional(args[3], False))


@pure.emit("searchsorted", result=Result(_place_dtype, _like_queries(1)))
def _searchsorted(
    sorted_sequence: Arg, self: Arg, out_int32: Arg, right: Arg, side: Arg, sorter: Arg
) -> Expr:
    flags = {"out_int32": optional(out_int32, False), "right": optional(right, False)}
    return ops.searchsorted(
        sorted_sequence, self, **flags, side=optional(side), sorter=optional(sorter)
    )


pure.emit("msort", lambda x: _sort(x, 0, False)[0], result=LIKE_INPUT)
pure.helper("topk")
pure.helper("bucketize", result=Result(_place_dtype, _like_queries(0)))
