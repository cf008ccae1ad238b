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
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import declare, pure, stock
from x2gen.emitters.rules import dtype, inputs, rank, sizes
from x2gen.emitters.rules.demands import like_weight
from x2gen.emitters.rules.proportions import Size
from x2gen.emitters.rules.results import Result
from x2gen.emitters.rules.sizing import Sizes, Sizing
from x2gen.emitters.rules.stock import Usage
from x2gen.emitters.spatial import is_real_batch, setting
from x2gen.ir.program import Setting, Stock
from x2gen.ir.windows import compact, spread

_weighted = pure.of(
    result=Result(dtype.either_operand, rank.kept), demands=like_weight()
)

pure.helper("conv_tbc", result=Result(dtype.same, rank.exactly(3)))
for _axes_count in (1, 2, 3):
    declare(f"conv{_axes_count}d", module=f"Conv{_axes_count}d")
pure.helper("im2col", result=Result(dtype.same, rank.plus(-1)))
pure.helper("col2im", result=Result(dtype.same, rank.plus(1)))


def _axes(x: Arg, weight: Arg) -> int | None:
    """The number of spatial axes, if Paddle's own function takes the input."""
    known = rank_of(weight)
    return known - 2 if known and is_real_batch(x, known - 2) else None


@_weighted.emit("conv1d conv2d conv3d", tags=Tag.CONVOLVES | Tag.AUTOCAST_INSIDE)
@_weighted.emit("_convolution_mode")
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


@_weighted.emit("conv_transpose1d conv_transpose2d conv_transpose3d")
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


@_weighted.emit(
    "convolution _convolution", demands=like_weight(has_batch=True), tags=Tag.CONVOLVES
)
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


@stock(
    "Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d",
    """conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d
    convolution _convolution _convolution_mode""",
)
def _convolution_layer(usage: Usage) -> Stock | None:
    weight, attrs = usage.weight("weight"), usage.attrs
    if not weight:
        return None
    first, second, *kernel = weight.shape
    axes, groups = len(kernel), attrs["groups"]
    stride, dilation = spread(attrs["stride"], axes), spread(attrs["dilation"], axes)
    if attrs.get("transposed", "transpose" in usage.layer.kernel):
        name, channels = f"Conv{axes}DTranspose", (first, second * groups)
        extra = spread(attrs["output_padding"], axes)
        if usage.padding or any(n >= step for n, step in zip(extra, stride)):
            return None
        padding: list[Setting] | None = [
            Setting("padding", compact(attrs["padding"]), 0),
            Setting("output_padding", compact(extra), 0),
        ]
    else:
        name, channels = f"Conv{axes}D", (second * groups, first)
        padding = _padding(usage, kernel, dilation)
    if not padding:
        return None
    whole, part = ("weight", 0), ("weight", 1 if groups == 1 else 0)
    ends = (whole, part) if "Transpose" in name else (part, whole)
    settings = [
        Setting("in_channels", channels[0], follows=ends[0]),
        Setting("out_channels", channels[1], follows=ends[1]),
        Setting("kernel_size", compact(kernel)),
        Setting("stride", compact(stride), 1),
        *padding,
        Setting("dilation", compact(dilation), 1),
        Setting("groups", groups, 1, follows=whole if groups > 1 else None),
        usage.presence("bias"),
    ]
    ranks = usage.facts.rank, usage.layer.args[0].facts.rank if usage.padding else None
    return Stock(f"nn.{name}" if axes + 2 in ranks else f"ops.{name}", settings)


def _padding(
    usage: Usage, kernel: list[int], dilation: list[int]
) -> list[Setting] | None:
    padding: Any = usage.attrs["padding"]
    mode = "zeros"
    if padding == "same":
        totals = [d * (k - 1) for d, k in zip(dilation, kernel)]
        padding = [total // 2 for total in totals]
        if any(total % 2 for total in totals):
            padding = [n for total in totals for n in (total // 2, (total + 1) // 2)]
    padding = 0 if padding == "valid" else compact(padding)
    if usage.padding:
        mode, sides = usage.padding.attrs["mode"], usage.padding.attrs["pad"]
        # Paddle's other modes take one width for all sides.
        is_even = len(sides) == 2 * len(kernel) and len(set(sides)) == 1
        if padding or mode == "constant" or not is_even or sides[0] < 0:
            return None
        padding = sides[0]
    return [Setting("padding", padding, 0), Setting("padding_mode", mode, "zeros")]


declare(
    "conv1d conv2d conv3d convolution _convolution _convolution_mode",
    takes=inputs.convolved(),
)
declare(
    "conv_transpose1d conv_transpose2d conv_transpose3d",
    takes=inputs.convolved(is_transposed=True),
)


_KERNEL_AXES = {
    2: ["kernel_size", "kernel_width"],
    3: ["kernel_size", "kernel_height", "kernel_width"],
}


def _keeps_sides(call: Sizing, kernel: list[int]) -> bool:
    stride, padding, dilation = (
        call.setting(name) for name in ("stride", "padding", "dilation")
    )
    if isinstance(padding, str):
        return padding == "same"
    windows = zip(
        kernel, *(spread(s, len(kernel)) for s in (stride, padding, dilation))
    )
    return all(step == 1 and 2 * pad == gap * (k - 1) for k, step, pad, gap in windows)


def _convolved_sizes(call: Sizing) -> Sizes:
    is_transposed = call.setting("transposed", "transpose" in call.layer.kernel)
    ends = ("in_channels", "out_channels")[:: 1 if is_transposed else -1]
    sides = _KERNEL_AXES.get(len(call.whole("weight").sizes) - 2, ["kernel_size"])
    whole, part, *kernel = call.weight("weight", *ends, *sides).sizes
    call.pin(*kernel)
    count = call.setting("groups")
    groups = Size(count)
    is_depthwise = part.value == 1 and (not is_transposed or whole.value == count)
    if count > 1 and is_depthwise:
        call.tie(whole, groups := call.size("groups"))
    elif count > 1:
        call.pin(whole, part)
    taken, made = (whole, part * groups) if is_transposed else (part * groups, whole)
    stays = not is_transposed and _keeps_sides(call, [k.value or 0 for k in kernel])
    dims = sizes.spatial(call, len(kernel), [None] * len(kernel) if stays else None)
    call.equal(dims[1], taken)
    if call.has("bias"):
        call.equal(made, call.weight("bias", "out_channels")[0])
    return dims.spliced(1, made)


declare(
    """conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution
    _convolution _convolution_mode""",
    sizes=_convolved_sizes,
)
