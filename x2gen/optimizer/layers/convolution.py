"""Convolution layers."""

from __future__ import annotations

from typing import Any

from x2gen.ir.program import Setting, Stock
from x2gen.ir.windows import compact, spread
from x2gen.optimizer.modules.layers import Usage, recognise


@recognise(
    "Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d",
    """conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d
    convolution _convolution _convolution_mode""",
)
def _convolution(usage: Usage) -> Stock | None:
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
    settings = [
        Setting("in_channels", channels[0]),
        Setting("out_channels", channels[1]),
        Setting("kernel_size", compact(kernel)),
        Setting("stride", compact(stride), 1),
        *padding,
        Setting("dilation", compact(dilation), 1),
        Setting("groups", groups, 1),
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
