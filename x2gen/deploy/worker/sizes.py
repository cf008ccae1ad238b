"""Compute with a static graph's numbers, such as free sizes, as Python does.

They are tensors there, and Paddle would round `n * 0.6` to float32. The model still gets
each float in float32, which widens no tensor, but its twin in float64 is what other
numbers meet.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import paddle
from paddle.jit import dy2static

_Value = paddle.pir.Value
# By identity: a number as the model has it, and with all its digits.
_twins: dict[int, tuple[Any, Any]] = {}


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) or id(value) in _twins


def is_float(value: Any) -> bool:
    is_tensor = paddle.is_tensor(value)
    return value.is_floating_point() if is_tensor else isinstance(value, float)


def exact(value: Any) -> Any:
    return _twins[id(value)][1] if id(value) in _twins else value


def as_number(value: Any) -> Any:
    """`value` must be in use as no tensor."""
    if not paddle.is_tensor(value) or is_number(value):
        return value
    shown = paddle.cast(value, "float32") if is_float(value) else value
    _twins[id(shown)] = shown, value
    return shown


def widened(value: Any, dtype: str) -> Any:
    if paddle.is_tensor(value):
        return paddle.cast(exact(value), dtype)
    return paddle.full([], value, dtype)


def alike(*numbers: Any, dtype: str = "int64") -> list[Any]:
    """In float64 if one is a float."""
    dtype = "float64" if any(map(is_float, numbers)) else dtype
    return [
        n if getattr(n, "dtype", None) == getattr(paddle, dtype) else widened(n, dtype)
        for n in map(exact, numbers)
    ]


def scalar(x: Any) -> Any:
    """paddle2onnx gives some results of no axis one, and ignores a reshape to none."""
    return x.reshape([1])[0]


def floor(x: Any) -> Any:
    """paddle2onnx would take it in float32."""
    nearest = paddle.round(x)
    return paddle.subtract(nearest, paddle.cast(scalar(nearest > x), x.dtype))


def whole(number: Any, rounding: Callable[[Any], Any] = lambda x: x) -> Any:
    if is_float(number) and not isinstance(number, _Value):
        raise NotImplementedError("this format lacks the float64 that rounding needs")
    rounded = rounding(exact(number)) if is_float(number) else number
    return as_number(paddle.cast(rounded, "int64"))


def negated(x: Any) -> Any:
    return paddle.multiply(*alike(x, -1))


def _remainder(a: Any, b: Any) -> Any:
    return scalar(paddle.remainder(a, b))


def _floor_divide(a: Any, b: Any) -> Any:
    """paddle2onnx would divide in float32, and round towards zero."""
    multiple = paddle.subtract(a, _remainder(a, b))
    quotient = paddle.divide(*alike(multiple, b, dtype="float64"))
    return paddle.cast(paddle.round(quotient), a.dtype)


_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": paddle.add,
    "sub": paddle.subtract,
    "mul": paddle.multiply,
    "truediv": paddle.divide,
    "floordiv": _floor_divide,
    "mod": _remainder,
    "pow": paddle.pow,
    "eq": paddle.equal,
    "ne": paddle.not_equal,
    "lt": paddle.less_than,
    "le": paddle.less_equal,
    "gt": paddle.greater_than,
    "ge": paddle.greater_equal,
}


def _binary(kind: str, is_swapped: bool) -> Callable[[Any, Any], Any]:
    own = getattr(_Value, f"__{'r' * is_swapped}{kind}__")

    def method(self: Any, other: Any) -> Any:
        if not (is_number(self) and is_number(other)):
            return own(_beside(self, other), _beside(other, self))
        a, b = (other, self) if is_swapped else (self, other)
        divides = kind == "truediv" or kind == "pow" and isinstance(b, int) and b < 0
        operands = alike(a, b, dtype="float64" if divides else "int64")
        return as_number(_OPERATORS[kind](*operands))

    return method


def _beside(value: Any, other: Any) -> Any:
    is_wide = isinstance(other, _Value) and other.dtype == paddle.float64
    return exact(value) if is_wide else value


def _unary(name: str, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    own = getattr(_Value, name)
    return lambda x: as_number(function(exact(x))) if is_number(x) else own(x)


@contextmanager
def python_numbers() -> Iterator[None]:
    """Within it, what is a number in dygraph is known as one."""
    item, astype, to_tensor = _Value.item, _Value.astype, paddle.to_tensor
    shape, cast = dy2static.Shape, dy2static.AsDtype

    def marked_shape(x: Any) -> Any:
        return list(map(as_number, shape(x))) if paddle.is_tensor(x) else shape(x)

    def converted(x: Any, kind: str) -> Any:
        if not paddle.is_tensor(x) or kind not in ("int", "float"):
            return cast(x, kind)
        return whole(x) if kind == "int" else as_number(widened(x, "float64"))

    @paddle.jit.not_to_static
    def taken_out(self: Any, *place: int) -> Any:
        found = item(self, *place)
        if found.dtype == paddle.bool or found.is_complex():
            return found
        return as_number(widened(found, "float64" if is_float(found) else "int64"))

    @paddle.jit.not_to_static
    def recast(self: Any, dtype: Any) -> Any:
        return widened(self, dtype) if is_number(self) else astype(self, dtype)

    @paddle.jit.not_to_static
    def put_in(data: Any, dtype: Any = None, *more: Any, **named: Any) -> Any:
        if id(data) in _twins:
            data = widened(data, dtype or data.dtype)
        return to_tensor(data, dtype, *more, **named)

    methods = {"item": taken_out, "astype": recast}
    for name, function in (("__neg__", negated), ("__abs__", paddle.abs)):
        methods[name] = _unary(name, function)
    for kind in _OPERATORS:
        methods[f"__{kind}__"] = _binary(kind, False)
        if hasattr(_Value, f"__r{kind}__"):
            methods[f"__r{kind}__"] = _binary(kind, True)
    with (
        mock.patch.multiple(_Value, **methods),
        mock.patch.multiple(dy2static, Shape=marked_shape, AsDtype=converted),
        mock.patch.object(paddle, "to_tensor", put_in),
        mock.patch.dict(_twins),
    ):
        yield
