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
from x2gen.emitters.record import OnQuantised
from x2gen.emitters.registry import declare, pure, stock
from x2gen.emitters.rules import sizes
from x2gen.emitters.rules.results import LIKE_INPUT, RESHAPED
from x2gen.emitters.rules.stock import Usage
from x2gen.emitters.spatial import each_axis, setting
from x2gen.ir.graph import Layer
from x2gen.ir.program import Setting, Stock
from x2gen.ir.windows import compact, resizes_alike, spread

# Each resizing operator: its mode, its number of axes, and whether it antialiases.
_RESIZES = {
    "aten::upsample_nearest1d": ("nearest", 1, False),
    "aten::upsample_nearest2d": ("nearest", 2, False),
    "aten::upsample_nearest3d": ("nearest", 3, False),
    "aten::_upsample_nearest_exact1d": ("nearest-exact", 1, False),
    "aten::_upsample_nearest_exact2d": ("nearest-exact", 2, False),
    "aten::_upsample_nearest_exact3d": ("nearest-exact", 3, False),
    "aten::upsample_linear1d": ("linear", 1, False),
    "aten::upsample_bilinear2d": ("bilinear", 2, False),
    "aten::upsample_trilinear3d": ("trilinear", 3, False),
    "aten::upsample_bicubic2d": ("bicubic", 2, False),
    "aten::_upsample_bilinear2d_aa": ("bilinear", 2, True),
    "aten::_upsample_bicubic2d_aa": ("bicubic", 2, True),
    "aten::_upsample_lanczos2d_aa": ("lanczos", 2, True),
}


_resizing = pure.of(result=LIKE_INPUT, outcome="resized")


@_resizing.emit("x2gen::interpolate", quantised=OnQuantised.AVERAGES)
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
pure.helper("x2gen::interpolate")


def _flag(value: Arg) -> Arg:
    return optional(False if value is None else value, False)


@_resizing.emit(" ".join(_RESIZES))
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
    mode, axes, antialias = _RESIZES[layer.kernel]
    given = [scales] if axes == 1 else [scales_d, scales_h, scales_w][-axes:]
    if equals(given, [None] * axes):
        return _interpolate(
            x, output_size, scale_factors, mode, align_corners, None, antialias, axes
        )
    size = each_axis(output_size, axes)
    return ops.resize(x, size, given, mode, align_corners, antialias)


declare(
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d",
    quantised=OnQuantised.MOVES,
)
declare("upsample_bilinear2d", quantised=OnQuantised.AVERAGES)

_GRID_SAMPLERS = "grid_sampler grid_sampler_2d grid_sampler_3d"


@pure.emit(_GRID_SAMPLERS, result=LIKE_INPUT)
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


pure.helper(_GRID_SAMPLERS, "grid_sampler")
pure.helper("affine_grid_generator", "affine_grid", result=RESHAPED)


@stock(
    "Upsample UpsamplingNearest2d UpsamplingBilinear2d",
    " ".join(["x2gen::interpolate", *_RESIZES]),
)
def _upsample_layer(usage: Usage) -> Stock | None:
    attrs, rank = usage.attrs, usage.facts.rank
    if usage.layer.kernel in _RESIZES:
        mode, axes, antialias = _RESIZES[usage.layer.kernel]
        size, scale, rank = attrs["output_size"], attrs.get("scale_factors"), axes + 2
        if any(attrs.get(f"scales{axis}") for axis in ("", "_d", "_h", "_w")):
            return None
    else:
        mode, antialias = attrs["mode"], bool(attrs.get("antialias"))
        size, scale = attrs["size"], attrs["scale_factor"]
    if antialias:
        return None
    settings = [
        Setting("scale_factor", scale and compact(spread(scale, 1)), None),
        Setting("mode", mode, "nearest"),
        Setting("align_corners", bool(attrs.get("align_corners")), False),
    ]
    # Paddle places the samples in float32.
    if usage.facts.dtype == "float32" and resizes_alike(mode, size, scale, rank):
        pair = Setting("size", size and tuple(spread(size, 2)), None)
        return Stock("nn.Upsample", [pair, *settings])
    recomputes = bool(attrs.get("recompute_scale_factor"))
    settings.append(Setting("recompute_scale_factor", recomputes, False))
    sizes = Setting("size", size and compact(spread(size, 1)), None)
    return Stock("ops.Upsample", [sizes, *settings])


declare(" ".join(["x2gen::interpolate", *_RESIZES]), sizes=sizes.resampled)
