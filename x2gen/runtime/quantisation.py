"""PyTorch's 8-bit arithmetic, on whole numbers held as float32."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from x2gen.runtime.promotion import widen, with_dtype
from x2gen.runtime.starting import stored


class Quantised:
    """A quint8 tensor. Its values are `levels * scale`; level 0 is the zero point."""

    def __init__(self, levels: Tensor, scale: Tensor, zero_point: Tensor) -> None:
        self.levels, self.scale, self.zero_point = levels, scale, zero_point

    def dequantise(self) -> Tensor:
        return self.levels * self.scale

    def with_levels(self, levels: Any) -> Any:
        """Other levels, or a list of them, on the same scale."""
        if isinstance(levels, (list, tuple)):
            return [Quantised(item, self.scale, self.zero_point) for item in levels]
        return Quantised(levels, self.scale, self.zero_point)


def nearest_levels(x: Tensor, scale: Tensor, zero_point: Tensor) -> Quantised:
    levels = paddle.clip(x.round(), -zero_point, 255 - zero_point)
    return Quantised(levels, scale, zero_point)


def quantise(x: Tensor, scale: Any, zero_point: Any) -> Quantised:
    scale = with_dtype(scale, paddle.float32).reshape([])
    zero_point = with_dtype(zero_point, paddle.float32).reshape([])
    return nearest_levels(x * scale.reciprocal(), scale, zero_point)


def quantise_like(x: Tensor, other: Quantised) -> Quantised:
    return quantise(x, other.scale, other.zero_point)


def dequantise_all(x: Sequence[Quantised]) -> list[Tensor]:
    return [item.dequantise() for item in x]


def add_number(x: Quantised, number: Any, relu: bool = False) -> Quantised:
    """Moves the zero point, and widens the scale if that leaves the 8 bits."""
    shift = with_dtype(number, paddle.float64).reshape([]) / x.scale.astype("float64")
    shift = shift.round().astype("float32")
    moved = x.zero_point - shift
    span = paddle.maximum(moved, 255 - moved).clip(min=255)
    scale = (span.astype("float64") / 255 * x.scale.astype("float64")).astype("float32")
    levels = (x.levels + shift) * paddle.where(
        span > 255, x.scale * scale.reciprocal(), paddle.ones([])
    )
    return nearest_levels(F.relu(levels) if relu else levels, scale, moved.clip(0, 255))


def multiply_by_number(x: Quantised, number: Any, relu: bool = False) -> Quantised:
    """Changes the scale, and mirrors the levels for a negative number."""
    number = with_dtype(number, paddle.float64).reshape([])
    sign = number.sign().astype("float32")
    scale = (number.abs() * x.scale.astype("float64")).astype("float32")
    levels, zero_point = x.levels * sign, x.zero_point * sign - 255 * sign.clip(max=0)
    return Quantised(
        F.relu(levels) if relu else levels, scale + (1 - sign.abs()), zero_point
    )


class QuantisedWeights(nn.Layer):
    """Integer weights, and a scale and a bias for each output."""

    def __init__(self, shape: list[int], outputs: int, weight_dtype: str) -> None:
        super().__init__()
        self.register_buffer("weight", stored(shape, weight_dtype))
        self.register_buffer("weight_scale", stored([outputs]))
        self.register_buffer("bias", stored([outputs]))


class StaticallyQuantised(QuantisedWeights):
    """Also the scale and zero point of the result, which calibration has fixed."""

    def __init__(
        self, shape: list[int], outputs: int, relu: bool, weight_dtype: str
    ) -> None:
        super().__init__(shape, outputs, weight_dtype)
        self.relu = relu
        self.register_buffer("scale", stored([]))
        self.register_buffer("zero_point", stored([]))

    def requantise(self, sums: Tensor, x: Quantised, shape: list[int]) -> Quantised:
        """In the order of PyTorch's kernels, so that near ties round the same way."""
        unit = x.scale * self.weight_scale
        sums = sums + (self.bias / unit).reshape(shape)
        sums = sums * (unit / self.scale).reshape(shape)
        sums = F.relu(sums) if self.relu else sums
        return nearest_levels(sums, self.scale, self.zero_point)


