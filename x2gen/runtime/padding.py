"""Padding as slices joined to the tensor."""

from collections.abc import Sequence

import paddle

from x2gen.runtime.shape import slice_along


def pad(
    x: paddle.Tensor,
    sizes: Sequence[int],
    mode: str = "constant",
    value: complex | None = None,
) -> paddle.Tensor:
    """`sizes` starts at the last axis, and a negative one crops. Faster than `F.pad`."""
    given = x
    for pair in range(len(sizes) // 2):
        axis, before, after = x.ndim - 1 - pair, sizes[2 * pair], sizes[2 * pair + 1]
        if mode == "circular":  # the only mode that wraps what is left after cropping
            x = crop_axis(x, axis, before, after)
        pieces = [x]
        if may_be_positive(before):
            pieces.insert(0, pad_margin(x, axis, before, True, mode, value or 0))
        if may_be_positive(after):
            pieces.append(pad_margin(x, axis, after, False, mode, value or 0))
        if len(pieces) > 1:
            x = paddle.concat(pieces, axis)
        if mode != "circular":
            x = crop_axis(x, axis, before, after)
    return x.clone() if x is given else x


def may_be_positive(size: int) -> bool:
    """A static graph's free size is a tensor, and is not branched on."""
    return not isinstance(size, int) or size > 0


def crop_axis(x: paddle.Tensor, axis: int, before: int, after: int) -> paddle.Tensor:
    """Apply the negative sizes."""
    if not (may_be_positive(-before) or may_be_positive(-after)):
        return x
    start, cut = (abs(before) - before) // 2, (abs(after) - after) // 2
    return slice_along(x, axis, start, x.shape[axis] - cut).clone()


def pad_margin(
    x: paddle.Tensor, axis: int, size: int, is_left: bool, mode: str, value: complex
) -> paddle.Tensor:
    size, length = (abs(size) + size) // 2, x.shape[axis]
    shape = [*x.shape[:axis], size, *x.shape[axis + 1 :]]
    if mode == "constant":
        return paddle.full(shape, value, x.dtype)
    if mode == "replicate":
        start = 0 if is_left else length - 1
        return slice_along(x, axis, start, start + 1).expand(shape)
    if mode == "circular":
        start = length - size if is_left else 0
        return slice_along(x, axis, start, start + size)
    start = 1 if is_left else length - 1 - size
    mirrored = slice_along(x, axis, start, start + size)
    return slice_along(mirrored, axis, None, None, -1)
