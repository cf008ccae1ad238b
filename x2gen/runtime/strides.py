"""Operators that see how a tensor lies in memory."""

import math
from collections.abc import Sequence

import paddle

from x2gen.runtime.autograd import without_gradient
from x2gen.runtime.indexing import take
from x2gen.runtime.promotion import widen, with_dtype
from x2gen.runtime.scattering import put


def dense_strides(shape: Sequence[int]) -> list[int]:
    sizes = [size or 1 for size in shape]
    return [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]


def strides_of(x: paddle.Tensor) -> list[int]:
    """Paddle keeps no meaningful strides for an empty tensor."""
    return dense_strides(x.shape) if 0 in x.shape else list(x.strides)


def first_position(x: paddle.Tensor) -> int:
    """The offset in memory, in elements, where Paddle counts bytes."""
    return x.offset // x.element_size()


def is_contiguous(x: paddle.Tensor, memory_format: int = 0) -> bool:
    """Ignores the stride of an axis of size 1. Formats 2 and 3 are channels last."""
    if memory_format in (2, 3):
        return x.ndim == memory_format + 2 and is_contiguous(x.moveaxis(1, -1))
    axes = zip(x.shape, strides_of(x), dense_strides(x.shape))
    return all(size == 1 or stride == dense for size, stride, dense in axes)


def contiguous(x: paddle.Tensor, memory_format: int = 0) -> paddle.Tensor:
    """Paddle's `contiguous` would also untie `x` itself from its base."""
    if not paddle.in_dynamic_mode() or is_contiguous(x, memory_format):
        return x
    is_channels_last = memory_format in (2, 3)
    return x.moveaxis(1, -1).clone().moveaxis(-1, 1) if is_channels_last else x.clone()


def expand_contiguous(x: paddle.Tensor, size: Sequence[int]) -> paddle.Tensor:
    """`expand(size).contiguous()`, which is a view if nothing is repeated."""
    expanded = x.expand(size)
    if paddle.in_dynamic_mode() and expanded.size == x.size:
        return contiguous(x.unsqueeze(0).reshape(expanded.shape))
    return expanded


def clones(tensors: Sequence[paddle.Tensor]) -> list[paddle.Tensor]:
    return [x.clone() for x in tensors]


def new_view(x: paddle.Tensor) -> paddle.Tensor:
    """Another object on the same memory, which Paddle skips if no shape changes."""
    return x.unsqueeze(0).squeeze(0)


def new_views(x: Sequence[paddle.Tensor]) -> list[paddle.Tensor]:
    """Paddle finds no gradient for one of several results of a kernel."""
    return [new_view(part) for part in x]


def input_if_unchanged(x: paddle.Tensor, input: paddle.Tensor) -> paddle.Tensor:
    """The same object, as in PyTorch, so that gradients take the two for one."""
    return input if x.ndim == input.ndim else x


def swap_axes_in_place(x: paddle.Tensor, first: int, second: int) -> None:
    """Paddle's `transpose_` takes a whole permutation."""
    if x.ndim:
        order = list(range(x.ndim))
        order[first], order[second] = order[second], order[first]
        x.transpose_(order)


NO_STRIDED_GRADIENT = "Paddle has no right gradient for this strided view"


def window_view(x: paddle.Tensor, dim: int, size: int, step: int) -> paddle.Tensor:
    """`Tensor.unfold` that shares memory."""
    if not x.ndim:
        return x.unsqueeze(0)[:size]
    view = x.unfold(dim, size, step)
    return without_gradient(view, NO_STRIDED_GRADIENT) if step < size else view


def check_reach(
    x: paddle.Tensor, size: Sequence[int], stride: Sequence[int], start: int
) -> None:
    """Paddle would read past the memory of `x`."""
    last = start + sum((length - 1) * step for length, step in zip(size, stride))
    held = x._holder_size() // x.element_size()
    if 0 not in size and not 0 <= start <= last < held:
        raise IndexError(f"the view reaches position {last} of {held} elements")


