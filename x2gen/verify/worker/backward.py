"""Paddle's side of a backward pass."""

from __future__ import annotations

from typing import Any

import paddle

from x2gen.harness.values import Array, placed_leaves
from x2gen.harness.worker import packages


def tracked(value: Any) -> Any:
    if isinstance(value, paddle.Tensor):
        value.stop_gradient = not (value.is_floating_point() or value.is_complex())
    return value


def copied(value: Any) -> Any:
    """A model may write into its argument, which a leaf does not allow."""
    return value.clone() if isinstance(value, paddle.Tensor) else value


def backward(result: Any, mixture: dict[str, Array]) -> None:
    terms = []
    for place, tensor in placed_leaves(result, ""):
        if place in mixture and not tensor.stop_gradient and mixture[place].data.size:
            real = paddle.as_real(tensor) if tensor.is_complex() else tensor
            weights = packages.as_tensors(mixture[place])
            terms.append((real.astype("float32") * weights).sum())
    if terms:
        paddle.add_n(terms).backward()


def gradient_of(tensor: Any) -> Array | None:
    return packages.as_arrays(getattr(tensor, "grad", None))
