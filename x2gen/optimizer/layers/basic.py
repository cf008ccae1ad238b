"""The layers of a ResNet."""

from __future__ import annotations

from x2gen.ir.program import Setting, Stock
from x2gen.optimizer.layers.recovery import Usage, recognise


def _one(values: list[int]) -> int | tuple[int, ...]:
    return values[0] if len(set(values)) == 1 else tuple(values)


@recognise("ReLU", "relu")
def _relu(usage: Usage) -> Stock:
    return Stock("nn.ReLU")


@recognise("Conv2d", "conv2d _convolution")
def _conv(usage: Usage) -> Stock | None:
    weight, attrs = usage.weight("weight"), usage.attrs
    if not weight:
        return None
    out_channels, in_channels, *kernel = weight.shape
    settings = [
        Setting("in_channels", in_channels * attrs["groups"]),
        Setting("out_channels", out_channels),
        Setting("kernel_size", _one(kernel)),
        Setting("stride", _one(attrs["stride"]), 1),
        Setting("padding", _one(attrs["padding"]), 0),
        Setting("dilation", _one(attrs["dilation"]), 1),
        Setting("groups", attrs["groups"], 1),
        Setting("bias_attr", None if usage.weight("bias") else False, None),
    ]
    return Stock("nn.Conv2D", settings)


@recognise("BatchNorm2d", "batch_norm")
def _batch_norm(usage: Usage) -> Stock | None:
    weight = usage.weight("weight")
    renamed = {
        "running_mean": ["_mean"],
        "running_var": ["_variance"],
        "num_batches_tracked": [],
    }
    return weight and Stock(
        "ops.BatchNorm2D", [Setting("num_features", weight.shape[0])], renamed
    )


@recognise("MaxPool2d", "max_pool2d")
def _max_pool(usage: Usage) -> Stock:
    attrs = usage.attrs
    return Stock(
        "nn.MaxPool2D",
        [
            Setting("kernel_size", _one(attrs["kernel_size"])),
            Setting("stride", _one(attrs["stride"]), None),
            Setting("padding", _one(attrs["padding"]), 0),
        ],
    )


@recognise("AdaptiveAvgPool2d", "adaptive_avg_pool2d")
def _adaptive(usage: Usage) -> Stock:
    return Stock(
        "nn.AdaptiveAvgPool2D",
        [Setting("output_size", _one(usage.attrs["output_size"]))],
    )


@recognise("Linear", "linear")
def _linear(usage: Usage) -> Stock | None:
    weight = usage.weight("weight")
    return weight and Stock(
        "nn.Linear",
        [
            Setting("in_features", weight.shape[1]),
            Setting("out_features", weight.shape[0]),
        ],
        transposed=("weight",),
    )
