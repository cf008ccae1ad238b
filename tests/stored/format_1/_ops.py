"""Helpers for the operators where Paddle and PyTorch differ."""

import math
from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import nn


def widen_half(x: paddle.Tensor) -> paddle.Tensor:
    return x.astype("float32") if x.dtype in (paddle.float16, paddle.bfloat16) else x


def with_dtype(operand: Any, dtype: paddle.dtype) -> paddle.Tensor:
    """A tensor or a number as a tensor of `dtype`; the same tensor if it is one."""
    if isinstance(operand, complex):  # a static graph's `to_tensor` drops one part
        operand = paddle.to_tensor([operand.real, operand.imag], "float64").as_complex()
    elif not hasattr(operand, "dtype"):
        exact = {bool: "bool", int: "int64", float: "float64"}
        operand = paddle.to_tensor(operand, dtype=exact[type(operand)])
    return operand if operand.dtype == dtype else operand.astype(dtype)


def move_towards(
    running: paddle.Tensor | None, seen: paddle.Tensor, momentum: float
) -> None:
    if running is not None:
        with paddle.no_grad():
            moved = widen_half(running) * (1 - momentum) + seen.flatten() * momentum
            running[...] = with_dtype(moved, running.dtype)


def learns(x: paddle.Tensor | None) -> bool:
    return x is not None and not x.stop_gradient


def along_channels(values: paddle.Tensor, rank: int) -> paddle.Tensor:
    """One value a channel, shaped to broadcast over a batch."""
    return values.reshape([-1, *[1] * (rank - 2)])


def scale_and_shift(
    x: paddle.Tensor, weight: paddle.Tensor | None, bias: paddle.Tensor | None
) -> paddle.Tensor:
    """Channel by channel."""
    if weight is not None:
        x = x * along_channels(widen_half(weight), x.ndim)
    return x if bias is None else x + along_channels(widen_half(bias), x.ndim)


def normalise_channels(
    x: paddle.Tensor,
    mean: paddle.Tensor,
    variance: paddle.Tensor,
    weight: paddle.Tensor | None,
    bias: paddle.Tensor | None,
    eps: float,
    training: bool = False,
) -> paddle.Tensor:
    """`F.batch_norm` gives the weight and the bias gradients only if both take one."""
    if learns(weight) == learns(bias):
        return F.batch_norm(x, mean, variance, weight, bias, training, 0.0, eps)
    out = F.batch_norm(x, mean, variance, None, None, training, 0.0, eps)
    return scale_and_shift(out, weight, bias)


def batch_norm_in_training(
    x: paddle.Tensor,
    weight: paddle.Tensor | None,
    bias: paddle.Tensor | None,
    running_mean: paddle.Tensor | None,
    running_var: paddle.Tensor | None,
    momentum: float,
    eps: float,
) -> paddle.Tensor:
    """PyTorch's running variance is unbiased, and its momentum weighs the new value."""
    dtype = "float64" if x.dtype == paddle.float64 else "float32"
    mean, variance = paddle.zeros(x.shape[1:2], dtype), paddle.ones(x.shape[1:2], dtype)
    out = normalise_channels(x, mean, variance, weight, bias, eps, training=True)
    count = math.prod(x.shape) // x.shape[1]
    move_towards(running_mean, mean, momentum)
    move_towards(running_var, variance * (count / (count - 1)), momentum)
    return out


def has_no_elements(x: paddle.Tensor) -> bool:
    """A static graph's sizes may be unknown, so there it is taken to have some."""
    return paddle.in_dynamic_mode() and 0 in x.shape


def run_batch_norm(layer: nn.Layer, x: paddle.Tensor, rate: float) -> paddle.Tensor:
    mean, variance, eps = layer._mean, layer._variance, layer._epsilon
    if not layer.training or layer._use_global_stats or has_no_elements(x):
        return normalise_channels(x, mean, variance, layer.weight, layer.bias, eps)
    return batch_norm_in_training(
        x, layer.weight, layer.bias, mean, variance, rate, eps
    )


class BatchNorm1D(nn.BatchNorm1D):
    """Keeps the unbiased running variance, as PyTorch does."""

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return run_batch_norm(self, x, 1 - self._momentum)


def linear(
    x: paddle.Tensor, weight: paddle.Tensor, bias: paddle.Tensor | None = None
) -> paddle.Tensor:
    """The weight is `[out, in]`, where `F.linear` takes `[in, out]`."""
    out = paddle.matmul(x, weight, transpose_y=weight.ndim > 1)
    return out if bias is None else out + bias


class TiedLinear(nn.Layer):
    """Its weight is `[out, in]`, as in PyTorch, because other code uses it too."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = self.create_parameter([out_features, in_features])
        self.bias = (
            self.create_parameter([out_features], is_bias=True) if bias else None
        )

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return linear(x, self.weight, self.bias)
