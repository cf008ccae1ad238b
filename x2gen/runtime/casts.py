"""Copies, and questions about dtypes."""

from typing import Any

import paddle

from x2gen.runtime.promotion import DTYPE_PLACES, common_dtype, with_dtype
from x2gen.runtime.values import dtype_code


def filled_with(x: paddle.Tensor, value: Any) -> paddle.Tensor:
    """A new tensor with the shape and dtype of `x`. Gradients reach `value`."""
    return with_dtype(value, x.dtype).broadcast_to(x.shape).clone()


def promote_types(type1: paddle.dtype, type2: paddle.dtype) -> int:
    """The common dtype, as TorchScript numbers it."""
    return dtype_code(common_dtype(type1, type2))


def can_cast(from_: paddle.dtype, to: paddle.dtype) -> bool:
    """Whether the cast keeps to its category or goes up: bool, int, float, complex."""
    return DTYPE_PLACES[from_][0] <= DTYPE_PLACES[to][0]
