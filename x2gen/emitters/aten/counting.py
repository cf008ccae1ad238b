"""Distinct values and histograms. PyTorch's CPU kernels sort, whatever `sorted` says."""

from __future__ import annotations

from x2gen.emitters.expression import Arg, Expr, ops, optional
from x2gen.emitters.registry import pure

pure.helper("_unique2 unique_dim", "unique", ignores="sorted")
pure.emit(
    "_unique",
    lambda x, return_inverse: ops.unique(x, return_inverse)[:2],
    ignores="sorted",
)


@pure.emit("unique_consecutive unique_dim_consecutive")
def _consecutive(x: Arg, return_inverse: Arg, return_counts: Arg, dim: Arg) -> Expr:
    return ops.unique(
        x,
        return_inverse=optional(return_inverse, False),
        return_counts=optional(return_counts, False),
        dim=optional(dim),
        consecutive=True,
    )


pure.helper("bincount histc histogram histogramdd")
