"""Pooling."""

from __future__ import annotations

from x2gen.emitters.expression import OMIT, Arg, Expr, F, is_constant, ops, optional
from x2gen.emitters.registry import emit, helper
from x2gen.emitters.spatial import each_axis, is_real_batch, setting
from x2gen.ir.graph import Layer
from x2gen.ir.windows import keeps_last_window, spread

helper("fractional_max_pool2d fractional_max_pool3d", "fractional_max_pool")
# The output size already accounts for the stride and the padding.
helper("max_unpool2d max_unpool3d", "max_unpool", ignores="stride padding")


def _axes(layer: Layer) -> int:
    return int(layer.kernel.partition("pool")[2][0])


def _is_plain(x: Arg, axes: int, window: list[Arg], ceil_mode: Arg) -> bool:
    if not (is_real_batch(x, axes) and is_constant([*window, ceil_mode])):
        return False
    kernel, stride, padding = (spread(part, axes) for part in window)
    return not ceil_mode or keeps_last_window(kernel, stride or kernel, padding)


@emit("max_pool1d max_pool2d max_pool3d")
@emit("max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices")
def _max_pool(
    layer: Layer,
    x: Arg,
    kernel_size: Arg,
    stride: Arg,
    padding: Arg,
    dilation: Arg,
    ceil_mode: Arg,
) -> Expr:
    axes, has_indices = _axes(layer), len(layer.outputs) > 1
    options = {
        "stride": setting(stride),
        "padding": setting(padding, 0),
        "dilation": setting(dilation, 1),
        "ceil_mode": optional(ceil_mode, False),
    }
    is_plain = _is_plain(x, axes, [kernel_size, stride, padding], ceil_mode)
    if is_plain and options["dilation"] is OMIT and not has_indices:
        return getattr(F, f"max_pool{axes}d")(x, setting(kernel_size), **options)
    function = ops.max_pool_with_indices if has_indices else ops.max_pool
    return function(x, each_axis(kernel_size, axes), **options)


@emit("avg_pool1d avg_pool2d avg_pool3d")
def _avg_pool(
    layer: Layer,
    x: Arg,
    kernel_size: Arg,
    stride: Arg,
    padding: Arg,
    ceil_mode: Arg,
    count_include_pad: Arg,
    divisor_override: Arg = None,
) -> Expr:
    axes = _axes(layer)
    options = {
        "stride": setting(stride),
        "padding": setting(padding, 0),
        "ceil_mode": optional(ceil_mode, False),
    }
    is_plain = _is_plain(x, axes, [kernel_size, stride, padding], ceil_mode)
    if is_plain and divisor_override is None and is_constant(count_include_pad):
        if count_include_pad and options["padding"] is not OMIT:
            options["exclusive"] = False
        return getattr(F, f"avg_pool{axes}d")(x, setting(kernel_size), **options)
    options["count_include_pad"] = optional(count_include_pad, True)
    options["divisor"] = optional(divisor_override)
    return ops.avg_pool(x, each_axis(kernel_size, axes), **options)


def _adapts_alike(x: Arg, axes: int, size: Arg) -> bool:
    return is_real_batch(x, axes) and is_constant(size) and all(size)


@emit("adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d")
@emit("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def _adaptive_avg_pool(layer: Layer, x: Arg, output_size: Arg) -> Expr:
    axes = _axes(layer)
    if _adapts_alike(x, axes, output_size):
        return getattr(F, f"adaptive_avg_pool{axes}d")(x, setting(output_size))
    return ops.adaptive_avg_pool(x, each_axis(output_size, axes))


@emit("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d")
def _adaptive_max_pool(layer: Layer, x: Arg, output_size: Arg) -> Expr:
    axes = _axes(layer)
    with_indices = ops.adaptive_max_pool(x, each_axis(output_size, axes))
    if len(layer.outputs) > 1:
        return with_indices
    if _adapts_alike(x, axes, output_size):
        return getattr(F, f"adaptive_max_pool{axes}d")(x, setting(output_size))
    return with_indices[0]
