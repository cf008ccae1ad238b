"""Softmax. Paddle's gives nothing below e^-64, and a finite row for one with NaN."""

from collections.abc import Callable

import paddle
from paddle import Tensor, nn

from x2gen.runtime.functions import unfloored_exp
from x2gen.runtime.promotion import widen_half, with_dtype
from x2gen.runtime.reduction import steady_sum
from x2gen.runtime.windows import has_no_elements


def may_meet_onednn() -> bool:
    """Whether a graph is being made, which the predictor may run with oneDNN."""
    return not paddle.in_dynamic_mode()


def along_rows(
    function: Callable[[Tensor, int], Tensor], x: Tensor, axis: int
) -> Tensor:
    """`function(x, axis)`, for half precision and for an empty tensor too."""
    if has_no_elements(x):
        return x.clone()
    wide = widen_half(x)
    if not may_meet_onednn() or x.ndim == 0 or axis not in (-1, x.ndim - 1):
        return with_dtype(function(wide, axis), x.dtype)
    # In any other shape, oneDNN is five times as slow to broadcast over rows.
    rows = function(wide.reshape([1, -1, x.shape[-1]]), 2)
    return with_dtype(rows.reshape(x.shape), x.dtype)


def peak_of(x: Tensor, axis: int) -> Tensor:
    return x.detach().max(axis, keepdim=True)


def total_of(powers: Tensor, axis: int) -> Tensor:
    """oneDNN's `exp` turns NaN into inf, which this turns back."""
    total = steady_sum(powers, axis, True)
    return total + (total - total) if may_meet_onednn() else total


def shares_of(x: Tensor, axis: int) -> Tensor:
    powers = unfloored_exp(x - peak_of(x, axis))
    return powers / total_of(powers, axis)


def log_shares_of(x: Tensor, axis: int) -> Tensor:
    shifted = x - peak_of(x, axis)
    return shifted - total_of(shifted.exp(), axis).log()


def shares_or_zeros_of(x: Tensor, axis: int) -> Tensor:
    lowest = paddle.full([], paddle.finfo(x.dtype).min, x.dtype)
    powers = unfloored_exp(x - paddle.maximum(peak_of(x, axis), lowest))
    # A total is 0, or at least 1, where what is added is lost in rounding.
    return powers / (total_of(powers, axis) + 1e-16)


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    """`F.softmax` gives nothing below e^-64, and drops NaN."""
    return along_rows(shares_of, x, axis)


def log_softmax(x: Tensor, axis: int) -> Tensor:
    """`F.log_softmax` gives nothing below -64."""
    return along_rows(log_shares_of, x, axis)


def softmax_or_zero(x: Tensor, axis: int = -1) -> Tensor:
    """A row that is all -inf gives zeros."""
    return along_rows(shares_or_zeros_of, x, axis)


class Softmax(nn.Softmax):
    """Also gives values below e^-64, and keeps NaN."""

    def forward(self, x: Tensor) -> Tensor:
        return softmax(x, self._axis)


class LogSoftmax(nn.LogSoftmax):
    """Also gives values below -64."""

    def forward(self, x: Tensor) -> Tensor:
        return log_softmax(x, self._axis)
