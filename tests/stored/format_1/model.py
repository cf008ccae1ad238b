"""Sequential, converted from PyTorch by x2gen."""

import paddle
from paddle import nn

from . import _ops as ops


class Sequential(nn.Sequential):
    def __init__(self) -> None:
        super().__init__(
            nn.Linear(3, 2),
            ops.BatchNorm1D(2),
            ops.TiedLinear(2, 2),
            ops.TiedLinear(2, 2),
        )
        self[3].weight = self[2].weight

    def forward(self, input: paddle.Tensor) -> paddle.Tensor:
        for layer in self:
            input = layer(input)
        return input
