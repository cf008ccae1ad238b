"""Losses."""

from __future__ import annotations

from functools import partial
from typing import Any

from x2gen.emitters.emitter import HelperEmitter
from x2gen.emitters.expression import Arg, is_constant, ops
from x2gen.emitters.registry import pure

_REDUCTIONS = ("none", "mean", "sum")


class _LossEmitter(HelperEmitter):
    """Passes the reduction by its name, where TorchScript has a number."""

    def __call__(self, arguments: dict[str, Arg]) -> Any:
        code = arguments["reduction"]
        names = _REDUCTIONS if is_constant(code) else ops.REDUCTIONS
        return super().__call__(arguments | {"reduction": names[code]})


_loss = partial(pure.helper, kind=_LossEmitter)

_loss("mse_loss l1_loss smooth_l1_loss huber_loss kl_div poisson_nll_loss ctc_loss")
_loss("binary_cross_entropy binary_cross_entropy_with_logits")
_loss("soft_margin_loss multi_margin_loss multilabel_margin_loss margin_ranking_loss")
_loss("hinge_embedding_loss cosine_embedding_loss triplet_margin_loss")
_loss("cross_entropy_loss", "cross_entropy")
_loss("nll_loss nll_loss2d nll_loss_nd", "nll_loss")
_loss("nll_loss_forward nll_loss2d_forward", "nll_loss_with_total")
