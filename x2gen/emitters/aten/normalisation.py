"""Normalisation."""

from __future__ import annotations

from typing import Any

from x2gen.emitters.expression import (
    Arg,
    F,
    equals,
    is_constant,
    optional,
    rank_of,
)
from x2gen.emitters.registry import emit, helper
from x2gen.emitters.spatial import is_real
from x2gen.ir.graph import Const, Layer, Member, Operand
from x2gen.ir.weights import Weight
from x2gen.ir.windows import LARGEST_EPSILON


def _fits(x: Arg, eps: Arg) -> bool:
    return is_real(x) and is_constant(eps) and 0 <= eps <= LARGEST_EPSILON


def _can_learn(operand: Operand) -> bool:
    """Paddle's gradients go wrong when only some of the parameters are frozen."""
    if isinstance(operand, Member) and isinstance(operand.target, Weight):
        return operand.target.is_parameter
    return not isinstance(operand, Const)


@emit("batch_norm", ignores="momentum")
def _frozen_batch_norm(
    layer: Layer,
    x: Arg,
    weight: Arg,
    bias: Arg,
    running_mean: Arg,
    running_var: Arg,
    training: Arg,
    eps: Arg,
) -> Any:
    if any(_can_learn(layer.named[name]) for name in ("weight", "bias")):
        return NotImplemented
    if not (equals(training, False) and _fits(x, eps) and rank_of(x) in (2, 3, 4, 5)):
        return NotImplemented
    epsilon = optional(eps, 1e-5)
    return F.batch_norm(x, running_mean, running_var, weight, bias, epsilon=epsilon)


@emit("layer_norm")
def _bare_layer_norm(x: Arg, normalized_shape: Arg, eps: Arg) -> Any:
    if not _fits(x, eps) or x.facts.min_rank <= len(normalized_shape):
        return NotImplemented
    return F.layer_norm(x, normalized_shape, epsilon=optional(eps, 1e-5))


helper("batch_norm native_batch_norm instance_norm group_norm")
helper("layer_norm native_layer_norm rms_norm")
helper("native_group_norm", ignores="N C HxW")
helper("_batch_norm_with_update _weight_norm")
