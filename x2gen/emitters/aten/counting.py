"""Distinct values and histograms. PyTorch's CPU kernels sort, whatever `sorted` says."""

from __future__ import annotations

from x2gen.emitters.expression import Arg, Expr, ops, optional
from x2gen.emitters.registry import pure
from x2gen.emitters.rules import dtype, rank
from x2gen.emitters.rules.results import REARRANGED, Result
from x2gen.ir.graph import Layer

_COUNTS = Result(dtype.fixed("int64"), rank.unknown)
_BINS = Result(dtype.same, rank.exactly(1))
_distinct = pure.of(result=REARRANGED.then(_COUNTS, _COUNTS))

_distinct.helper("_unique2 unique_dim", "unique", ignores="sorted")
_distinct.emit(
    "_unique",
    lambda x, return_inverse: ops.unique(x, return_inverse)[:2],
    ignores="sorted",
)


@_distinct.emit("unique_consecutive unique_dim_consecutive")
def _consecutive(x: Arg, return_inverse: Arg, return_counts: Arg, dim: Arg) -> Expr:
    return ops.unique(
        x,
        return_inverse=optional(return_inverse, False),
        return_counts=optional(return_counts, False),
        dim=optional(dim),
        consecutive=True,
    )


def _tally_dtype(layer: Layer) -> str | None:
    """With weights it depends on whether there is anything to count."""
    return "int64" if layer.named["weights"].type.kind == "none" else None


pure.helper("bincount", result=Result(_tally_dtype, rank.exactly(1)))
pure.helper("histc", result=_BINS)
pure.helper("histogram", result=_BINS.then(_BINS))
pure.helper("histogramdd", result=REARRANGED.then(_BINS))
