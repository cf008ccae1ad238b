"""Reading by index tensors and masks."""

from __future__ import annotations

from x2gen.emitters.expression import (
    Arg,
    Expr,
    dtype_of,
    has_axes,
    is_tensor,
    ops,
    optional,
)
from x2gen.emitters.record import OnQuantised, Tag
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import dtype, rank
from x2gen.emitters.rules.results import LIKE_INPUT, REARRANGED, Result
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer, fixed_items
from x2gen.ir.types import UNKNOWN, Facts

_POSITIONS = ("int32", "int64")
_LIKE_INDEX = Result(dtype.same, rank.like("index"))
_PLACES = Result(dtype.fixed("int64"), rank.exactly(2))


def _indexed(layer: Layer) -> Facts:
    """The indices broadcast, and their axes replace those that they index."""
    facts, items = layer.args[0].facts, fixed_items(layer.args[1]) or []
    given = [item.facts for item in items if item.type.kind != "none"]
    ranks = [f.rank for f in given if f.dtype and f.rank]
    if (
        not given
        or len(ranks) < len(given)
        or {i.type.kind for i in items} - {"tensor", "none"}
    ):
        return UNKNOWN
    are_positions = [f.dtype in _POSITIONS for f in given]
    gained = max(n if kind else 1 for n, kind in zip(ranks, are_positions))
    lost = sum(1 if kind else n for n, kind in zip(ranks, are_positions))
    kept = max(facts.min_rank - lost, 0)
    return Facts(None, None if facts.rank is None else kept + gained, kept + gained)


@pure.emit("index _unsafe_index", result=Result(dtype.same, _indexed))
def _index(x: Arg, indices: Arg) -> Expr:
    """Paddle's subscript is right for one mask on the first axis, and little else."""
    if isinstance(indices, list) and indices and is_tensor(last := indices[-1]):
        axis, kind = len(indices) - 1, dtype_of(last)
        if not axis and kind == "bool" and has_axes(last):
            if dtype_of(x) in (*dtypes.WIDE, "bool"):
                return x.clone()[last]  # Paddle 3.2 ignores a view's strides here
        if kind in _POSITIONS and all(index is None for index in indices[:-1]):
            return ops.pick(x, last, axis=optional(axis, 0))
    return ops.index(x, indices)


pure.helper("index_select", result=LIKE_INPUT, quantised=OnQuantised.MOVES)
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


declare(
    """index _unsafe_index masked_select nonzero nonzero_numpy argwhere repeat_interleave
    _unique _unique2 unique_dim unique_consecutive unique_dim_consecutive bincount
    torchvision::nms""",
    tags=Tag.SELECTS,
)
