"""Activation functions."""

import math

import paddle
import paddle.nn.functional as F
from paddle import nn

from x2gen.runtime.promotion import widen, widen_half, with_dtype
from x2gen.runtime.windows import has_no_elements


def relu(x: paddle.Tensor) -> paddle.Tensor:
    """Also for integers."""
    if x.dtype in (paddle.float32, paddle.float64):
        return F.relu(x)
    return replace_up_to(x, 0, 0)


def hardtanh(x: paddle.Tensor, low: float, high: float) -> paddle.Tensor:
    """Also for integers."""
    if x.is_floating_point():
        return with_dtype(F.hardtanh(widen_half(x), low, high), x.dtype)
    wide = widen(x)
    raised = paddle.maximum(wide, with_dtype(low, wide.dtype))
    return with_dtype(paddle.minimum(raised, with_dtype(high, wide.dtype)), x.dtype)


def replace_up_to(x: paddle.Tensor, threshold: float, value: float) -> paddle.Tensor:
    """`F.thresholded_relu` turns -inf into NaN, and takes no integers."""
    wide = widen(x)
    is_low = wide <= with_dtype(threshold, wide.dtype)
    replaced = paddle.where(is_low, with_dtype(value, wide.dtype), wide)
    return with_dtype(replaced, x.dtype)


def scaled_elu(
    x: paddle.Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1
) -> paddle.Tensor:
    """`F.elu` has neither scale."""
    return scale * paddle.where(x > 0, x, alpha * paddle.expm1(x * input_scale))


def log_sigmoid(x: paddle.Tensor) -> paddle.Tensor:
    """`F.log_sigmoid` turns -inf into NaN."""
    return -F.softplus(-x)


def softshrink(x: paddle.Tensor, lambd: float = 0.5) -> paddle.Tensor:
    """`F.softshrink` turns infinities into NaN."""
    return x - F.hardtanh(x, -lambd, lambd)


def hardshrink(x: paddle.Tensor, lambd: float = 0.5) -> paddle.Tensor:
    """`F.hardshrink` keeps a value that equals `lambd`."""
    return paddle.where(x.abs() <= lambd, paddle.zeros_like(x), x)


def prelu(x: paddle.Tensor, weight: paddle.Tensor) -> paddle.Tensor:
    """For an input of any rank."""
    shape = [-1, *[1] * (x.ndim - 2)] if x.ndim > 1 else []
    return paddle.where(x > 0, x, x * weight.reshape(shape))


def rrelu(
    x: paddle.Tensor,
    lower: float = 0.125,
    upper: float = 1 / 3,
    training: bool = False,
) -> paddle.Tensor:
    """`F.rrelu` takes only slopes between 0 and 1."""
    if not training:
        return F.leaky_relu(x, (lower + upper) / 2)
    slopes = paddle.rand(x.shape, x.dtype) * (upper - lower) + lower
    return paddle.where(x > 0, x, x * slopes)


def log_softmax(x: paddle.Tensor, axis: int) -> paddle.Tensor:
    """`F.log_softmax` gives nothing below -64."""
    if has_no_elements(x):
        return x.clone()
    wide = widen_half(x)
    shifted = wide - wide.detach().max(axis, keepdim=True)
    return with_dtype(shifted - shifted.exp().sum(axis, keepdim=True).log(), x.dtype)


def softmax_or_zero(x: paddle.Tensor, axis: int) -> paddle.Tensor:
    """A row that is all -inf gives zeros."""
    if has_no_elements(x):
        return x.clone()
    is_masked = (x == -math.inf).all(axis, keepdim=True)
    zeros = paddle.zeros_like(x)
    weights = F.softmax(paddle.where(is_masked, zeros, x), axis)
    return paddle.where(is_masked, zeros, weights)


class LogSoftmax(nn.LogSoftmax):
    """Also gives values below -64."""

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return log_softmax(x, self._axis)
