"""Losses."""

from __future__ import annotations

from typing import Any

from x2gen.emitters.emitter import HelperEmitter
from x2gen.emitters.expression import Arg, is_constant, kind_of, ops
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import dtype, rank
from x2gen.emitters.rules.results import Result
from x2gen.emitters.rules.sizing import Dims, Sizes, Sizing
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer
from x2gen.ir.schema import REDUCTION_NUMBER, REDUCTIONS
from x2gen.ir.types import UNKNOWN, Facts


class _LossEmitter(HelperEmitter):
    """Passes the reduction by its name, where TorchScript has a number."""

    def __call__(self, arguments: dict[str, Arg]) -> Any:
        code = arguments["reduction"]
        names = REDUCTIONS if is_constant(code) else ops.REDUCTIONS
        name = code if kind_of(code) == "str" else names[code]
        return super().__call__(arguments | {"reduction": name})


pure.helper("x2gen::reduction_name", plain=True)
pure.emit(
    REDUCTION_NUMBER.name,
    lambda reduction: ops.REDUCTIONS.index(ops.reduction_name(reduction)),
    plain=True,
    computes=lambda name: REDUCTIONS.index(name.removeprefix("elementwise_")),
)


def _loss(
    operators: str,
    of_dtype: dtype.Rule,
    unreduced: rank.Rule,
    *others: Result,
    name: str = "",
) -> None:
    def of_rank(layer: Layer) -> Facts:
        code = layer.attrs.get("reduction")
        if code is None:
            return UNKNOWN
        return unreduced(layer) if REDUCTIONS[code] == "none" else Facts(rank=0)

    result = Result(of_dtype, of_rank, others)
    pure.helper(operators, name, kind=_LossEmitter, result=result)


def _of_scores(layer: Layer) -> str | None:
    """Class numbers leave the dtype be; probabilities promote it."""
    if layer.named["target"].facts.dtype in dtypes.INTEGERS:
        return dtype.same(layer)
    return (
        None if layer.named["weight"].type.kind == "union" else dtype.of_floats(layer)
    )


_PER_TARGET, _PER_ROW = rank.like("target"), rank.plus(-1)

_loss("mse_loss l1_loss", dtype.part(dtype.promoted()), rank.broadcast)
_loss(
    """smooth_l1_loss huber_loss kl_div poisson_nll_loss
    margin_ranking_loss hinge_embedding_loss""",
    dtype.of_floats,
    rank.broadcast,
)
_loss("binary_cross_entropy soft_margin_loss", dtype.same, rank.kept)
_loss("binary_cross_entropy_with_logits", dtype.of_floats, _PER_TARGET)
_loss("cosine_embedding_loss", dtype.of_floats, _PER_TARGET)
_loss("triplet_margin_loss", dtype.of_floats, _PER_ROW)
_loss("multi_margin_loss", dtype.same, _PER_TARGET)
_loss("multilabel_margin_loss", dtype.same, _PER_ROW)
_loss("ctc_loss", dtype.same, rank.plus(-2))
_loss("cross_entropy_loss", _of_scores, _PER_ROW, name="cross_entropy")
_loss("nll_loss nll_loss2d nll_loss_nd", dtype.same, _PER_ROW, name="nll_loss")
_loss(
    "nll_loss_forward nll_loss2d_forward",
    dtype.same,
    _PER_ROW,
    Result(dtype.same, rank.exactly(0)),
    name="nll_loss_with_total",
)


def _loss_sizes(call: Sizing) -> Sizes:
    """Labels are indices, or have the sizes of the scores. A weight pins the classes."""
    scores, labels = call.whole(0), call.dims("target")
    if (
        call.has("weight")
        or call.has("pos_weight")
        or call.setting("ignore_index", 0) > 0
    ):
        call.pin(scores, labels)
    elif call.layer.named["target"].facts.dtype == "int64" and call.has("ignore_index"):
        call.pin(labels)
    else:
        call.broadcast(scores, labels)
    if call.setting("reduction") not in (0, "none"):
        return Dims(())
    call.pin(scores, labels)
    return Dims((), is_open=True)


declare(
    """cross_entropy_loss nll_loss_nd mse_loss l1_loss smooth_l1_loss binary_cross_entropy
    binary_cross_entropy_with_logits""",
    sizes=_loss_sizes,
)
declare("mse_loss l1_loss smooth_l1_loss huber_loss", tags=Tag.COMPARES_PAIRS)
