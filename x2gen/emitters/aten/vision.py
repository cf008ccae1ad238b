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
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import dtype, inputs, rank
from x2gen.emitters.rules.results import Result

_MAPS = Result(dtype.same, rank.exactly(4))
_with_places = pure.of(result=_MAPS.then(Result(dtype.fixed("int32"), rank.exactly(4))))

pure.helper("torchvision::nms", result=Result(dtype.fixed("int64"), rank.exactly(1)))
pure.helper("torchvision::roi_align", result=_MAPS)
pure.helper(
    "torchvision::box_iou_rotated",
    result=Result(dtype.fixed("float32"), rank.exactly(2)),
)


# The second results serve torchvision's backward pass, and are dropped when unused.
@_with_places.emit("torchvision::roi_pool")
def _roi_pool(args: list[Arg]) -> tuple[Expr, Expr]:
    return ops.roi_pool(*args), ops.roi_pool_argmax(*args)


@_with_places.emit("torchvision::ps_roi_align")
def _ps_roi_align(args: list[Arg]) -> tuple[Expr, Expr]:
    x, rois, _, height, width, _ = args
    return ops.ps_roi_align(*args), ops.bin_channels(x, rois, height, width)


@_with_places.emit("torchvision::ps_roi_pool")
def _ps_roi_pool(args: list[Arg]) -> tuple[Expr, Expr]:
    x, rois, _, height, width = args
    return ops.ps_roi_pool(*args), ops.bin_channels(x, rois, height, width)


@pure.emit("torchvision::deform_conv2d", result=_MAPS)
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


declare("torchvision::deform_conv2d", takes=inputs.convolved())
