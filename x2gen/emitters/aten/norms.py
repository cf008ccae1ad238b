"""Norms and distances."""

from __future__ import annotations

from x2gen.emitters.aten.reduction import axes
from x2gen.emitters.expression import Arg, Expr, ops, optional
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import demands, dtype, rank, sizes
from x2gen.emitters.rules.results import LIKE_INPUT, Result

_LENGTH = Result(dtype.part(dtype.asked_or(dtype.same)), rank.reduced)
_length = pure.of(result=_LENGTH, role="norm")


def _vector_norm(x: Arg, ord: Arg, dim: Arg, keepdim: Arg, dtype: Arg = None) -> Expr:
    return ops.vector_norm(
        x,
        ord=optional(ord, 2),
        dim=axes(dim),
        keepdim=optional(keepdim, False),
        dtype=optional(dtype),
    )


@_length.emit("norm")
def _norm(
    x: Arg, p: Arg, dim: Arg = None, keepdim: Arg = False, dtype: Arg = None
) -> Expr:
    return _vector_norm(x, 2 if p is None else p, dim, keepdim, dtype)


_length.emit("linalg_vector_norm", _vector_norm)
pure.emit(
    "frobenius_norm",
    lambda x, dim, keepdim: _vector_norm(x, 2, dim, keepdim),
    result=_LENGTH,
)
pure.helper("norm_except_dim", result=Result(dtype.real, rank.unknown))
pure.helper("renorm", result=LIKE_INPUT)
pure.helper(
    "pairwise_distance cosine_similarity", result=Result(dtype.of_floats, rank.unknown)
)
pure.helper(
    "dist", "distance", result=Result(dtype.part(dtype.promoted()), rank.exactly(0))
)
pure.helper(
    "cdist _cdist_forward", "cdist", result=Result(dtype.of_floats, rank.at_least(2))
)
pure.helper(
    "_euclidean_dist",
    "euclidean_distances",
    result=Result(dtype.same, rank.at_least(2)),
)
pure.helper("pdist _pdist_forward", "pdist", result=Result(dtype.same, rank.exactly(1)))
declare("norm linalg_vector_norm", sizes=sizes.reduced, demands=demands.fractions)
