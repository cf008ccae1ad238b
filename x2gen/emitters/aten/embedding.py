"""Embedding tables."""

from __future__ import annotations

from typing import Any

from x2gen.emitters.expression import (
    Arg,
    Expr,
    F,
    code,
    equals,
    is_constant,
    ops,
    optional,
)
from x2gen.emitters.registry import emit, first_only, helper
from x2gen.emitters.spatial import is_real
from x2gen.ir.graph import Layer


# A sparse gradient has the same values as a dense one.
@emit("embedding", ignores="sparse")
def _embedding(weight: Arg, indices: Arg, padding_idx: Arg) -> Any:
    is_plain = is_real(weight) and equals(padding_idx, -1)
    return F.embedding(indices, weight) if is_plain else NotImplemented


helper("embedding", ignores="sparse")
helper("embedding_renorm")


@emit("embedding_bag _embedding_bag _embedding_bag_forward_only", ignores="sparse")
def _embedding_bag(
    layer: Layer,
    weight: Arg,
    indices: Arg,
    offsets: Arg,
    scale_grad_by_freq: Arg,
    mode: Arg,
    per_sample_weights: Arg,
    include_last_offset: Arg,
    padding_idx: Arg = None,
) -> Expr:
    if layer.kernel != "aten::embedding_bag" and padding_idx == -1:
        padding_idx = None
    modes = ("sum", "mean", "max")
    bags = ops.embedding_bag(
        weight,
        indices,
        offsets,
        mode=(modes if is_constant(mode) else code(modes))[mode],
        per_sample_weights=optional(per_sample_weights),
        include_last_offset=optional(include_last_offset, False),
        padding_idx=optional(padding_idx),
        scale_grad_by_freq=optional(scale_grad_by_freq, False),
    )
    return first_only(layer, bags)
