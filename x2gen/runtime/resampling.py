"""Resizing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

from x2gen.runtime.activation import seen_finite
from x2gen.runtime.pooling import adaptive_avg_pool
from x2gen.runtime.promotion import widen, with_dtype
from x2gen.runtime.windows import PerAxis, has_no_elements, per_axis


def interpolate(
    x: paddle.Tensor,
    size: PerAxis | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = False,
    recompute_scale_factor: bool | None = False,
    antialias: bool = False,
) -> paddle.Tensor:
    """`F.interpolate` lacks some modes, and is wrong for some sizes."""
    axes = x.ndim - 2
    scales = per_axis(scale_factor, axes)
    if size is None:
        size = [scaled_size(n, scale) for n, scale in zip(x.shape[2:], scales)]
    if mode == "area":
        return adaptive_avg_pool(x, per_axis(size, axes))
    if recompute_scale_factor:
        scales = [None] * axes
    return resize(x, per_axis(size, axes), scales, mode, bool(align_corners), antialias)


def scaled_size(size: int, scale: float) -> int:
    """A whole scale needs no rounding, so a static graph's size can stay unknown."""
    return size * int(scale) if scale % 1 == 0 else int(size * scale)


def resize(
    x: paddle.Tensor,
    size: list[int],
    scales: list[float | None],
    mode: str,
    align_corners: bool,
    antialias: bool,
) -> paddle.Tensor:
    """A scale, where one is given, places the samples instead of the ratio of sizes."""
    if has_no_elements(x):
        return paddle.zeros([*x.shape[:2], *size], x.dtype)
    scales = [None] * len(size) if align_corners else scales
    if not (x.is_floating_point() or mode.startswith("nearest")):
        return resize_bytes(x, size, scales, mode, align_corners, antialias)
    out = widen(x)
    if mode == "bilinear" and not antialias and not paddle.in_dynamic_mode():
        kept = lone_kept_axis(out, size, scales)
        if kept is not None:
            return with_dtype(resize_lines(out, kept, size, align_corners), x.dtype)
    sizes = [pair for pair in zip(size, x.shape[2:]) if set(map(type, pair)) == {int}]
    may_spread = False
    if "linear" in mode and not antialias and any(new == old for new, old in sizes):
        # Along an axis that stays, PyTorch blends a value with itself, so that an
        # infinity becomes NaN. Paddle's kernel blends it into its neighbour too.
        may_spread = len(sizes) == len(size) and not seen_finite(out)
        out = out + out.detach() * 0
    if not (antialias or may_spread) and fits_resize_kernel(out, size, scales, mode):
        out = F.interpolate(out, size, mode=mode, align_corners=align_corners)
        return with_dtype(out, x.dtype)
    if not all(isinstance(n, int) for n in (*size, *x.shape[2:])):
        if x.ndim == 3 and mode in ("nearest", "linear") and not antialias:
            # A free length of a static graph, which only the 2-D kernel takes.
            kind, size = mode.replace("linear", "bilinear"), [1, *size]
            if fits_resize_kernel(out.unsqueeze(2), size, [None, *scales], kind):
                out = F.interpolate(out.unsqueeze(2), size, None, kind, align_corners)
                return with_dtype(out.squeeze(2), x.dtype)
        raise NotImplementedError(f"this {mode} resizing needs sizes that are not free")
    real = np.float64 if x.dtype == paddle.float64 else np.float32
    # Picking along the last axis is slow, so it is done while the tensor is small.
    grows = size[-1] > x.shape[-1]
    for axis in range(2, x.ndim)[:: -1 if grows else 1]:
        old, new, scale = x.shape[axis], size[axis - 2], scales[axis - 2]
        step = sample_step(old, new, scale, align_corners, real)
        if mode.startswith("nearest"):
            is_small = len(size) == 2 and sum(size) <= 128
            places = nearest_places(old, new, step, mode, is_small)
            out = paddle.index_select(out, paddle.to_tensor(places), axis)
        elif old == new and (antialias or mode != "bicubic"):
            out = out.clone()
        elif antialias:
            out = blend_axis(out, axis, *filtered_taps(old, new, step, mode))
        else:
            out = blend_axis(out, axis, *point_taps(new, step, mode, align_corners))
    return with_dtype(out, x.dtype)


def lone_kept_axis(
    x: paddle.Tensor, size: list[int], scales: list[float | None]
) -> int | None:
    """In a static graph with a free size, the height or width that surely stays."""
    pairs = list(zip(size, x.shape[2:]))
    fixed = [isinstance(new, int) and isinstance(old, int) for new, old in pairs]
    if all(fixed) or not fits_resize_kernel(x, size, scales, "bilinear"):
        return None
    if scales[0] == 1 or (fixed[0] and size[0] == x.shape[2]):
        return 2
    return 3 if scales[1] == 1 or (fixed[1] and size[1] == x.shape[3]) else None


def resize_lines(
    x: paddle.Tensor, kept: int, size: list[int], align_corners: bool
) -> paddle.Tensor:
    """Each row or column is an image of its own, so that no NaN reaches the next."""
    lines = x if kept == 2 else x.transpose([0, 1, 3, 2])
    shape = [*lines.shape[:3], size[3 - kept]]
    lines = lines.flatten(1, 2).unsqueeze(2)
    out = F.interpolate(lines, [1, shape[3]], None, "bilinear", align_corners)
    out = out.reshape(shape)
    return out if kept == 2 else out.transpose([0, 1, 3, 2])


def sample_step(
    old: int, new: int, scale: float | None, align_corners: bool, real: Any
) -> np.floating:
    if align_corners:
        return real(old - 1) / real(new - 1) if new > 1 else real(0)
    return real(1 / scale) if scale else real(old) / real(new)


