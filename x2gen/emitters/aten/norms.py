"""Norms and distances."""

from __future__ import annotations

from x2gen.emitters.aten.reduction import axes
from x2gen.emitters.expression import Arg, Expr, ops, optional
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import demands, dtype, rank, sizes
from x2gen.emitters.rules.results import LIKE_INPUT, Result
from x2gen.ir.graph import Layer, const, producer
from x2gen.ir.schema import made_schema

_LENGTH = Result(dtype.part(dtype.asked_or(dtype.same)), rank.reduced)
_LENGTHS = ("aten::norm", "aten::linalg_vector_norm")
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


_NORMALIZE = made_schema("x2gen::normalize", "self", "p", "dim", "eps")


@pure.emit("x2gen::normalize", result=LIKE_INPUT, outcome="normalized")
def _normalize(x: Arg, p: Arg, dim: Arg, eps: Arg) -> Expr:
    return ops.normalize(x, p=optional(p, 2), dim=axes(dim), eps=optional(eps, 1e-12))


def normalising(quotient: Layer) -> tuple[list[Layer], Layer] | None:
    """The layers that `F.normalize` left, if this is their last, and one for them all."""
    if quotient.kernel != "aten::div" or len(quotient.args) != 2:
        return None
    x, divisor = quotient.args
    spread = producer(divisor, "aten::expand_as")
    floor = producer(spread.args[0] if spread else divisor, "aten::clamp_min")
    norm = floor and producer(floor.args[0], *_LENGTHS)
    if not (floor and norm and norm.args[0] == x) or (spread and spread.args[1] != x):
        return None
    steps = [norm, floor, *filter(None, [spread]), quotient]
    is_chain = all(step.output.uses == [user] for step, user in zip(steps, steps[1:]))
    is_plain = norm.args[3:] in ([const(True)], [const(True), const(None)])
    kinds = {number.type.kind for number in (*norm.args[1:2], floor.args[1])}
    if not (is_chain and is_plain and kinds <= {"int", "float"}):
        return None
    args = [*norm.args[:3], floor.args[1]]
    return steps, Layer(_NORMALIZE, args, [], source=quotient.source)
