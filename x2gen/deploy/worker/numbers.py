"""Keep a static graph from rounding the Python numbers of wide tensors to float32."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import paddle
from paddle.base.data_feeder import convert_dtype

from x2gen.deploy.worker.sizes import exact
from x2gen.harness.values import leaves

_OWN = {name: getattr(paddle, name) for name in ("scale", "full", "full_like")}


@contextmanager
def exact_numbers() -> Iterator[None]:
    """Paddle's operators on a tensor and a number look these functions up too."""
    patches = dict(zip(_OWN, (_scale, _full, _full_like)))
    # For `1 / x` at a free size, Paddle takes an operator that paddle2onnx lacks.
    filling = "paddle.pir.math_op_patch.create_tensor_with_batchsize"
    with mock.patch(filling, _full_like), mock.patch.multiple(paddle, **patches):
        yield


def _is_rounded(number: Any, dtype: Any) -> bool:
    if dtype is None or not isinstance(number, int | float):
        return False
    is_wide = convert_dtype(dtype) in ("float64", "int64")
    return is_wide and abs(ctypes.c_float(number).value - number) > 0


def _exactly(number: float, dtype: Any) -> Any:
    return _OWN["full"]([], number, dtype)


@paddle.jit.not_to_static
def _scale(
    x: Any, scale: Any = 1.0, bias: float = 0.0, *more: Any, **named: Any
) -> Any:
    if more or named or not (_is_rounded(scale, x.dtype) or _is_rounded(bias, x.dtype)):
        return _OWN["scale"](x, scale, bias, *more, **named)
    return x * _exactly(scale, x.dtype) + _exactly(bias, x.dtype)


@paddle.jit.not_to_static
def _full(
    shape: Any, fill_value: Any, dtype: Any = None, *more: Any, **named: Any
) -> Any:
    if dtype is not None and convert_dtype(dtype) == "float64":
        fill_value = exact(fill_value)
    if _is_rounded(fill_value, dtype) and any(map(paddle.is_tensor, leaves(shape))):
        return _OWN["full"](shape, 0, dtype, **named) + _exactly(fill_value, dtype)
    return _OWN["full"](shape, fill_value, dtype, *more, **named)


@paddle.jit.not_to_static
def _full_like(
    x: Any, fill_value: Any, dtype: Any = None, *more: Any, **named: Any
) -> Any:
    if _is_rounded(fill_value, dtype or x.dtype):
        zeros = _OWN["full_like"](x, 0, dtype, **named)
        return zeros + _exactly(fill_value, zeros.dtype)
    return _OWN["full_like"](x, fill_value, dtype, *more, **named)
