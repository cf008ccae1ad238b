"""Views that share memory when PyTorch's do."""

from collections.abc import Sequence

import paddle


def is_empty(x: paddle.Tensor) -> bool:
    """A static graph's free size counts as not 0."""
    return any(isinstance(size, int) and size == 0 for size in x.shape)


def squeeze_axes(x: paddle.Tensor, dims: list[int]) -> paddle.Tensor:
    """An empty list squeezes nothing, where Paddle squeezes all."""
    return x.squeeze(dims) if dims else x


def unflatten(x: paddle.Tensor, dim: int, sizes: Sequence[int]) -> paddle.Tensor:
    """Paddle's takes each free size of a static graph for another -1."""
    dim %= x.ndim
    return x.reshape([*x.shape[:dim], *sizes, *x.shape[dim + 1 :]])


def swap_axes(x: paddle.Tensor, first: int, second: int) -> paddle.Tensor:
    """`transpose`, also of a 0-dim tensor."""
    return x.transpose(first, second) if x.ndim else x


def move_axes(
    x: paddle.Tensor, source: int | list[int], destination: int | list[int]
) -> paddle.Tensor:
    """Paddle's `moveaxis` rejects a 0-dim tensor, and changes the lists it is given."""
    if isinstance(source, list) and isinstance(destination, list):
        source, destination = source.copy(), destination.copy()
    return x.moveaxis(source, destination) if x.ndim else x


def matrix_transpose(x: paddle.Tensor) -> paddle.Tensor:
    """`mT`, also of a 0-dim tensor."""
    return x.mT if x.ndim else x


def adjoint(x: paddle.Tensor) -> paddle.Tensor:
    """`mH`. Paddle's `conj` takes few real dtypes."""
    return matrix_transpose(x.conj() if x.is_complex() else x)


def adjoint_view(x: paddle.Tensor) -> paddle.Tensor:
    """`mH` that shares memory, which Paddle's `conj` does not."""
    if x.is_complex():
        raise NotImplementedError("Paddle has no conjugate view to write through")
    return matrix_transpose(x)


def at_least(x: paddle.Tensor, rank: int) -> paddle.Tensor:
    """`atleast_1d`, `atleast_2d` or `atleast_3d`, as a view of any dtype."""
    for axis in (0, 0, -1)[x.ndim : rank]:
        x = x.unsqueeze(axis)
    return x


def each_at_least(tensors: Sequence[paddle.Tensor], rank: int) -> list[paddle.Tensor]:
    return [at_least(x, rank) for x in tensors]


def broadcast_tensors(tensors: Sequence[paddle.Tensor]) -> list[paddle.Tensor]:
    """Paddle's needs one dtype."""
    rank = max([0, *[x.ndim for x in tensors]])
    shape = [1] * rank
    for x in tensors:
        for axis in range(-x.ndim, 0):
            size, known = x.shape[axis], shape[axis]
            if isinstance(size, int) and isinstance(known, int):
                shape[axis] = known if size == 1 else size
            else:  # a free size of a static graph
                shape[axis] = known + (size - known) * (size != 1)
    return [x.expand(shape) for x in tensors]


def slice_along(
    x: paddle.Tensor,
    dim: int,
    start: int | None,
    end: int | None,
    step: int = 1,
) -> paddle.Tensor:
    """`x[start:end:step]` on the axis `dim`."""
    return x[(slice(None),) * (dim % x.ndim) + (slice(start, end, step),)]


def select_along(x: paddle.Tensor, dim: int, index: int) -> paddle.Tensor:
    """`x[index]` on the axis `dim`."""
    return x[(slice(None),) * (dim % x.ndim) + (index,)]


def narrow(x: paddle.Tensor, dim: int, start: int, length: int) -> paddle.Tensor:
    """Raises past the end. Paddle's `narrow` reads the wrong elements of a slice."""
    sizes = list(x.shape)
    first = start + sizes[dim] if start < 0 else start
    part = slice_along(x, dim, first, first + length)
    if not paddle.in_dynamic_mode():  # it fails on a part that is too short
        sizes[dim] = length
        return part.reshape(sizes)
    if not 0 <= first <= first + length <= sizes[dim]:
        raise IndexError(f"{length} elements from {start} do not fit in {sizes[dim]}")
    return part


def storable(x: paddle.Tensor) -> paddle.Tensor:
    """Paddle cannot store an empty view into an empty slice."""
    return x.clone() if is_empty(x) else x
