"""Pooling layers."""

from __future__ import annotations

from x2gen.ir.program import Setting, Stock
from x2gen.ir.windows import compact, keeps_last_window, spread
from x2gen.optimizer.modules.layers import Usage, recognise


def _axes(usage: Usage) -> int:
    return int(usage.layer.kernel.partition("pool")[2][0])


def _window(usage: Usage) -> tuple[list[int], list[Setting], bool]:
    """The kernel, the other settings, and whether Paddle's layers take them alike."""
    axes, attrs = _axes(usage), usage.attrs
    kernel, padding = spread(attrs["kernel_size"], axes), spread(attrs["padding"], axes)
    stride = spread(attrs["stride"], axes) or kernel
    settings = [
        Setting("stride", None if stride == kernel else compact(stride), None),
        Setting("padding", compact(padding), 0),
        Setting("ceil_mode", attrs["ceil_mode"], False),
    ]
    ends_alike = not attrs["ceil_mode"] or keeps_last_window(kernel, stride, padding)
    return kernel, settings, ends_alike and usage.is_batch(axes)


def _paddles(kind: str, kernel: list[int], settings: list[Setting]) -> Stock:
    size = Setting("kernel_size", compact(kernel))
    return Stock(f"nn.{kind}Pool{len(kernel)}D", [size, *settings])


def _ours(kind: str, kernel: list[int], settings: list[Setting]) -> Stock:
    return Stock(f"ops.{kind}Pool", [Setting("kernel_size", tuple(kernel)), *settings])


@recognise("MaxPool1d MaxPool2d MaxPool3d", "max_pool1d max_pool2d max_pool3d")
def _max_pool(usage: Usage) -> Stock:
    kernel, settings, is_plain = _window(usage)
    dilation = compact(usage.attrs["dilation"])
    if is_plain and dilation == 1:
        return _paddles("Max", kernel, settings)
    return _ours("Max", kernel, [*settings, Setting("dilation", dilation, 1)])


@recognise("AvgPool1d AvgPool2d AvgPool3d", "avg_pool1d avg_pool2d avg_pool3d")
def _avg_pool(usage: Usage) -> Stock:
    (kernel, settings, is_plain), attrs = _window(usage), usage.attrs
    counts_padding, divisor = attrs["count_include_pad"], attrs.get("divisor_override")
    if is_plain and divisor is None:
        exclusive = not (counts_padding and any(attrs["padding"]))
        settings.append(Setting("exclusive", exclusive, True))
        return _paddles("Avg", kernel, settings)
    settings.append(Setting("count_include_pad", counts_padding, True))
    return _ours("Avg", kernel, [*settings, Setting("divisor", divisor, None)])


@recognise(
    """AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d
    AdaptiveMaxPool1d AdaptiveMaxPool2d AdaptiveMaxPool3d""",
    """adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d
    _adaptive_avg_pool2d _adaptive_avg_pool3d
    adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d""",
)
def _adaptive_pool(usage: Usage) -> Stock | None:
    axes = _axes(usage)
    size = spread(usage.attrs["output_size"], axes)
    kind = "AdaptiveMax" if "max" in usage.layer.kernel else "AdaptiveAvg"
    if usage.is_batch(axes) and all(size):
        return Stock(f"nn.{kind}Pool{axes}D", [Setting("output_size", compact(size))])
    if kind == "AdaptiveAvg":
        return Stock("ops.AdaptiveAvgPool", [Setting("output_size", tuple(size))])
    return None
