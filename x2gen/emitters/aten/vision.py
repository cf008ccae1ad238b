"""torchvision's operators."""

from __future__ import annotations

from x2gen.emitters.expression import (
    Arg,
    Expr,
    choose,
    is_constant,
    ops,
    optional,
    paddle,
)
from x2gen.emitters.registry import pure

pure.helper("torchvision::nms torchvision::roi_align torchvision::box_iou_rotated")


# The second results serve torchvision's backward pass, and are dropped when unused.
@pure.emit("torchvision::roi_pool")
def _roi_pool(args: list[Arg]) -> tuple[Expr, Expr]:
    return ops.roi_pool(*args), ops.roi_pool_argmax(*args)


@pure.emit("torchvision::ps_roi_align")
def _ps_roi_align(args: list[Arg]) -> tuple[Expr, Expr]:
    x, rois, _, height, width, _ = args
    return ops.ps_roi_align(*args), ops.bin_channels(x, rois, height, width)


@pure.emit("torchvision::ps_roi_pool")
def _ps_roi_pool(args: list[Arg]) -> tuple[Expr, Expr]:
    x, rois, _, height, width = args
    return ops.ps_roi_pool(*args), ops.bin_channels(x, rois, height, width)


@pure.emit("torchvision::deform_conv2d")
def _deform_conv2d(args: list[Arg]) -> Expr:
    x, weight, offset, mask, bias, *sizes, groups, offset_groups, use_mask = args
    if not is_constant(use_mask):
        mask = choose(use_mask, mask, None)
    elif not use_mask:
        mask = None
    return paddle.vision.ops.deform_conv2d(
        x,
        offset,
        weight,
        bias,
        stride=optional(sizes[:2], [1, 1]),
        padding=optional(sizes[2:4], [0, 0]),
        dilation=optional(sizes[4:], [1, 1]),
        deformable_groups=optional(offset_groups, 1),
        groups=optional(groups, 1),
        mask=optional(mask),
    )
