"""Joining with PyTorch's type promotion, and splitting into views."""

import functools
from collections.abc import Sequence

import paddle

from x2gen.runtime.padding import pad
from x2gen.runtime.promotion import common_dtype, widen, with_dtype
from x2gen.runtime.shape import (
    at_least,
    broadcast_tensors,
    each_at_least,
    is_empty,
    slice_along,
)


def of_one_dtype(tensors: Sequence[paddle.Tensor]) -> list[paddle.Tensor]:
    """Each tensor in the dtype that holds them all, whatever their ranks."""
    found = {x.dtype for x in tensors}
    if len(found) == 1:
        return list(tensors)
    dtype = functools.reduce(common_dtype, found)
    return [with_dtype(x, dtype) for x in tensors]


def concat(tensors: Sequence[paddle.Tensor], axis: int = 0) -> paddle.Tensor:
    """Promotes mixed dtypes, and skips a tensor of shape [0] among any others."""
    if not isinstance(tensors, list | tuple):  # a list grown in a static graph's loop
        return paddle.concat(tensors, axis)
    tensors = of_one_dtype(tensors)
    kept = [x for x in tensors if x.ndim != 1 or not is_empty(x)]
    for x in tensors if kept and len(kept) < len(tensors) else ():
        if is_empty(x) and not x.stop_gradient:  # it still gets an empty gradient
            kept[0] = with_dtype(widen(kept[0]) - widen(x).sum(), x.dtype)
    if kept and kept[0].dtype == paddle.bfloat16:  # it has no kernel for the gradient
        return concat([x.astype("float32") for x in kept], axis).astype("bfloat16")
    return paddle.concat(kept, axis) if kept else tensors[0].clone()


def stack(tensors: Sequence[paddle.Tensor], axis: int = 0) -> paddle.Tensor:
    """Promotes mixed dtypes."""
    if not isinstance(tensors, list | tuple):  # a list grown in a static graph's loop
        return paddle.stack(tensors, axis)
    return paddle.stack(of_one_dtype(tensors), axis)


def hstack(tensors: Sequence[paddle.Tensor]) -> paddle.Tensor:
    """Promotes mixed dtypes."""
    tensors = each_at_least(tensors, 1)
    return concat(tensors, axis=1 if tensors[0].ndim > 1 else 0)


def chunk_cat(
    tensors: Sequence[paddle.Tensor], dim: int, num_chunks: int
) -> paddle.Tensor:
    """Each tensor zero-filled to `num_chunks` equal rows, and those joined."""
    dim %= tensors[0].ndim
    rows = []
    for x in tensors:
        sizes = [0, 0] * (x.ndim - 1 - dim) + [0, -x.shape[dim] % num_chunks]
        rows.append(pad(x, sizes).reshape([*x.shape[:dim], num_chunks, -1]))
    return concat(rows, dim + 1)


def column_stack(tensors: Sequence[paddle.Tensor]) -> paddle.Tensor:
    """Promotes mixed dtypes."""
    return concat([x if x.ndim > 1 else x.flatten()[:, None] for x in tensors], axis=1)


def block_diag(tensors: Sequence[paddle.Tensor]) -> paddle.Tensor:
    """Promotes mixed dtypes."""
    if not tensors:
        return paddle.zeros([1, 0])
    blocks = of_one_dtype(each_at_least(tensors, 2))
    widths = [block.shape[1] for block in blocks]
    rows = []
    for i, block in enumerate(blocks):
        left = paddle.zeros([block.shape[0], sum(widths[:i])], block.dtype)
        right = paddle.zeros([block.shape[0], sum(widths[i + 1 :])], block.dtype)
        rows.append(concat([left, block, right], axis=1))
    return concat(rows)


def meshgrid(
    tensors: Sequence[paddle.Tensor], indexing: str = "ij"
) -> list[paddle.Tensor]:
    """Also takes 0-dim tensors, any dtype, and the "xy" order."""
    axes = list(range(len(tensors)))
    if indexing == "xy" and len(axes) > 1:
        axes[0], axes[1] = 1, 0
    lines = []
    for axis, x in zip(axes, tensors):
        shape = [1] * len(axes)
        shape[axis] = at_least(x, 1).shape[0]
        lines.append(x.reshape(shape))
    return broadcast_tensors(lines)


def cartesian_prod(tensors: Sequence[paddle.Tensor]) -> paddle.Tensor:
    """Takes any dtype, and empty tensors."""
    if len(tensors) == 1:
        return tensors[0]
    return paddle.stack([grid.flatten() for grid in meshgrid(tensors)], axis=1)


def split_views(
    x: paddle.Tensor, sizes: Sequence[int], axis: int = 0
) -> list[paddle.Tensor]:
    """Paddle's `split` copies."""
    pieces, start = [], 0
    for size in sizes:
        pieces.append(slice_along(x, axis, start, start + size))
        start = start + size
    return pieces


def split_by_size(x: paddle.Tensor, size: int, axis: int = 0) -> list[paddle.Tensor]:
    """Views of `size` elements, the last of what is left. Paddle takes a count."""
    count = (x.shape[axis] + size - 1) // size if x.shape[axis] else 1
    if not isinstance(count, int):
        raise NotImplementedError("the number of pieces follows a free size")
    return split_views(x, [size] * count, axis)


def chunk(x: paddle.Tensor, chunks: int, axis: int = 0) -> list[paddle.Tensor]:
    """At most `chunks` views. Paddle's `chunk` copies, and must divide evenly."""
    size = (x.shape[axis] + chunks - 1) // chunks
    if isinstance(size, int) and size > 0:  # not a free size of a static graph
        return split_by_size(x, size, axis)
    return split_views(x, [size] * chunks, axis)


def tensor_split(
    x: paddle.Tensor, cuts: int | list[int], axis: int = 0
) -> list[paddle.Tensor]:
    """Views, in a number of near-equal pieces or between the given positions."""
    if isinstance(cuts, int):
        size, longer = divmod(x.shape[axis], cuts)
        return split_views(x, [size + (i < longer) for i in range(cuts)], axis)
    bounds = zip([None, *cuts], [*cuts, None])
    return [slice_along(x, axis, start, end) for start, end in bounds]


def hsplit(x: paddle.Tensor, cuts: int | list[int]) -> list[paddle.Tensor]:
    """Gives views."""
    return tensor_split(x, cuts, axis=1 if x.ndim > 1 else 0)
