"""Reading by index tensors and masks."""

from __future__ import annotations

from typing import Any

from x2gen.emitters.expression import (
    Arg,
    Expr,
    dtype_of,
    has_axes,
    is_tensor,
    ops,
    optional,
    rank_of,
)
from x2gen.emitters.record import Quantised
from x2gen.emitters.registry import pure
from x2gen.emitters.rules import dtype, rank
from x2gen.emitters.rules.results import LIKE_INPUT, REARRANGED, Result
from x2gen.ir import dtypes

_POSITIONS = ("int32", "int64")
_LIKE_INDEX = Result(dtype.same, rank.like("index"))
_PLACES = Result(dtype.fixed("int64"), rank.exactly(2))


@pure.emit("index _unsafe_index", result=REARRANGED)
def _index(x: Arg, indices: Arg) -> Expr:
    """Paddle's subscript is right for one tensor on the first axis, and little else."""
    if isinstance(indices, list) and indices and is_tensor(last := indices[-1]):
        axis, dtype = len(indices) - 1, dtype_of(last)
        is_plain = dtype in (*_POSITIONS, "bool") and dtype_of(x) not in dtypes.HALVES
        if dtype in _POSITIONS and all(index is None for index in indices[:-1]):
            if rank_of(last) == 1:
                return _index_select(x, axis, last)
        if not axis and is_plain and has_axes(last):
            return x.clone()[last]  # Paddle 3.2 ignores a view's strides here
    return ops.index(x, indices)


@pure.emit("index_select", result=LIKE_INPUT, quantised=Quantised.MOVES)
def _index_select(x: Arg, dim: Arg, index: Arg) -> Expr:
    if dtype_of(x) in (*dtypes.WIDE, "bool") and has_axes(x) and has_axes(index):
        return x.index_select(index, axis=optional(dim, 0))
    return ops.index_select(x, dim, index)


@pure.emit("gather", result=_LIKE_INDEX)
def _gather(x: Arg, dim: Arg, index: Arg) -> Any:
    fits = len({rank_of(x), rank_of(index)} - {None}) < 2  # an empty index need not
    if dtype_of(x) in dtypes.WIDE and has_axes(x) and has_axes(index) and fits:
        return x.take_along_axis(index, dim, broadcast=False)
    return NotImplemented


pure.emit(
    "masked_select",
    lambda x, mask: x.masked_select(mask),
    result=Result(dtype.same, rank.at_least(1)),
)
pure.helper("gather take", result=_LIKE_INDEX)
pure.helper("take_along_dim _unsafe_masked_index", result=REARRANGED)
pure.helper("nonzero_static", result=_PLACES)
pure.helper(
    "nonzero_numpy",
    "nonzero_columns",
    result=Result(dtype.fixed("int64"), rank.exactly(1)),
)


@pure.emit("nonzero argwhere", result=_PLACES)
def _nonzero(x: Arg) -> Expr:
    if dtype_of(x) in (*dtypes.WIDE, "bool") and has_axes(x):
        return x.nonzero()
    return ops.nonzero(x)
