"""What adapted code calls: mostly Python's functions, for sizes that are tensors."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import paddle
from paddle.jit.dy2static import Len

from x2gen.deploy.worker import sizes
from x2gen.harness.values import leaves

_SEQUENCES = (list, tuple)
memory: Any = None  # the Memory of the graph that is being built


@paddle.jit.not_to_static
def rejects(is_wrong: Any) -> bool:
    return (
        bool(is_wrong) if paddle.in_dynamic_mode() else memory.guard.rejects(is_wrong)
    )


@paddle.jit.not_to_static
def sets_up(owner: Any, names: list[str]) -> bool:
    return not paddle.in_dynamic_mode() and memory.is_unchecked(owner, names)


@paddle.jit.not_to_static
def attributes(owner: Any) -> _Attributes:
    return _Attributes(owner)


class _Attributes:
    """`x.name = value` is written `attributes(x)["name"] = value`."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __setitem__(self, name: str, value: Any) -> None:
        (setattr if paddle.in_dynamic_mode() else memory.store)(self.owner, name, value)


@paddle.jit.not_to_static
def call(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    if function is len:
        return sizes.as_number(Len(*args))
    if function in (min, max) and len(args) == 1:
        args = (list(args[0]),)
    if function not in _ON_TENSORS or options or not _has_tensor(args):
        return function(*args, **options)
    return _ON_TENSORS[function](*leaves(args))


@paddle.jit.not_to_static
def is_instance(value: Any, kinds: Any) -> bool:
    """A graph's tensor is no `paddle.Tensor`, and may stand for a number or a list."""
    if not isinstance(value, paddle.pir.Value):
        return isinstance(value, kinds)
    if sizes.is_number(value):
        whole = bool if value.dtype == paddle.bool else int
        return issubclass(float if sizes.is_float(value) else whole, kinds)
    return issubclass(paddle.Tensor if value.is_dense_tensor_type() else list, kinds)


@paddle.jit.not_to_static
def compare(kind: str, left: Any, right: Any) -> Any:
    """`kind` is Eq, NotEq, In or NotIn."""
    is_search, is_negated = kind.endswith("In"), kind.startswith("Not")
    if not (isinstance(right, _SEQUENCES) and _has_tensor([left, right])):
        if is_search:
            return (left in right) != is_negated
        return left != right if is_negated else left == right
    options = right if is_search else [right]
    found = reduce(operator.or_, (_equal(left, each) for each in options), _as(False))
    return ~found if is_negated else found


@paddle.jit.not_to_static
def unbind(x: paddle.Tensor, axis: int = 0) -> Any:
    """Paddle aborts on a free axis. A tensor can be indexed and looped over as well."""
    return x.moveaxis(axis, 0) if x.shape[axis] == -1 else x.unbind(axis)


@paddle.jit.not_to_static
def unpacked(items: Any, count: int) -> Any:
    """For `a, b = items`. Python would find no end to a tensor of free length."""
    if not paddle.is_tensor(items):
        return items
    rejects(Len(items) != count)
    return [items[index] for index in range(count)]


@paddle.jit.not_to_static
def masked_fill(x: paddle.Tensor, mask: paddle.Tensor, value: Any) -> paddle.Tensor:
    """paddle2onnx and Paddle Lite have only `where`."""
    if x.is_complex():
        return x.masked_fill(mask, value)
    return paddle.where(mask.astype("bool"), _as(value, x.dtype), x)


def _equal(left: Any, right: Any) -> paddle.Tensor:
    if not (isinstance(left, _SEQUENCES) and isinstance(right, _SEQUENCES)):
        return _as(left == right)
    return reduce(operator.and_, map(_equal, left, right), _as(len(left) == len(right)))


def _has_tensor(values: Any) -> bool:
    return any(map(paddle.is_tensor, leaves(values)))


def _as(number: Any, dtype: str = "bool") -> paddle.Tensor:
    if paddle.is_tensor(number):
        return number.astype(dtype)
    return paddle.full([], number, dtype)


def _picking(choose: Callable[..., Any], *numbers: Any) -> paddle.Tensor:
    return sizes.as_number(reduce(choose, sizes.alike(*numbers)))


def _on_floats(function: Callable[..., Any], *numbers: Any) -> paddle.Tensor:
    return sizes.as_number(function(*sizes.alike(*numbers, dtype="float64")))


_SAME_NAMES = "exp log log2 log10 log1p sqrt sin cos tanh".split()
_OF_FLOATS: dict[Any, Callable[..., Any]] = {
    **{getattr(m, n): getattr(paddle, n) for m in (math, np) for n in _SAME_NAMES},
    math.copysign: paddle.copysign,
    math.pow: paddle.pow,
    np.float_power: paddle.pow,
    np.floor: sizes.floor,
    np.rint: paddle.round,
}
_ON_TENSORS: dict[Any, Callable[..., Any]] = {
    **{own: partial(_on_floats, other) for own, other in _OF_FLOATS.items()},
    min: partial(_picking, paddle.minimum),
    max: partial(_picking, paddle.maximum),
    divmod: lambda a, b: (a // b, a % b),
    round: lambda x: sizes.whole(x, paddle.round),
    math.ceil: lambda x: -sizes.whole(-x, sizes.floor),
    math.floor: lambda x: sizes.whole(x, sizes.floor),
    math.trunc: sizes.whole,
}