class QuantisedLinear(StaticallyQuantised):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        relu: bool = False,
        weight_dtype: str = "int8",
    ) -> None:
        super().__init__([out_features, in_features], out_features, relu, weight_dtype)

    def forward(self, x: Quantised) -> Quantised:
        sums = paddle.matmul(x.levels, self.weight.astype("float32"), transpose_y=True)
        return self.requantise(sums, x, [-1])


class QuantisedConv(StaticallyQuantised):
    """Over as many axes as `kernel_size` has; transposed if `output_padding` is set."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sequence[int],
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        output_padding: Any = None,
        relu: bool = False,
        weight_dtype: str = "int8",
    ) -> None:
        options = {"stride": stride, "padding": padding, "dilation": dilation}
        shape = [out_channels, in_channels // groups, *kernel_size]
        functions = F.conv1d, F.conv2d, F.conv3d
        if output_padding is not None:
            options["output_padding"] = output_padding
            shape[:2] = in_channels, out_channels // groups
            functions = F.conv1d_transpose, F.conv2d_transpose, F.conv3d_transpose
        super().__init__(shape, out_channels, relu, weight_dtype)
        self.options = options | {"groups": groups}
        self.convolve = functions[len(kernel_size) - 1]

    def forward(self, x: Quantised) -> Quantised:
        sums = self.convolve(x.levels, self.weight.astype("float32"), **self.options)
        return self.requantise(sums, x, [-1] + [1] * (self.weight.ndim - 2))


def dynamic_linear(
    weight: Tensor, weight_scale: Tensor, bias: Tensor, top: int, x: Tensor
) -> Tensor:
    """Quantise `x` so that its range, with 0, spans `top` steps."""
    if 0 not in x.shape:
        low = x.min().clip(max=0).astype("float64")
        span = x.max().clip(min=0).astype("float64") - low
        zero_point = (-top * low / span.clip(min=1e-37)).round().astype("float32")
        # PyTorch allows no scale that would be subnormal in half precision.
        scale = (span / top).clip(min=6.1e-5).astype("float32")
        x = (x * scale.reciprocal() + zero_point).round().clip(0, 255) - zero_point
        weight_scale = scale * weight_scale
    return paddle.matmul(x, weight, transpose_y=True) * weight_scale + bias


class DynamicLinear(QuantisedWeights):
    """Takes and gives floats, and quantises each input on a scale of its own."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        reduce_range: bool = True,
        weight_dtype: str = "int8",
    ) -> None:
        super().__init__([out_features, in_features], out_features, weight_dtype)
        self.top = 127 if reduce_range else 255

    def unpacked(self) -> Callable[[Tensor], Tensor]:
        """The layer as a function, to call many times with one cast of the weight."""
        held = self.weight.astype("float32"), self.weight_scale, self.bias, self.top
        return functools.partial(dynamic_linear, *held)

    def forward(self, x: Tensor) -> Tensor:
        return self.unpacked()(x)


def fake_quantise(
    x: Tensor,
    scale: Any,
    zero_point: Any,
    quant_min: int,
    quant_max: int,
    axis: int | None = None,
) -> Tensor:
    """Round to the scale, but let the gradient through where nothing is clipped."""
    dtype, x = x.dtype, widen(x)
    shape = [] if axis is None else [-1] + [1] * (x.ndim - 1 - axis % x.ndim)
    scale = with_dtype(scale, paddle.float32).reshape(shape)
    inverse = with_dtype(scale.reciprocal(), x.dtype)
    zero_point = with_dtype(zero_point, x.dtype).reshape(shape)
    levels = (x.detach() * inverse).round() + zero_point
    clipped = levels.clip(quant_min, quant_max)
    passed = paddle.where(levels == clipped, x - x.detach(), paddle.zeros_like(x))
    out = (clipped - zero_point) * with_dtype(scale, x.dtype)
    return with_dtype(out + passed, dtype)
