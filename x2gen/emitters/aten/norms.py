"""Norms and distances."""

from __future__ import annotations

from x2gen.emitters.aten.reduction import axes
from x2gen.emitters.expression import Arg, Expr, ops, optional
from x2gen.emitters.registry import emit, helper


def _vector_norm(x: Arg, ord: Arg, dim: Arg, keepdim: Arg, dtype: Arg = None) -> Expr:
    return ops.vector_norm(
        x,
        ord=optional(ord, 2),
        dim=axes(dim),
        keepdim=optional(keepdim, False),
        dtype=optional(dtype),
    )


@emit("norm")
def _norm(
    x: Arg, p: Arg, dim: Arg = None, keepdim: Arg = False, dtype: Arg = None
) -> Expr:
    return _vector_norm(x, 2 if p is None else p, dim, keepdim, dtype)


emit("linalg_vector_norm", _vector_norm)
emit("frobenius_norm", lambda x, dim, keepdim: _vector_norm(x, 2, dim, keepdim))
helper("norm_except_dim renorm pairwise_distance cosine_similarity")
helper("dist", "distance")
helper("cdist _cdist_forward", "cdist")
helper("_euclidean_dist", "euclidean_distances")
helper("pdist _pdist_forward", "pdist")