def strided_view(
    x: paddle.Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int | None = None,
) -> paddle.Tensor:
    """Paddle's `as_strided` counts bytes, and by default starts at the base of `x`."""
    start = x.offset if storage_offset is None else storage_offset * x.element_size()
    check_reach(x, size, stride, start // x.element_size())
    view = paddle.as_strided(x, size, stride, start)
    return without_gradient(view, NO_STRIDED_GRADIENT)


def strided_positions(
    size: Sequence[int], stride: Sequence[int], start: int
) -> paddle.Tensor:
    positions = paddle.full([], start, "int64")
    for length, step in zip(size, stride):
        positions = positions.unsqueeze(-1) + paddle.arange(length) * step
    return positions


def as_strided(
    x: paddle.Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int | None = None,
) -> paddle.Tensor:
    """A copy. Its gradient goes to those elements that `x` itself shows."""
    order = sorted(range(x.ndim), key=strides_of(x).__getitem__, reverse=True)
    memory = x.transpose(order)
    start = 0 if storage_offset is None else storage_offset - first_position(x)
    last = start + sum((length - 1) * step for length, step in zip(size, stride))
    if is_contiguous(memory) and 0 <= start <= last < x.size:
        return take(memory, strided_positions(size, stride, start))
    values = strided_view(x.detach(), size, stride, storage_offset).clone()
    if x.stop_gradient or not x.size or not values.size:
        return values
    read = strided_positions(size, stride, first_position(x) + start)
    own = strided_positions(x.shape, strides_of(x), first_position(x))
    is_own = take(laid_out(paddle.ones(x.shape, "bool"), own, read), read)
    shown = take(laid_out(x, own, read), read)
    return with_dtype(paddle.where(is_own, widen(shown), widen(values)), x.dtype)


def laid_out(
    x: paddle.Tensor, own: paddle.Tensor, other: paddle.Tensor
) -> paddle.Tensor:
    """A vector with `x` at the positions `own`, and with room for the `other` ones."""
    length = max(own.max().item(), other.max().item()) + 1
    return put(paddle.zeros([length], x.dtype), own, x)


def as_strided_scatter(
    x: paddle.Tensor,
    src: paddle.Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int | None = None,
) -> paddle.Tensor:
    """A copy of `x` with `src` in those elements that the strided view shows."""
    own = strided_positions(x.shape, strides_of(x), first_position(x))
    start = first_position(x) if storage_offset is None else storage_offset
    written = strided_positions(size, stride, start)
    check_reach(x, size, stride, start)
    if not (own.size and written.size):
        return x.clone()
    result = take(put(laid_out(x, own, written), written, src), own)
    if x.stop_gradient and src.stop_gradient:
        return result
    # PyTorch gives `x` the gradient of the elements that are overwritten, and only that.
    own, written = own - first_position(x), strided_positions(
        size, stride, storage_offset or 0
    )
    memory = laid_out(change_of(x), own, written)
    inside = put(paddle.zeros_like(memory), written, paddle.ones(size))
    change = put(memory * inside, written, change_of(src), accumulate=True)
    change = change[: x.size].reshape(x.shape)
    return with_dtype(widen(result.detach()) - (change.detach() - change), x.dtype)


def change_of(x: paddle.Tensor) -> paddle.Tensor:
    """Zeros with the gradient of `x`, also where that is not finite."""
    change = widen(x).clone()
    change.detach().zero_()
    return change


def resize_storage(x: paddle.Tensor, size: Sequence[int]) -> paddle.Tensor:
    """The memory of `x` under another shape, with zeros where it has to grow."""
    if list(size) == x.shape:
        return x.clone()
    growth = math.prod(size) - x.size
    if growth <= 0:
        return as_strided(x, size, dense_strides(size))
    kept = as_strided(x, [x.size], [1])
    return paddle.concat([kept, paddle.zeros([growth], x.dtype)]).reshape(size)