def resize_bytes(
    x: paddle.Tensor,
    size: list[int],
    scales: list[float | None],
    mode: str,
    align_corners: bool,
    antialias: bool,
) -> paddle.Tensor:
    """PyTorch blends with 16-bit weights, and rounds the rows before the columns."""
    if x.dtype != paddle.uint8 or x.ndim != 4:
        raise TypeError(f"{mode} resizing of {x.dtype} is not supported")
    if not all(isinstance(n, int) for n in (*size, *x.shape[2:])):
        raise NotImplementedError(f"this {mode} resizing needs sizes that are not free")
    out = x.astype("float64")
    for axis in (3, 2):
        old, new = x.shape[axis], size[axis - 2]
        if old != new:
            step = sample_step(old, new, scales[axis - 2], align_corners, np.float64)
            if antialias:
                places, weights = filtered_taps(old, new, step, mode)
            else:
                places, weights = point_taps(new, step, mode, align_corners)
            weights = fixed_point(places.clip(0, old - 1), weights)
            out = (blend_axis(out, axis, places, weights) + 0.5).floor().clip(0, 255)
    return out.astype("uint8")


def fixed_point(places: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Rounded to as many bits as the largest allows. Taps of one place are joined."""
    weights, largest = weights.copy(), weights.max()
    for tap in range(1, weights.shape[1]):
        repeats = places[:, tap] == places[:, tap - 1]
        weights[repeats, tap] += weights[repeats, tap - 1]
        weights[repeats, tap - 1] = 0
        largest = max(largest, weights.max())
    bits = sum(largest * 2**n + 0.5 < 2**15 for n in range(1, 23))
    return np.trunc(weights * 2**bits + np.copysign(0.5, weights)) / 2**bits


def fits_resize_kernel(
    x: paddle.Tensor, size: list[int], scales: list[float | None], mode: str
) -> bool:
    if x.ndim != 4 or not x.is_floating_point():
        return False
    if not all(isinstance(n, int) for n in (*size, *x.shape[2:])):
        # Only a static graph has unknown sizes, and only this kernel takes them.
        return mode != "nearest-exact" and not any(s and s % 1 for s in scales)
    if any(s and new != old * s for s, new, old in zip(scales, size, x.shape[2:])):
        return False
    if mode == "nearest":
        ratios = [new / old for new, old in zip(size, x.shape[2:])]
        return all(math.log2(ratio) % 1 == 0 for ratio in ratios)
    # The kernel places its samples in float32, whatever the dtype.
    is_precise = x.dtype == paddle.float32
    return mode in ("bilinear", "bicubic") and min(size) > 1 and is_precise


def nearest_places(
    old: int, new: int, step: np.floating, mode: str, is_small: bool
) -> np.ndarray:
    """Rounded as in PyTorch, which has another kernel for small images."""
    numbers = np.arange(new, dtype="int64")
    if is_small and mode == "nearest" and new in (old, 2 * old):
        return numbers * old // new
    step = np.float32(step) if is_small else step
    if mode == "nearest":
        places = numbers * np.float64(step)
    elif is_small:
        places = (numbers + 0.5) * np.float64(step)
    else:
        places = ((numbers + 0.5) * np.float64(step) - 0.5).astype(step.dtype) + 0.5
    return np.minimum(places.astype("float32").astype("int64"), old - 1)


def cubic_weight(distance: np.ndarray, a: float) -> np.ndarray:
    """Keys' cubic convolution kernel, for distances up to 2."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (distance - 1) * (distance - 2) * (distance - 2)
    return np.where(distance < 1, near, far * (distance < 2))


def point_taps(
    new: int, step: np.floating, mode: str, align_corners: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The places and weights, both `[new, taps]`, of interpolation at points."""
    shift = 0.0 if align_corners else 0.5
    points = (np.arange(new)[:, None] + shift) * np.float64(step) - shift
    points = points.astype(step.dtype)
    if mode == "bicubic":
        places = np.floor(points) + np.arange(-1, 3)
        return places, cubic_weight(abs(places - points), -0.75)
    points = points.clip(0)
    places = np.floor(points) + np.arange(2)
    return places, 1 - abs(places - points)


def filtered_taps(
    old: int, new: int, step: np.floating, mode: str
) -> tuple[np.ndarray, np.ndarray]:
    """The same for a filter that widens as the image shrinks."""
    width = max(float(step), 1.0)
    reach = {"bilinear": 1, "bicubic": 2, "lanczos": 3}[mode] * width
    centres = (np.arange(new)[:, None] + 0.5) * float(step)
    places = np.floor(centres - reach + 0.5) + np.arange(2 * math.ceil(reach) + 1)
    distance = abs(places + 0.5 - centres) / width
    if mode == "bilinear":
        weights = (1 - distance).clip(0)
    elif mode == "bicubic":
        weights = cubic_weight(distance, -0.5)
    else:
        weights = np.sinc(distance) * np.sinc(distance / 3) * (distance < 3)
    weights = weights * ((places >= 0) & (places < old))
    totals = weights.sum(1, keepdims=True)
    return places, weights / np.where(totals == 0, 1, totals)


def blend_axis(
    x: paddle.Tensor, axis: int, places: np.ndarray, weights: np.ndarray
) -> paddle.Tensor:
    places = places.clip(0, x.shape[axis] - 1).astype("int64")
    shape = [-1, *[1] * (x.ndim - axis - 1)]
    terms = [
        paddle.index_select(x, paddle.to_tensor(column.copy()), axis)
        * paddle.to_tensor(factors.reshape(shape), x.dtype)
        for column, factors in zip(places.T, weights.T)
    ]
    return paddle.add_n(terms)


class Upsample(nn.Layer):
    """`interpolate` as a layer."""

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.options = options

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return interpolate(x, **self.options)
