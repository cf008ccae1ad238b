"""Writes in place, and their gradients."""

import math
from collections.abc import Iterator
from typing import Any

import paddle

from x2gen.runtime.autograd import without_gradient
from x2gen.runtime.promotion import with_dtype
from x2gen.runtime.strides import first_position, strided_positions
from x2gen.runtime.values import scalar_like


def store(target: paddle.Tensor, value: Any) -> paddle.Tensor:
    """`target[...] = value`, which Paddle rejects for a 0-dim tensor."""
    if not paddle.is_tensor(value):
        value = scalar_like(value, target)
    if target.ndim:
        target[...] = value
    elif not paddle.in_dynamic_mode():
        store_in_graph(target, with_dtype(value, target.dtype).reshape([]))
    elif target.stop_gradient and value.stop_gradient:
        target.unsqueeze(0)[...] = value
    else:  # gradients see a write only in the tensor that it is made on
        target.unsqueeze_(0)[...] = value
        target.squeeze_(0)
    return target


def store_in_graph(target: paddle.Tensor, value: paddle.Tensor) -> None:
    """Of 0-dim tensors, a static graph can write only into weights and buffers."""
    if not target.persistable:
        raise NotImplementedError(
            "`to_static` would lose this write to a 0-dim tensor: use `x2gen export`"
        )
    paddle.assign(value, target)


def positions(x: paddle.Tensor) -> paddle.Tensor:
    """The place of each element in the flattened tensor."""
    return paddle.arange(math.prod(x.shape)).reshape(x.shape)


class TwiceDifferentiable:
    """`TwiceDifferentiable(x)[key] = value` is `x[key] = value`, with a second derivative."""

    def __init__(self, x: paddle.Tensor) -> None:
        self.x = x

    def __setitem__(self, key: Any, value: Any) -> None:
        x = self.x
        learns = not (x.stop_gradient and getattr(value, "stop_gradient", True))
        learns &= paddle.in_dynamic_mode() and paddle.is_grad_enabled()
        has_kernel = x.dtype in (paddle.float32, paddle.float64)
        if not x.ndim:
            store(x, value)
        elif not (learns and has_kernel and x.is_contiguous() and x[key].size):
            x[key] = value
        else:
            places, value = positions(x)[key], with_dtype(value, x.dtype)
            spare = max(value.ndim - places.ndim, 0)
            value = value.reshape(value.shape[spare:]).broadcast_to(places.shape)
            places = places.reshape([-1])
            indices: list[paddle.Tensor] = []
            for size in reversed(x.shape):
                indices.insert(0, places % size)
                places = places // size
            x.index_put_(indices, value.clone().reshape([-1]))


def share_gradient(written: Any, *others: Any) -> None:
    """Paddle's gradients see a write only in the tensor that it is made on.

    Write the same values into the other tensors on that memory, so that theirs do too.
    """
    if not paddle.is_grad_enabled() or not paddle.in_dynamic_mode():
        return
    for source in _tensors_in(written, set()):
        for other in _tensors_in(others, {id(source)}):
            learns = not (source.stop_gradient and other.stop_gradient)
            if learns and other.size and source._is_shared_buffer_with(other):
                store(other, _as_written(other, source))


def require_axes_in_order(x: Any, name: str) -> None:
    """PyTorch lays a result out like a transposed input, and this model would show it."""
    for tensor in _tensors_in(x, set()) if paddle.in_dynamic_mode() else ():
        steps = [s for n, s in zip(tensor.shape, tensor.strides) if n > 1 and s]
        if steps != sorted(steps, reverse=True):
            raise ValueError(f"{name} must not be transposed: pass a copy from clone()")


def _tensors_in(holder: Any, seen: set[int]) -> Iterator[paddle.Tensor]:
    if id(holder) in seen:
        return
    seen.add(id(holder))
    if paddle.is_tensor(holder):
        yield from [holder] if holder.size else []
        return
    held = getattr(holder, "__dict__", holder)
    if isinstance(held, dict | list | tuple):
        for item in list(held.values() if isinstance(held, dict) else held):
            yield from _tensors_in(item, seen)


def _as_written(x: paddle.Tensor, source: paddle.Tensor) -> paddle.Tensor:
    """`x`, with the elements that `source` also shows taken from there."""
    if x.dtype != source.dtype:
        cause = "no gradient through a write seen in another dtype"
        return without_gradient(x.clone(), cause, [source])
    own, places = _addresses(x), _addresses(source).flatten()
    end = int(paddle.maximum(own.max(), places.max())) + 1
    table = paddle.scatter(paddle.full([end], -1, "int64"), places, positions(places))
    found = table.index_select(own.flatten())
    picked = source.flatten().index_select(found.clip(0))
    return paddle.where(found >= 0, picked, x.flatten()).reshape(x.shape)


def _addresses(x: paddle.Tensor) -> paddle.Tensor:
    return strided_positions(x.shape, x.strides, first_position(x))
