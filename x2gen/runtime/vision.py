"""torchvision's operators on boxes. A row of `rois` is an image's number and a box."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

from x2gen.runtime.promotion import widen, with_dtype
from x2gen.runtime.shape import is_empty


def nms(
    dets: paddle.Tensor, scores: paddle.Tensor, iou_threshold: float
) -> paddle.Tensor:
    """Of boxes with equal scores the first is kept, where Paddle keeps another."""
    if is_empty(dets):
        return paddle.zeros([0], "int64")
    # Paddle rounds the threshold to float32, which must not change a comparison.
    limit = np.float32(iou_threshold)
    if dets.dtype == paddle.float64 and float(limit) < iou_threshold:
        limit = np.nextafter(limit, np.float32(2))
    if dets.dtype != paddle.float64 and float(limit) > iou_threshold:
        limit = np.nextafter(limit, np.float32(-1))
    order = widen(scores).argsort(descending=True, stable=True)
    return order.gather(paddle.vision.ops.nms(widen(dets).gather(order), float(limit)))


def pool_by_image(
    pool: Callable[..., paddle.Tensor],
    x: paddle.Tensor,
    rois: paddle.Tensor,
    size: tuple[int, int],
    scale: float,
    *options: Any,
) -> paddle.Tensor:
    """Paddle wants the boxes sorted by image, with a count for each."""
    if is_empty(rois):
        return paddle.zeros([0, x.shape[1], *size], x.dtype)
    images = rois[:, 0].astype("int64")
    order = images.argsort(stable=True)
    counts = (images == paddle.arange(x.shape[0])[:, None]).sum(1).astype("int32")
    boxes = widen(rois.detach()).gather(order)[:, 1:]
    # Paddle rounds the scale to float32, and takes none that a graph computes.
    if boxes.dtype == paddle.float64 or paddle.is_tensor(scale):
        boxes, scale = boxes * with_dtype(scale, boxes.dtype), 1.0
    pooled = pool(widen(x), boxes, counts, size, scale, *options)
    return with_dtype(pooled.gather(order.argsort()), x.dtype)


def roi_align(
    x: paddle.Tensor,
    rois: paddle.Tensor,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int,
    aligned: bool,
) -> paddle.Tensor:
    """Takes the boxes in any order, and gives 0 for one that holds no sample."""
    options = (pooled_height, pooled_width), spatial_scale, sampling_ratio, aligned
    pooled = pool_by_image(paddle.vision.ops.roi_align, x, rois, *options)
    return (
        fill_flat_boxes(pooled, rois, 0) if aligned and sampling_ratio <= 0 else pooled
    )


def fill_flat_boxes(
    pooled: paddle.Tensor, rois: paddle.Tensor, value: float
) -> paddle.Tensor:
    is_flat = (widen(rois[:, 3:]) <= widen(rois[:, 1:3])).any(1)
    filled = widen(pooled).masked_fill(is_flat[:, None, None, None], value)
    return with_dtype(filled, pooled.dtype)


def roi_pool(
    x: paddle.Tensor, rois: paddle.Tensor, scale: float, height: int, width: int
) -> paddle.Tensor:
    """Takes the boxes in any order."""
    return pool_by_image(paddle.vision.ops.roi_pool, x, rois, (height, width), scale)


def bin_members(
    edges: paddle.Tensor, scale: float, bins: int, size: int, extra: int
) -> paddle.Tensor:
    """Whether each pixel of an axis lies in each bin of each box: [boxes, bins, size].

    `edges` has each box's first and last coordinate; `extra` is 1 if the last counts.
    """
    scaled = widen(edges.detach()) * scale
    start, end = (scaled.sign() * (scaled.abs() + 0.5).floor()).split(2, axis=1)
    step = (end - start + extra).clip(min=1) / paddle.full([], bins, scaled.dtype)
    cuts = paddle.arange(bins + 1, dtype=scaled.dtype) * step
    low, high = cuts[:, :-1].floor() + start, cuts[:, 1:].ceil() + start
    pixels = paddle.arange(size, dtype=scaled.dtype)
    high = high.clip(max=size - 1 + extra)
    return (pixels >= low[..., None]) & (pixels < high[..., None])


def roi_pool_argmax(
    x: paddle.Tensor, rois: paddle.Tensor, scale: float, height: int, width: int
) -> paddle.Tensor:
    """Where in its channel each result of `roi_pool` lies, or -1 for an empty bin."""
    rows = bin_members(rois[:, 2::2], scale, height, x.shape[2], 1)
    columns = bin_members(rois[:, 1::2], scale, width, x.shape[3], 1)
    found = paddle.zeros([rois.shape[0], x.shape[1], height, width], "int32")
    for box in range(rois.shape[0]):
        inside = (rows[box, :, None, :, None] & columns[box, :, None]).flatten(2)
        image = widen(x[int(rois[box, 0])]).flatten(1)[:, None, None]
        best = paddle.where(inside, image, paddle.full([], -math.inf, image.dtype))
        found[box] = best.argmax(-1, dtype="int32").masked_fill(~inside.any(-1), -1)
    return found


def bin_channels(
    x: paddle.Tensor, rois: paddle.Tensor, height: int, width: int
) -> paddle.Tensor:
    """The channel that each bin of a position-sensitive pool reads."""
    channels = paddle.arange(x.shape[1], dtype="int32").reshape([-1, height, width])
    return channels.expand([rois.shape[0], *channels.shape])


def ps_roi_align(
    x: paddle.Tensor,
    rois: paddle.Tensor,
    scale: float,
    height: int,
    width: int,
    sampling_ratio: int,
) -> paddle.Tensor:
    """`roi_align` in which each bin reads a channel of its own."""
    pooled = roi_align(x, rois, scale, height, width, sampling_ratio, True)
    bins = height * width
    shape = [rois.shape[0], x.shape[1] // bins]
    own = pooled.reshape([*shape, bins * bins])[:, :, :: bins + 1].clone()
    own = own.reshape([*shape, height, width])
    return own if sampling_ratio > 0 else fill_flat_boxes(own, rois, math.nan)


def ps_roi_pool(
    x: paddle.Tensor, rois: paddle.Tensor, scale: float, height: int, width: int
) -> paddle.Tensor:
    """Paddle's `psroi_pool` rounds the boxes another way."""
    grouped = widen(x).unflatten(1, [x.shape[1] // (height * width), height, width])
    pooled = paddle.zeros([rois.shape[0], *grouped.shape[1:4]], grouped.dtype)
    for image in range(x.shape[0]):
        boxes = (rois[:, 0].astype("int64") == image).nonzero().flatten()
        if not is_empty(boxes):
            own = rois.gather(boxes)
            rows = bin_members(own[:, 2::2], scale, height, x.shape[2], 0)
            columns = bin_members(own[:, 1::2], scale, width, x.shape[3], 0)
            rows, columns = rows.astype(pooled.dtype), columns.astype(pooled.dtype)
            strips = paddle.einsum("cijhw,kih->kcijw", grouped[image], rows)
            sums = (strips * columns[:, None, None]).sum(-1)
            areas = rows.sum(-1)[:, None, :, None] * columns.sum(-1)[:, None, None]
            pooled = paddle.scatter(pooled, boxes, sums / areas.clip(min=1))
    return with_dtype(pooled, x.dtype)


def box_iou_rotated(boxes1: paddle.Tensor, boxes2: paddle.Tensor) -> paddle.Tensor:
    """The IoU of each pair of boxes (x, y, width, height, degrees anticlockwise)."""
    if is_empty(boxes1) or is_empty(boxes2):
        return paddle.zeros([boxes1.shape[0], boxes2.shape[0]], "float32")
    x1, y1, w1, h1, turn1 = boxes1.astype("float64")[:, None, :, None].unbind(2)
    x2, y2, w2, h2, turn2 = boxes2.astype("float64")[None, :, :, None].unbind(2)
    # The second box's outline, in the frame in which the first stands upright.
    signs = paddle.to_tensor([[1, -1, -1, 1, 1], [1, 1, -1, -1, 1]], "float64") / 2
    xs, ys = rotated(signs[0] * w2, signs[1] * h2, -turn2)
    xs, ys = rotated(xs + x2 - x1, ys + y2 - y1, turn1)
    shared = area_within(xs, ys, w1.abs() / 2, h1.abs() / 2)
    first, second = (w1 * h1)[..., 0], (w2 * h2)[..., 0]
    has_area = (first >= 1e-14) & (second >= 1e-14)
    iou = shared / (first + second - shared)
    return iou.masked_fill(~has_area, 0).astype("float32")


def rotated(
    xs: paddle.Tensor, ys: paddle.Tensor, degrees: paddle.Tensor
) -> tuple[paddle.Tensor, paddle.Tensor]:
    angle = degrees * (math.pi / 180)
    return xs * angle.cos() - ys * angle.sin(), xs * angle.sin() + ys * angle.cos()


def area_within(
    xs: paddle.Tensor, ys: paddle.Tensor, right: paddle.Tensor, top: paddle.Tensor
) -> paddle.Tensor:
    """The part of a closed outline's area that lies in a box around the origin.

    Pressed into the box, the outline encloses just that. It then bends only where it
    crossed the line of one of the box's sides.
    """
    right, top = right[..., None], top[..., None]
    x, y = xs[..., :-1, None], ys[..., :-1, None]
    dx, dy = xs[..., 1:, None] - x, ys[..., 1:, None] - y
    crossings = [(right - x) / dx, (-right - x) / dx, (top - y) / dy, (-top - y) / dy]
    stops = paddle.concat([paddle.zeros_like(x), paddle.ones_like(x), *crossings], -1)
    stops = stops.nan_to_num().clip(0, 1).sort(-1)
    x = (x + stops * dx).maximum(-right).minimum(right)
    y = (y + stops * dy).maximum(-top).minimum(top)
    twice = x[..., :-1] * y[..., 1:] - x[..., 1:] * y[..., :-1]
    return twice.sum([-2, -1]).abs() / 2
