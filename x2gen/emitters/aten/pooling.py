"""Pooling."""

from __future__ import annotations

from x2gen.emitters.expression import OMIT, Arg, Expr, F, is_constant, ops, optional
from x2gen.emitters.record import OnQuantised, Tag
from x2gen.emitters.registry import declare, pure, stock
from x2gen.emitters.rules import demands, sizes
from x2gen.emitters.rules.results import LIKE_INPUT
from x2gen.emitters.rules.stock import Usage
from x2gen.emitters.spatial import each_axis, is_real_batch, setting
from x2gen.ir.graph import Layer
from x2gen.ir.program import Setting, Stock
from x2gen.ir.windows import compact, keeps_last_window, spread

_indexed = pure.of(result=LIKE_INPUT.with_indices(), tags=Tag.SHORT_FORM)

for _name in ("pool2d", "pool3d"):
    declare(f"max_{_name}_with_indices", plainly=f"max_{_name}")
    declare(f"_adaptive_avg_{_name}", plainly=f"adaptive_avg_{_name}")
pure.helper(
    "fractional_max_pool2d fractional_max_pool3d",
    "fractional_max_pool",
    result=LIKE_INPUT.with_indices(),
)
# The output size already accounts for the stride and the padding.
pure.helper(
    "max_unpool2d max_unpool3d",
    "max_unpool",
    ignores="stride padding",
    result=LIKE_INPUT,
)


def _axes(layer: Layer) -> int:
    return int(layer.kernel.partition("pool")[2][0])


def _is_plain(x: Arg, axes: int, window: list[Arg], ceil_mode: Arg) -> bool:
    if not (is_real_batch(x, axes) and is_constant([*window, ceil_mode])):
        return False
    kernel, stride, padding = (spread(part, axes) for part in window)
    return not ceil_mode or keeps_last_window(kernel, stride or kernel, padding)


@pure.emit(
    "max_pool1d max_pool2d max_pool3d", result=LIKE_INPUT, quantised=OnQuantised.MOVES
)
@_indexed.emit(
    "max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices"
)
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
    function = ops.max_pool_with_indices if has_indices else ops.max_pool
    return function(x, each_axis(kernel_size, axes), **options)


@pure.emit(
    "avg_pool1d avg_pool2d avg_pool3d",
    result=LIKE_INPUT,
    quantised=OnQuantised.AVERAGES,
)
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


def _is_piecewise(size: list[int]) -> bool:
    """Over a whole image, PyTorch takes a mean that is more accurate than Paddle's."""
    return all(size) and max(size) > 1


def _adapts_alike(x: Arg, axes: int, size: Arg) -> bool:
    return is_real_batch(x, axes) and is_constant(size) and _is_piecewise(size)


@pure.emit(
    "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d",
    result=LIKE_INPUT,
    quantised=OnQuantised.AVERAGES,
)
@pure.emit("_adaptive_avg_pool2d _adaptive_avg_pool3d", result=LIKE_INPUT)
def _adaptive_avg_pool(layer: Layer, x: Arg, output_size: Arg) -> Expr:
    axes = _axes(layer)
    if _adapts_alike(x, axes, output_size):
        return getattr(F, f"adaptive_avg_pool{axes}d")(x, setting(output_size))
    return ops.adaptive_avg_pool(x, each_axis(output_size, axes))


@_indexed.emit("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d")
def _adaptive_max_pool(layer: Layer, x: Arg, output_size: Arg) -> Expr:
    function = (
        ops.adaptive_max_pool if len(layer.outputs) > 1 else ops.adaptive_max_values
    )
    return function(x, each_axis(output_size, _axes(layer)))


def _window(usage: Usage) -> tuple[list[int], list[Setting], bool]:
    """The kernel, the other settings, and whether Paddle's layers take them alike."""
    axes, attrs = _axes(usage.layer), usage.attrs
    kernel, padding = spread(attrs["kernel_size"], axes), spread(attrs["padding"], axes)
    stride = spread(attrs["stride"], axes) or kernel
    settings = [
        Setting("stride", None if stride == kernel else compact(stride), None),
        Setting("padding", compact(padding), 0),
        Setting("ceil_mode", attrs["ceil_mode"], False),
    ]
    ends_alike = not attrs["ceil_mode"] or keeps_last_window(kernel, stride, padding)
    return kernel, settings, ends_alike and usage.is_batch(axes)


def _ours(kind: str, kernel: list[int], settings: list[Setting]) -> Stock:
    return Stock(f"ops.{kind}Pool", [Setting("kernel_size", tuple(kernel)), *settings])


@stock("MaxPool1d MaxPool2d MaxPool3d", "max_pool1d max_pool2d max_pool3d")
def _max_pool_layer(usage: Usage) -> Stock:
    kernel, settings, _ = _window(usage)
    dilation = compact(usage.attrs["dilation"])
    return _ours("Max", kernel, [*settings, Setting("dilation", dilation, 1)])


@stock("AvgPool1d AvgPool2d AvgPool3d", "avg_pool1d avg_pool2d avg_pool3d")
def _avg_pool_layer(usage: Usage) -> Stock:
    (kernel, settings, is_plain), attrs = _window(usage), usage.attrs
    counts_padding, divisor = attrs["count_include_pad"], attrs.get("divisor_override")
    if is_plain and divisor is None:
        exclusive = not (counts_padding and any(attrs["padding"]))
        settings.append(Setting("exclusive", exclusive, True))
        size = Setting("kernel_size", compact(kernel))
        return Stock(f"nn.AvgPool{len(kernel)}D", [size, *settings])
    settings.append(Setting("count_include_pad", counts_padding, True))
    return _ours("Avg", kernel, [*settings, Setting("divisor", divisor, None)])


@stock(
    """AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d
    AdaptiveMaxPool1d AdaptiveMaxPool2d AdaptiveMaxPool3d""",
    """adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d
    _adaptive_avg_pool2d _adaptive_avg_pool3d
    adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d""",
)
def _adaptive_pool_layer(usage: Usage) -> Stock | None:
    axes = _axes(usage.layer)
    size = spread(usage.attrs["output_size"], axes)
    kind = "AdaptiveMax" if "max" in usage.layer.kernel else "AdaptiveAvg"
    if kind == "AdaptiveAvg" and usage.is_batch(axes) and _is_piecewise(size):
        return Stock(f"nn.{kind}Pool{axes}D", [Setting("output_size", compact(size))])
    return Stock(f"ops.{kind}Pool", [Setting("output_size", tuple(size))])


for _kind in ("max", "avg", "adaptive_max", "adaptive_avg"):
    declare(" ".join(f"{_kind}_pool{n}d" for n in (1, 2, 3)), sizes=sizes.resampled)
declare("adaptive_avg_pool2d", demands=demands.at_least(2))
declare("avg_pool2d max_pool2d", demands=demands.at_least(3))
