"""Resizing, and sampling on a grid."""

from __future__ import annotations

from typing import Any

from x2gen.emitters.expression import (
    Arg,
    Expr,
    F,
    dtype_of,
    equals,
    is_constant,
    ops,
    optional,
    rank_of,
)
from x2gen.emitters.registry import Unsupported, emit, helper
from x2gen.emitters.spatial import each_axis, setting
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer
from x2gen.ir.windows import RESIZES, resizes_alike, spread


def _refuse_integers(x: Arg, mode: Arg) -> None:
    if dtype_of(x) in dtypes.INTEGERS and is_constant(mode) and "nearest" not in mode:
        raise Unsupported("PyTorch blends integer pixels in fixed-point arithmetic")


@emit("x2gen::interpolate")
def _interpolate(
    x: Arg,
    size: Arg,
    scale_factor: Arg,
    mode: Arg,
    align_corners: Arg,
    recompute_scale_factor: Arg = None,
    antialias: Arg = False,
    axes: int | None = None,
) -> Expr:
    _refuse_integers(x, mode)
    function, rank = ops.interpolate, axes + 2 if axes else rank_of(x)
    known = is_constant([size, scale_factor, mode, align_corners, antialias])
    if known and dtype_of(x) == "float32" and not antialias:
        if resizes_alike(mode, size, scale_factor, rank):
            function, recompute_scale_factor = F.interpolate, None
            size = size and spread(size, 2)
    return function(
        x,
        size=optional(size),
        scale_factor=setting(scale_factor),
        mode=optional(mode, "nearest"),
        align_corners=_flag(align_corners),
        recompute_scale_factor=_flag(recompute_scale_factor),
        antialias=_flag(antialias),
    )


# For arguments that may be None at run time.
helper("x2gen::interpolate")


def _flag(value: Arg) -> Arg:
    return optional(False if value is None else value, False)


@emit(" ".join(RESIZES))
def _upsample(
    layer: Layer,
    x: Arg,
    output_size: Arg,
    align_corners: Arg = False,
    scale_factors: Arg = None,
    scales: Arg = None,
    scales_d: Arg = None,
    scales_h: Arg = None,
    scales_w: Arg = None,
) -> Any:
    mode, axes, antialias = RESIZES[layer.kernel]
    given = [scales] if axes == 1 else [scales_d, scales_h, scales_w][-axes:]
    if equals(given, [None] * axes):
        return _interpolate(
            x, output_size, scale_factors, mode, align_corners, None, antialias, axes
        )
    _refuse_integers(x, mode)
    size = each_axis(output_size, axes)
    return ops.resize(x, size, given, mode, align_corners, antialias)


_GRID_SAMPLERS = "grid_sampler grid_sampler_2d grid_sampler_3d"


@emit(_GRID_SAMPLERS)
def _grid_sample(
    x: Arg, grid: Arg, interpolation_mode: Arg, padding_mode: Arg, align_corners: Arg
) -> Expr:
    return ops.grid_sample(
        x,
        grid,
        mode=optional(
            ("bilinear", "nearest", "bicubic")[interpolation_mode], "bilinear"
        ),
        padding_mode=optional(("zeros", "border", "reflection")[padding_mode], "zeros"),
        align_corners=optional(align_corners, False),
    )


helper(_GRID_SAMPLERS, "grid_sampler")
helper("affine_grid_generator", "affine_grid")
