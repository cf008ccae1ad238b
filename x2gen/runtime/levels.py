"""Between real values and quantisation levels that are ordinary integer tensors.

Each step is in the dtype that PyTorch takes for it, so that near ties round alike.
"""

from typing import Any

import paddle
from paddle import Tensor

from x2gen.runtime.promotion import promote, widen, widen_half, with_dtype


def to_levels(x: Tensor, low: Any, high: Any, dtype: Any) -> Tensor:
    bounds = [with_dtype(bound, x.dtype) for bound in (low, high)]
    return x.detach().round().clip(*bounds).astype(dtype)


def promoted_product(a: Tensor, b: Tensor) -> Tensor:
    a, b = promote(a, b)
    return with_dtype(widen(a) * widen(b), a.dtype)


def promoted_sum(a: Tensor, b: Tensor, sign: int = 1) -> Tensor:
    a, b = promote(a, b)
    return with_dtype(widen(a) + widen(b) * sign, a.dtype)


def times_inverse(x: Tensor, scales: Tensor) -> Tensor:
    return promoted_product(x, with_dtype(widen(scales).reciprocal(), scales.dtype))


def per_channel(values: Tensor, x: Tensor, axis: int) -> Tensor:
    return values.reshape([-1] + [1] * (x.ndim - 1 - axis % x.ndim))


def quantise_per_tensor(
    x: Tensor, scale: Any, zero_point: Any, quant_min: Any, quant_max: Any, dtype: Any
) -> Tensor:
    inverse = with_dtype(scale, paddle.float64).reshape([]).reciprocal()
    levels = (widen_half(x) * inverse.astype("float32")).round()
    levels = levels + with_dtype(zero_point, paddle.float32).reshape([])
    return to_levels(levels, quant_min, quant_max, dtype)


def dequantise_per_tensor(
    x: Tensor, scale: Any, zero_point: Any, out_dtype: Any = None
) -> Tensor:
    real = x.astype(out_dtype or "float32")
    wide = widen(real)
    scale, zero_point = [
        with_dtype(n, wide.dtype).reshape([]) for n in (scale, zero_point)
    ]
    return with_dtype((wide - zero_point) * scale.detach(), real.dtype)


def quantise_per_channel(
    x: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    axis: int,
    quant_min: int,
    quant_max: int,
    dtype: Any,
) -> Tensor:
    levels = times_inverse(widen_half(x), per_channel(scales, x, axis)).round()
    return to_levels(
        promoted_sum(levels, per_channel(zero_points, x, axis)),
        quant_min,
        quant_max,
        dtype,
    )


def dequantise_per_channel(
    x: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    axis: int,
    out_dtype: Any = None,
) -> Tensor:
    zero_points = None if zero_points is None else per_channel(zero_points, x, axis)
    return dequantise_per_token(
        x, per_channel(scales, x, axis), zero_points, out_dtype or "float32"
    )


def quantise_per_token(
    x: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    quant_min: int,
    quant_max: int,
    dtype: Any,
) -> Tensor:
    return to_levels(
        widen(promoted_sum(times_inverse(x, scales), zero_points)),
        quant_min,
        quant_max,
        dtype,
    )


def dequantise_per_token(
    x: Tensor, scales: Tensor, zero_points: Tensor | None, output_dtype: Any
) -> Tensor:
    x = x if zero_points is None else promoted_sum(x, zero_points, -1)
    return promoted_product(x, scales).astype(output_dtype)


def in_groups(
    x: Tensor, scales: Tensor, zero_points: Tensor | None, size: int
) -> tuple[Tensor, Tensor, Any]:
    """A row for each group. A group is at most as long as the last axis."""
    zero_points = None if zero_points is None else zero_points.reshape([-1, 1])
    return x.reshape([-1, min(size, x.shape[-1])]), scales.reshape([-1, 1]), zero_points


def quantise_per_channel_group(
    x: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    quant_min: int,
    quant_max: int,
    dtype: Any,
    group_size: int,
) -> Tensor:
    rows = in_groups(x, scales, zero_points, group_size)
    return quantise_per_token(*rows, quant_min, quant_max, dtype).reshape(x.shape)


def dequantise_per_channel_group(
    x: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    group_size: int,
    output_dtype: Any,
) -> Tensor:
    rows = in_groups(x, scales, zero_points, group_size)
    return dequantise_per_token(*rows, output_dtype).reshape(x.shape)


def range_with_zero(x: Tensor) -> tuple[Tensor, Tensor]:
    """Along the last axis."""
    x = widen(x)
    return x.min(-1, True).clip(max=0), x.max(-1, True).clip(min=0)


def exact_quotient(x: Tensor, number: float) -> Tensor:
    """Paddle would multiply by the inverse, and round twice."""
    return x / paddle.full([], number, x.dtype)


def affine_scale(
    x: Tensor, quant_min: int, quant_max: int, eps: float
) -> tuple[Tensor, Tensor]:
    low, high = range_with_zero(x.flatten())
    scale = exact_quotient(high - low, quant_max - quant_min).clip(min=eps)
    zero_point = to_levels(
        quant_min - (low / scale).round(), quant_min, quant_max, "int64"
    )
    return scale.astype("float64"), zero_point


def symmetric_scale(
    x: Tensor, quant_min: int, quant_max: int, eps: float, dtype: Any
) -> tuple[Tensor, Tensor]:
    reach = widen(x).abs().max().reshape([1])
    scale = exact_quotient(reach, (quant_max - quant_min) / 2).clip(min=eps)
    middle = 128 if dtype in ("uint8", paddle.uint8) else 0
    return scale.astype("float64"), paddle.full([1], middle, "int64")


def affine_token_scales(x: Tensor) -> tuple[Tensor, Tensor]:
    low, high = range_with_zero(x)
    scale = exact_quotient(high - low, 255).clip(min=2**-23)
    low, high = low / scale, high / scale
    zero_point = paddle.where((low - 128) + (high + 127) > 0, -128 - low, 127 - high)
    return scale.astype("float64"), to_levels(zero_point, -128, 127, "int64")


def symmetric_token_scales(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = exact_quotient(widen(x).abs().amax(-1, True).clip(min=1e-5), 127)
    scale = scale if x.dtype == paddle.float16 else with_dtype(scale, x.dtype)
    return scale, paddle.zeros_like(scale)
