"""Functions of complex numbers that PyTorch also defines for real ones."""

import math

import paddle

from x2gen.runtime.arithmetic import nan_where
from x2gen.runtime.promotion import floating


def real(x: paddle.Tensor) -> paddle.Tensor:
    """Paddle's rejects a real tensor."""
    return paddle.real(x) if x.is_complex() else x


def conjugate(x: paddle.Tensor) -> paddle.Tensor:
    """Paddle's rejects some real dtypes."""
    return paddle.conj(x) if x.is_complex() else x.clone()


def angle(x: paddle.Tensor) -> paddle.Tensor:
    """Paddle's rejects integers."""
    if x.is_complex():
        return paddle.angle(x)
    x = floating(x)
    return nan_where(paddle.isnan(x), (x < 0).astype(x.dtype) * math.pi)


def polar(x: paddle.Tensor, angle: paddle.Tensor) -> paddle.Tensor:
    """From the length `x`, which may be negative, and the angle."""
    return paddle.complex(x * paddle.cos(angle), x * paddle.sin(angle))
