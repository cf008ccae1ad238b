"""PyTorch's backward kernels, which a graph holds if it recorded `autograd.grad`."""

import math
from collections.abc import Sequence

import paddle

from x2gen.runtime.scattering import select_scatter, slice_scatter


def tanh_backward(grad_output: paddle.Tensor, output: paddle.Tensor) -> paddle.Tensor:
    slope = 1 - output * output
    return grad_output * (slope.conj() if slope.is_complex() else slope)


def sigmoid_backward(
    grad_output: paddle.Tensor, output: paddle.Tensor
) -> paddle.Tensor:
    slope = (1 - output) * output
    return grad_output * (slope.conj() if slope.is_complex() else slope)


def silu_backward(grad_output: paddle.Tensor, self: paddle.Tensor) -> paddle.Tensor:
    gate = self.sigmoid()
    return grad_output * gate * (1 + self * (1 - gate))


def softplus_backward(
    grad_output: paddle.Tensor, self: paddle.Tensor, beta: float, threshold: float
) -> paddle.Tensor:
    scaled = self * beta
    return paddle.where(scaled > threshold, grad_output, grad_output * scaled.sigmoid())


def threshold_backward(
    grad_output: paddle.Tensor, self: paddle.Tensor, threshold: float
) -> paddle.Tensor:
    return paddle.where(self <= threshold, paddle.zeros_like(grad_output), grad_output)


def leaky_relu_backward(
    grad_output: paddle.Tensor, self: paddle.Tensor, negative_slope: float
) -> paddle.Tensor:
    return paddle.where(self > 0, grad_output, grad_output * negative_slope)


def elu_backward(
    grad_output: paddle.Tensor,
    alpha: float,
    scale: float,
    input_scale: float,
    is_result: bool,
    self_or_result: paddle.Tensor,
) -> paddle.Tensor:
    is_low = self_or_result <= 0
    low = paddle.where(is_low, self_or_result, paddle.zeros_like(self_or_result))
    height = alpha * scale
    slope = low + height if is_result else (low * input_scale).exp() * height
    return paddle.where(is_low, grad_output * slope * input_scale, grad_output * scale)


def gelu_backward(
    grad_output: paddle.Tensor, self: paddle.Tensor, approximate: str = "none"
) -> paddle.Tensor:
    square, factor = self * self, math.sqrt(2 / math.pi)
    if approximate == "tanh":
        gate = (factor * self * (1 + 0.044715 * square)).tanh()
        rise = (1 - gate * gate) * factor * (1 + 3 * 0.044715 * square)
    else:
        gate, rise = (self * math.sqrt(0.5)).erf(), (square * -0.5).exp() * factor
    return grad_output * 0.5 * (1 + gate + self * rise)


def softmax_backward_data(
    grad_output: paddle.Tensor, output: paddle.Tensor, dim: int
) -> paddle.Tensor:
    return output * (grad_output - (grad_output * output).sum(dim, keepdim=True))


def log_softmax_backward_data(
    grad_output: paddle.Tensor, output: paddle.Tensor, dim: int
) -> paddle.Tensor:
    return grad_output - output.exp() * grad_output.sum(dim, keepdim=True)


def select_backward(
    grad_output: paddle.Tensor, input_sizes: Sequence[int], dim: int, index: int
) -> paddle.Tensor:
    zeros = paddle.zeros(input_sizes, grad_output.dtype)
    return select_scatter(zeros, grad_output, dim, index)


def slice_backward(
    grad_output: paddle.Tensor,
    input_sizes: Sequence[int],
    dim: int,
    start: int,
    end: int,
    step: int,
) -> paddle.Tensor:
    zeros = paddle.zeros(input_sizes, grad_output.dtype)
    return slice_scatter(zeros, grad_output, dim, start, end, step)
