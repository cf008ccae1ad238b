"""Convolutions, and the unfolding of windows into columns."""

from __future__ import annotations

from typing import Any

from x2gen.emitters.expression import (
    OMIT,
    Arg,
    Expr,
    F,
    equals,
    is_constant,
    kind_of,
    ops,
    optional,
    rank_of,
)
from x2gen.emitters.registry import emit, helper
from x2gen.emitters.spatial import is_real_batch, setting
from x2gen.ir.windows import spread

helper("conv_tbc im2col col2im")


def _axes(x: Arg, weight: Arg) -> int | None:
    """The number of spatial axes, if Paddle's own function takes the input."""
    rank = rank_of(weight)
    return rank - 2 if rank and is_real_batch(x, rank - 2) else None


@emit("conv1d conv2d conv3d _convolution_mode")
def _conv(
    x: Arg,
    weight: Arg,
    bias: Arg,
    stride: Arg,
    padding: Arg,
    dilation: Arg,
    groups: Arg,
) -> Expr:
    axes = _axes(x, weight)
    dilation = setting(dilation, 1)
    is_plain = axes and all(is_constant(arg) for arg in (stride, padding, dilation))
    if kind_of(padding) == "str" and dilation is not OMIT:
        is_plain = False
    return (getattr(F, f"conv{axes}d") if is_plain else ops.conv)(
        x,
        weight,
        optional(bias),
        stride=setting(stride, 1),
        padding=OMIT if equals(padding, "valid") else setting(padding, 0),
        dilation=dilation,
        groups=optional(groups, 1),
    )


@emit("conv_transpose1d conv_transpose2d conv_transpose3d")
def _conv_transpose(
    x: Arg,
    weight: Arg,
    bias: Arg,
    stride: Arg,
    padding: Arg,
    output_padding: Arg,
    groups: Arg,
    dilation: Arg,
) -> Expr:
    axes, function = _axes(x, weight), ops.conv_transpose
    if axes and is_constant([stride, padding, output_padding, dilation]):
        pairs = zip(spread(output_padding, axes), spread(stride, axes))
        if all(extra < step for extra, step in pairs):
            function = getattr(F, f"conv{axes}d_transpose")
    return function(
        x,
        weight,
        optional(bias),
        stride=setting(stride, 1),
        padding=setting(padding, 0),
        output_padding=setting(output_padding, 0),
        groups=optional(groups, 1),
        dilation=setting(dilation, 1),
    )


@emit("convolution _convolution")
def _convolution(
    x: Arg,
    weight: Arg,
    bias: Arg,
    stride: Arg,
    padding: Arg,
    dilation: Arg,
    transposed: Arg,
    output_padding: Arg,
    groups: Arg,
) -> Any:
    if not transposed:
        return _conv(x, weight, bias, stride, padding, dilation, groups)
    return _conv_transpose(
        x, weight, bias, stride, padding, output_padding, groups, dilation
    )
