"""Pooling layers."""

from __future__ import annotations

from x2gen.ir.program import Setting, Stock
from x2gen.ir.windows import compact, keeps_last_window, spread
from x2gen.optimizer.layers.recovery import Usage, recognise


def _axes(usage: Usage) -> int:
    return int(usage.layer.kernel.partition("pool")[2][0])


def _window(usage: Usage) -> list[Setting] | None:
    axes, attrs = _axes(usage), usage.attrs
    kernel, padding = spread(attrs["kernel_size"], axes), spread(attrs["padding"], axes)
    stride = spread(attrs["stride"], axes) or kernel
    if attrs["ceil_mode"] and not keeps_last_window(kernel, stride, padding):
        return None
    return [
        Setting("kernel_size", compact(kernel)),
        Setting("stride", None if stride == kernel else compact(stride), None),
        Setting("padding", compact(padding), 0),
        Setting("ceil_mode", attrs["ceil_mode"], False),
    ]


def _pool(usage: Usage, kind: str, settings: list[Setting]) -> Stock | None:
    axes = _axes(usage)
    return Stock(f"nn.{kind}Pool{axes}D", settings) if usage.is_batch(axes) else None


@recognise("MaxPool1d MaxPool2d MaxPool3d", "max_pool1d max_pool2d max_pool3d")
def _max_pool(usage: Usage) -> Stock | None:
    window = _window(usage)
    is_dilated = compact(usage.attrs["dilation"]) != 1
    return _pool(usage, "Max", window) if window and not is_dilated else None


@recognise("AvgPool1d AvgPool2d AvgPool3d", "avg_pool1d avg_pool2d avg_pool3d")
def _avg_pool(usage: Usage) -> Stock | None:
    window, attrs = _window(usage), usage.attrs
    if not window or attrs.get("divisor_override") is not None:
        return None
    exclusive = not (attrs["count_include_pad"] and any(attrs["padding"]))
    return _pool(usage, "Avg", [*window, Setting("exclusive", exclusive, True)])


@recognise(
    """AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d
    AdaptiveMaxPool1d AdaptiveMaxPool2d AdaptiveMaxPool3d""",
    """adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d
    _adaptive_avg_pool2d _adaptive_avg_pool3d
    adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d""",
)
def _adaptive_pool(usage: Usage) -> Stock | None:
    size = usage.attrs["output_size"]
    kind = "AdaptiveMax" if "max" in usage.layer.kernel else "AdaptiveAvg"
    settings = [Setting("output_size", compact(size))]
    return _pool(usage, kind, settings) if all(size) else None
