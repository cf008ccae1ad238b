"""Sampling on a grid."""

import math
from collections.abc import Sequence

import paddle
import paddle.nn.functional as F

from x2gen.runtime.promotion import widen_half, with_dtype
from x2gen.runtime.windows import has_no_elements


def affine_grid(
    theta: paddle.Tensor, size: Sequence[int], align_corners: bool
) -> paddle.Tensor:
    """An axis of size 1 is sampled at its centre, also with `align_corners`."""
    wide = widen_half(theta)
    axes = len(size) - 2
    grid = wide[:, :, axes].reshape([-1, *[1] * axes, axes])
    for axis, count in enumerate(size[2:]):
        span = count - 1 if align_corners and count > 1 else count
        steps = (2 * paddle.arange(count) + 1 - count).astype(wide.dtype) / span
        column = wide[:, :, axes - 1 - axis].reshape([-1, *[1] * axes, axes])
        grid = grid + column * steps.reshape([-1, *[1] * (axes - axis)])
    return with_dtype(grid, theta.dtype)


def cubic_taps(
    grid: paddle.Tensor, size: int, padding_mode: str, align_corners: bool
) -> list[tuple[paddle.Tensor, paddle.Tensor]]:
    """The four places and weights along one axis."""
    span = size - 1 if align_corners else size
    points = (grid * span + (size - 1)) / 2
    floor = points.floor().detach()
    taps = []
    for offset in (-1, 0, 1, 2):
        place = floor.astype("int64") + offset
        gap = points - floor - offset if offset < 1 else floor + offset - points
        if offset in (0, 1):
            weight = (1.25 * gap - 2.25) * gap * gap + 1
        else:
            weight = -0.75 * (gap - 1) * (gap - 2) * (gap - 2)
        if padding_mode == "zeros":
            weight = weight * ((place >= 0) & (place < size)).astype(weight.dtype)
        elif padding_mode == "reflection" and span:
            place = place % (2 * span)
            place = paddle.minimum(place, span + size - 1 - place)
        taps.append((place.clip(0, size - 1), weight))
    return taps


def bicubic_sample(
    x: paddle.Tensor, grid: paddle.Tensor, padding_mode: str, align_corners: bool
) -> paddle.Tensor:
    height, width = x.shape[2:]
    pixels, points = x.flatten(2), grid.flatten(1, 2).unsqueeze(1)
    rows = cubic_taps(points[..., 1], height, padding_mode, align_corners)
    columns = cubic_taps(points[..., 0], width, padding_mode, align_corners)
    terms = [
        paddle.take_along_axis(pixels, row * width + column, 2) * (down * across)
        for row, down in rows
        for column, across in columns
    ]
    return paddle.add_n(terms).reshape([*x.shape[:2], *grid.shape[1:3]])


def held_at_edges(
    grid: paddle.Tensor, sizes: Sequence[int], padding_mode: str, align_corners: bool
) -> paddle.Tensor:
    """A point on the outermost pixels takes no gradient, where Paddle gives it one."""
    held = []
    for along, size in zip(grid.detach().unbind(-1), sizes[::-1]):
        place = ((along + 1) * (size - 1 if align_corners else size)) / 2
        place = place if align_corners else place - 0.5
        is_held = (place <= 0) | (place >= size - 1)
        if padding_mode == "reflection":
            is_held = is_held & (place >= 0) & (place <= size - 1)
        held.append(is_held.astype("int32"))
    return paddle.where(paddle.stack(held, -1) > 0, grid.detach(), grid)


def placed_at_edge(grid: paddle.Tensor, padding_mode: str) -> paddle.Tensor:
    """PyTorch pads NaN with the first pixel of an image, and the last of a volume."""
    size = grid.detach().abs()
    has_place = size <= math.inf if padding_mode == "border" else size < math.inf
    edge = paddle.full_like(grid, -1 if grid.ndim == 4 else 1)
    return paddle.where(has_place, grid, edge)


def grid_sample(
    x: paddle.Tensor,
    grid: paddle.Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> paddle.Tensor:
    """`F.grid_sample` lacks bicubic, and crashes if only the grid takes a gradient."""
    if has_no_elements(x) or has_no_elements(grid):
        return paddle.zeros([*x.shape[:2], *grid.shape[1:-1]], x.dtype)
    image, points = widen_half(x), widen_half(grid)
    if mode == "bicubic":
        out = bicubic_sample(image, points, padding_mode, align_corners)
    else:
        if paddle.in_dynamic_mode() and image.stop_gradient and not grid.stop_gradient:
            image = image.detach()
            image.stop_gradient = False
        if padding_mode != "zeros":
            points = placed_at_edge(points, padding_mode)
        if padding_mode != "zeros" and not grid.stop_gradient:
            points = held_at_edges(points, x.shape[2:], padding_mode, align_corners)
        out = F.grid_sample(image, points, mode, padding_mode, align_corners)
        if padding_mode == "zeros" and x.ndim == 5:
            out = out.masked_fill(~points.isfinite().all(-1).unsqueeze(1), 0.0)
    return with_dtype(out, x.dtype)


def grid_sampler(
    x: paddle.Tensor,
    grid: paddle.Tensor,
    interpolation_mode: int,
    padding_mode: int,
    align_corners: bool,
) -> paddle.Tensor:
    """The modes are given by PyTorch's numbers."""
    mode = ("bilinear", "nearest", "bicubic")[interpolation_mode]
    padding = ("zeros", "border", "reflection")[padding_mode]
    return grid_sample(x, grid, mode, padding, align_corners)
