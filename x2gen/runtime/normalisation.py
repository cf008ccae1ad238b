"""Normalisation."""

import paddle
from paddle import nn


class BatchNorm2D(nn.BatchNorm2D):
    """Keeps the unbiased running variance, as PyTorch does."""

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        if not self.training:
            return super().forward(x)
        kept = self._variance * self._momentum
        out = super().forward(x)
        count = x.size // x.shape[1]
        with paddle.no_grad():
            self._variance[...] = kept + (self._variance - kept) * (count / (count - 1))
        return out
