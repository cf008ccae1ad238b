"""Reading by index tensors and masks."""

from collections.abc import Sequence

import paddle

from x2gen.runtime.promotion import with_dtype
from x2gen.runtime.shape import at_least, broadcast_tensors, is_empty


def nonzero(x: paddle.Tensor) -> paddle.Tensor:
    """Also takes a 0-dim tensor, and any dtype."""
    mask = x != 0 if x.is_complex() else with_dtype(x, paddle.bool)
    return mask.nonzero() if x.ndim else mask.reshape([1]).nonzero()[:, :0]


def nonzero_columns(x: paddle.Tensor) -> list[paddle.Tensor]:
    """The positions of the non-zero elements, one tensor an axis."""
    return nonzero(x if x.ndim else x.reshape([1])).unbind(1)


def nonzero_static(x: paddle.Tensor, size: int, fill_value: int = -1) -> paddle.Tensor:
    """`nonzero`, cut or filled to `size` rows."""
    filler = paddle.full([size, x.ndim], fill_value, "int64")
    return paddle.concat([nonzero(x), filler])[:size]


def within(index: paddle.Tensor, size: int, wraps: bool = False) -> paddle.Tensor:
    """The index in int64, counted from the start. It raises if it is out of range."""
    index = with_dtype(index, paddle.int64)
    if is_empty(index):
        return index
    if not paddle.in_dynamic_mode():  # the kernel of `gather` raises
        index = index if wraps else index.masked_fill(index < 0, 2**31 - 1)
        return paddle.arange(size).gather(index.flatten()).reshape(index.shape)
    low, high = index.min().item(), index.max().item()
    if high >= size or low < (-size if wraps else 0):
        wrong = high if high >= size else low
        raise IndexError(f"the index {wrong} is out of range for the size {size}")
    return index if low >= 0 else index % size


def pick(x: paddle.Tensor, index: paddle.Tensor, axis: int = 0) -> paddle.Tensor:
    """`x[index]` on an axis. Paddle's reads past the end, and errs on views."""
    if x.dtype == paddle.float16:
        return pick(x.astype("float32"), index, axis).astype("float16")
    axis %= x.ndim
    if is_empty(x):  # else the kernel checks it
        index = within(index, x.shape[axis], wraps=True)
    if index.ndim == 1:
        return paddle.gather(x, index, axis)
    picked = paddle.gather(x, index.flatten(), axis)
    return picked.reshape([*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]])


def index_select(x: paddle.Tensor, dim: int, index: paddle.Tensor) -> paddle.Tensor:
    """Rejects a negative index, and takes 0-dim tensors and any dtype."""
    base = at_least(x, 1)
    picked = pick(base, within(index.flatten(), base.shape[dim]), dim)
    return picked if x.ndim else picked.reshape([])


def flattened(x: paddle.Tensor, first: int = 0, last: int = -1) -> paddle.Tensor:
    """Paddle's `flatten` has no second derivative."""
    if not paddle.in_dynamic_mode() or x.stop_gradient or not (x.ndim and x.size):
        return x.flatten(first, last)
    return x.reshape([*x.shape[:first], -1, *x.shape[last:][1:]])


def take(x: paddle.Tensor, index: paddle.Tensor) -> paddle.Tensor:
    """Takes any dtype, and empty tensors."""
    return pick(flattened(x), index)


def flat_positions(x: paddle.Tensor, dim: int, index: paddle.Tensor) -> paddle.Tensor:
    """Where in the flattened `x` the index of a `gather` or `scatter` points."""
    index = within(at_least(index, 1), at_least(x, 1).shape[dim])
    positions = paddle.zeros([], "int64")
    for axis in range(x.ndim):
        along = index
        if axis != dim % x.ndim:
            if paddle.in_dynamic_mode() and index.shape[axis] > x.shape[axis]:
                raise IndexError(f"an index of {index.shape} does not fit {x.shape}")
            trailing = [1] * (x.ndim - 1 - axis)
            along = paddle.arange(index.shape[axis]).reshape([-1, *trailing])
        positions = positions * x.shape[axis] + along
    return positions if x.ndim else index


