"""Keep a graph from the pooling kernels that are wrong where windows do not fit evenly."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any
from unittest import mock

import paddle

from x2gen.deploy.worker.sizes import scalar


def even_pooling() -> AbstractContextManager[Any]:
    kernels = {name: getattr(paddle._C_ops, name) for name in ("pool2d", "pool3d")}
    patches: Any = {name: partial(_pool, own) for name, own in kernels.items()}
    return mock.patch.multiple(paddle._C_ops, **patches)


def _pool(own: Callable[..., Any], x: Any, *args: Any) -> Any:
    kernel, strides, pads, ceil, exclusive, layout, kind, whole, adaptive, _ = args
    if paddle.in_dynamic_mode() or whole or not layout.startswith("NC"):
        return own(x, *args)
    sizes = x.shape[2:]
    if adaptive:
        if all(n == 1 or size > 0 and size % n == 0 for size, n in zip(sizes, kernel)):
            return own(x, *args)
        for axis, count in enumerate(kernel, 2):
            x = _adaptive_along(x, axis, count, kind)
        return x
    if not ceil or kind != "avg" or len(pads) != len(sizes):
        return own(x, *args)
    # What a last window may reach beyond the padding.
    beyond = [
        step - 1 if size < 0 else (k - size - 2 * pad) % step
        for size, k, step, pad in zip(sizes, kernel, strides, pads)
    ]
    if not any(beyond):
        return own(x, kernel, strides, pads, False, *args[4:])

    def means(y: Any, pads: list[int]) -> Any:
        y = _extended(y, beyond, 0)
        return own(y, kernel, strides, pads, False, False, *args[5:])

    ones = paddle.ones_like(paddle.slice(x, [0, 1], [0, 0], [1, 1]))
    if exclusive or not any(pads):
        return paddle.divide(means(x, pads), means(ones, pads))
    ones = _extended(ones, [2 * pad for pad in pads], 1)
    return paddle.divide(means(x, pads), means(ones, [0] * len(pads)))


def _extended(x: Any, counts: list[int], value: int) -> Any:
    """At the end of each spatial axis. paddle2onnx loses the value of `F.pad`."""
    for axis, count in enumerate(counts, 2):
        if count:
            sizes = _sizes(x)
            sizes[axis] = count
            x = paddle.concat([x, paddle.full(sizes, value, x.dtype)], axis)
    return x


def _sizes(x: Any) -> list[Any]:
    shape = paddle.shape(x)
    return [shape[axis] if size < 0 else size for axis, size in enumerate(x.shape)]


def _adaptive_along(x: Any, axis: int, count: int, kind: str) -> Any:
    """Each window is gathered, since a product with weights would spread a NaN."""
    size = paddle.shape(x)[axis]
    numbers = paddle.arange(count).unsqueeze(1)
    starts, ends = numbers * size // count, ((numbers + 1) * size + count - 1) // count
    places = starts + paddle.arange(scalar((ends - starts).max()))
    taken = paddle.gather(x, paddle.minimum(places, ends - 1).flatten(), axis)
    lengths = _sizes(x)
    windows = taken.reshape(
        [*lengths[:axis], count, paddle.shape(places)[1], *lengths[axis + 1 :]]
    )
    if kind == "max":
        return windows.max(axis + 1)
    later = list(range(2, x.ndim - axis + 1))
    is_inside, widths = places < ends, (ends - starts).astype(x.dtype)
    if later:
        is_inside, widths = is_inside.unsqueeze(later), widths.unsqueeze(later)
    inside = paddle.where(is_inside, windows, paddle.zeros([], x.dtype))
    return (inside.sum(axis + 1, keepdim=True) / widths).squeeze(axis + 1)
