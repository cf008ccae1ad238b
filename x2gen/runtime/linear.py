"""Fully connected layers."""

import math

import paddle
from paddle import nn

from x2gen.runtime.gradients import as_factor
from x2gen.runtime.promotion import widen, with_dtype


def linear(
    x: paddle.Tensor, weight: paddle.Tensor, bias: paddle.Tensor | None = None
) -> paddle.Tensor:
    """The weight is `[out, in]`, where `F.linear` takes `[in, out]`."""
    x, weight = as_factor(x, weight), as_factor(weight, x)
    out = paddle.matmul(widen(x), widen(weight), transpose_y=weight.ndim > 1)
    return with_dtype(out if bias is None else out + widen(bias), x.dtype)


def bilinear(
    input1: paddle.Tensor,
    input2: paddle.Tensor,
    weight: paddle.Tensor,
    bias: paddle.Tensor | None = None,
) -> paddle.Tensor:
    """`F.bilinear` takes only one batch axis."""
    outputs, first, second = weight.shape
    leading = input1.shape[:-1]
    rows = math.prod(leading)
    input1 = as_factor(input1, weight)
    mixed = paddle.matmul(widen(input1).reshape([rows, first]), widen(weight))
    out = (mixed * widen(input2).reshape([rows, second])).sum(-1, dtype=mixed.dtype)
    out = out.transpose([1, 0]).reshape([*leading, outputs])
    return with_dtype(out if bias is None else out + widen(bias), input1.dtype)


class TiedLinear(nn.Layer):
    """Its weight is `[out, in]`, as in PyTorch, because other code uses it too."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        start = nn.initializer.Uniform(-(in_features**-0.5), in_features**-0.5)
        self.weight = self.create_parameter([out_features, in_features], start)
        self.bias = self.create_parameter([out_features], start) if bias else None

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        if not paddle.in_dynamic_mode() or x.size != x.shape[-1] or not x.size:
            return linear(x, self.weight, self.bias)
        # For one row, as in generating, this order is an eighth quicker.
        out = linear(self.weight, x.reshape([1, -1])).reshape([*x.shape[:-1], -1])
        return out if self.bias is None else out + self.bias
