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
from x2gen.ir.windows import LARGEST_EPSILON


def _fits(x: Arg, eps: Arg) -> bool:
    return is_real(x) and is_constant(eps) and 0 <= eps <= LARGEST_EPSILON


@emit("batch_norm", ignores="momentum")
def _batch_norm_in_eval(
    x: Arg,
    weight: Arg,
    bias: Arg,
    running_mean: Arg,
    running_var: Arg,
    training: Arg,
    eps: Arg,
) -> Any:
    if not (equals(training, False) and _fits(x, eps) and rank_of(x) in (2, 3, 4, 5)):
        return NotImplemented
    epsilon = optional(eps, 1e-5)
    return F.batch_norm(x, running_mean, running_var, weight, bias, epsilon=epsilon)


@emit("layer_norm")
def _layer_norm(x: Arg, normalized_shape: Arg, weight: Arg, bias: Arg, eps: Arg) -> Any:
    if not _fits(x, eps) or len(normalized_shape) != 1:
        return NotImplemented
    affine = [weight, bias] if bias is not None else [optional(weight)]
    return F.layer_norm(x, normalized_shape, *affine, epsilon=optional(eps, 1e-5))


helper("batch_norm native_batch_norm instance_norm group_norm")
helper("layer_norm native_layer_norm rms_norm")
helper("native_group_norm", ignores="N C HxW")
helper("_batch_norm_with_update _weight_norm")
