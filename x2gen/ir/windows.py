"""Sliding windows and resizing: the settings for which Paddle's own kernels are exact."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

# Paddle's normalisation kernels reject a larger one.
LARGEST_EPSILON = 1e-3


def spread(values: Any, axes: int) -> list[Any]:
    """One value for each axis, from one for all of them."""
    listed = list(values) if isinstance(values, list | tuple) else [values]
    return listed * axes if len(listed) == 1 else listed


def compact(values: Sequence[Any]) -> Any:
    """One number where all axes have the same, else a tuple."""
    return values[0] if len(set(values)) == 1 else tuple(values)


def keeps_last_window(kernel: list[int], stride: list[int], padding: list[int]) -> bool:
    """Whether `ceil_mode` never starts a window in the padding, where PyTorch drops it."""
    return all(s + p <= k for k, s, p in zip(kernel, stride, padding))


def resizes_alike(mode: str, size: Any, scale_factor: Any, rank: int | None) -> bool:
    """Whether `F.interpolate` is right for an input of any size."""
    if mode == "nearest":
        return (
            size is None
            and rank in (4, 5)
            and all(scale in (2, 4, 8, 16, 32) for scale in spread(scale_factor, 1))
        )
    if mode not in ("bilinear", "bicubic"):
        return False
    if size is not None:
        return min(spread(size, 1)) > 1
    return all(scale >= 2 and scale % 1 == 0 for scale in spread(scale_factor, 1))