def gather(x: paddle.Tensor, dim: int, index: paddle.Tensor) -> paddle.Tensor:
    """`take_along_axis` that never broadcasts or wraps, for any dtype and rank."""
    if is_empty(index):
        return take(x, index)
    has_kernel = x.dtype in (paddle.float32, paddle.float64, paddle.int32, paddle.int64)
    if has_kernel and x.ndim and index.ndim:
        return x.take_along_axis(within(index, x.shape[dim]), dim, broadcast=False)
    return take(x, flat_positions(x, dim, index)).reshape(index.shape)


def take_along_dim(
    x: paddle.Tensor, indices: paddle.Tensor, dim: int | None = None
) -> paddle.Tensor:
    """Both tensors broadcast on the other axes; with no axis, both are flattened."""
    if dim is None or not x.ndim:
        flat = index_select(x.flatten(), 0, indices)
        return flat if dim is None else flat.reshape(indices.shape)
    x_sizes, index_sizes = list(indices.shape), list(x.shape)
    for axis in range(x.ndim):
        if axis == dim % x.ndim or x.shape[axis] != 1:
            x_sizes[axis] = x.shape[axis]
        if axis == dim % x.ndim or indices.shape[axis] != 1:
            index_sizes[axis] = indices.shape[axis]
    indices = indices % x.shape[dim] if x.shape[dim] != 0 else indices
    return gather(x.expand(x_sizes), dim, indices.expand(index_sizes))


def check_mask(x: paddle.Tensor, mask: paddle.Tensor, axis: int) -> None:
    if paddle.in_dynamic_mode() and mask.shape != x.shape[axis : axis + mask.ndim]:
        raise IndexError(f"a mask of {mask.shape} does not fit {x.shape} at {axis}")


def indexed_axes(
    x: paddle.Tensor,
    indices: Sequence[paddle.Tensor | None],
) -> tuple[list[int], list[paddle.Tensor]]:
    """The axes that have an index, and those indices as integers of one shape."""
    axes, columns, axis = [], [], 0
    for item in indices:
        if item is None:
            axis += 1
        else:
            is_mask = item.dtype in (paddle.bool, paddle.uint8)
            if is_mask:
                check_mask(x, item, axis)
            for column in nonzero(item).unbind(1) if is_mask else [item]:
                axes.append(axis)
                columns.append(with_dtype(column, paddle.int64))
                axis += 1
    return axes, broadcast_tensors(columns) if len(columns) > 1 else columns


def index_place(axes: list[int]) -> int:
    """The indices' own axes replace adjacent axes in place, and else come first."""
    return axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0


def index(x: paddle.Tensor, indices: Sequence[paddle.Tensor | None]) -> paddle.Tensor:
    """`x[a, :, b]` for `[a, None, b]`, which Paddle gets wrong on views and empties."""
    axes, columns = indexed_axes(x, indices)
    if len(axes) == 1:
        return pick(x, columns[0], axes[0])
    shape, start = list(columns[0].shape), index_place(axes)
    others = [axis for axis in range(x.ndim) if axis not in axes]
    x = x.transpose(others[:start] + axes + others[start:])
    end = start + len(axes)
    picked = pick(flattened(x, start, end - 1), row_numbers(x, start, columns), start)
    return picked.reshape([*x.shape[:start], *shape, *x.shape[end:]])


def row_numbers(
    x: paddle.Tensor, start: int, columns: list[paddle.Tensor]
) -> paddle.Tensor:
    """One index into the axes from `start` on, flattened, for one index an axis."""
    rows = within(columns[0], x.shape[start], wraps=True)
    for axis in range(1, len(columns)):
        size = x.shape[start + axis]
        rows = rows * size + within(columns[axis], size, wraps=True)
    return rows.flatten()


def clamped_indices(
    x: paddle.Tensor, indices: Sequence[paddle.Tensor | None]
) -> list[paddle.Tensor | None]:
    return [
        None if item is None else item.clip(-size, size - 1)
        for item, size in zip(indices, x.shape)
    ]


def unsafe_masked_index(
    x: paddle.Tensor,
    mask: paddle.Tensor,
    indices: Sequence[paddle.Tensor | None],
    fill: complex,
) -> paddle.Tensor:
    """`index` where `mask` is set, and `fill` where the index may be out of range."""
    if is_empty(x):
        x = paddle.full([size or 1 for size in x.shape], fill, x.dtype)
    picked = index(x, clamped_indices(x, indices))
    return paddle.where(mask, picked, with_dtype(fill, x.dtype))
