"""Convolutions, and the unfolding of windows into columns."""

from collections.abc import Callable, Sequence
from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import nn

from x2gen.runtime.windows import (
    PerAxis,
    along_channels,
    as_real,
    on_real_batch,
    per_axis,
)


def complex_product(
    product: Callable[..., paddle.Tensor],
    x: paddle.Tensor,
    weight: paddle.Tensor,
    bias: paddle.Tensor | None,
    *options: Any,
) -> paddle.Tensor:
    """A convolution of complex numbers from four real ones."""
    a, b, c, d = x.real(), x.imag(), weight.real(), weight.imag()
    shifts = (None, None) if bias is None else (bias.real(), bias.imag())
    real = product(a, c, shifts[0], *options) - product(b, d, None, *options)
    imag = product(a, d, shifts[1], *options) + product(b, c, None, *options)
    return paddle.complex(real, imag)


def conv(
    x: paddle.Tensor,
    weight: paddle.Tensor,
    bias: paddle.Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> paddle.Tensor:
    """Also without a batch axis. Paddle's "same" padding ignores the dilation."""
    if x.dtype in (paddle.complex64, paddle.complex128):
        return complex_product(conv, x, weight, bias, stride, padding, dilation, groups)
    axes = weight.ndim - 2
    dilation = per_axis(dilation, axes)
    if padding == "same":
        totals = [d * (k - 1) for d, k in zip(dilation, weight.shape[2:])]
        padding = [n for total in totals for n in (total // 2, total - total // 2)]
    return on_real_batch(
        (F.conv1d, F.conv2d, F.conv3d)[axes - 1],
        x,
        weight.ndim,
        as_real(weight),
        None if bias is None else as_real(bias),
        per_axis(stride, axes),
        per_axis(0 if padding == "valid" else padding, axes),
        dilation,
        groups,
    )


def conv_transpose(
    x: paddle.Tensor,
    weight: paddle.Tensor,
    bias: paddle.Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> paddle.Tensor:
    """Also without a batch axis, and with an output padding of a stride or more."""
    if x.dtype in (paddle.complex64, paddle.complex128):
        options = stride, padding, output_padding, groups, dilation
        return complex_product(conv_transpose, x, weight, bias, *options)
    axes = weight.ndim - 2
    strides, pads = per_axis(stride, axes), per_axis(padding, axes)
    extras = per_axis(output_padding, axes)

    def run(batch: paddle.Tensor) -> paddle.Tensor:
        # Each whole stride of output padding is one more input position, of zero.
        for axis in range(axes):
            if extras[axis] >= strides[axis]:
                shape = list(batch.shape)
                shape[axis + 2] = extras[axis] // strides[axis]
                zeros = paddle.zeros(shape, batch.dtype)
                batch = paddle.concat([batch, zeros], axis + 2)
        out = (F.conv1d_transpose, F.conv2d_transpose, F.conv3d_transpose)[axes - 1](
            batch,
            as_real(weight),
            stride=strides,
            padding=pads,
            output_padding=[extra % step for extra, step in zip(extras, strides)],
            groups=groups,
            dilation=per_axis(dilation, axes),
        )
        return out if bias is None else out + along_channels(as_real(bias), out.ndim)

    return on_real_batch(run, x, weight.ndim)


def conv_tbc(
    x: paddle.Tensor, weight: paddle.Tensor, bias: paddle.Tensor, pad: int = 0
) -> paddle.Tensor:
    """A convolution over `[time, batch, channels]`."""
    out = conv(x.transpose([1, 2, 0]), weight.transpose([2, 1, 0]), bias, padding=pad)
    return out.transpose([2, 0, 1]).contiguous()


def im2col(
    x: paddle.Tensor,
    kernel_size: PerAxis,
    dilation: PerAxis = (1, 1),
    padding: PerAxis = (0, 0),
    stride: PerAxis = (1, 1),
) -> paddle.Tensor:
    """`F.unfold`, also without a batch axis."""
    window = [per_axis(n, 2) for n in (kernel_size, stride, padding, dilation)]
    return on_real_batch(F.unfold, x, 4, *window)


def col2im(
    x: paddle.Tensor,
    output_size: Sequence[int],
    kernel_size: PerAxis,
    dilation: PerAxis = (1, 1),
    padding: PerAxis = (0, 0),
    stride: PerAxis = (1, 1),
) -> paddle.Tensor:
    """`F.fold`, also without a batch axis."""
    window = (output_size, kernel_size, stride, padding, dilation)
    return on_real_batch(F.fold, x, 3, *[per_axis(n, 2) for n in window])


class Conv1D(nn.Conv1D):
    """Also takes an input without a batch axis."""

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        if x.ndim == 3:
            return super().forward(x)
        return super().forward(x.unsqueeze(0)).squeeze(0)


class Conv2D(nn.Conv2D):
    """Also takes an input without a batch axis."""

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        if x.ndim == 4:
            return super().forward(x)
        return super().forward(x.unsqueeze(0)).squeeze(0)


class Conv3D(nn.Conv3D):
    """Also takes an input without a batch axis."""

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        if x.ndim == 5:
            return super().forward(x)
        return super().forward(x.unsqueeze(0)).squeeze(0)


class Conv1DTranspose(nn.Conv1DTranspose):
    """Also takes an input without a batch axis."""

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        if x.ndim == 3:
            return super().forward(x)
        return super().forward(x.unsqueeze(0)).squeeze(0)


class Conv2DTranspose(nn.Conv2DTranspose):
    """Also takes an input without a batch axis."""

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        if x.ndim == 4:
            return super().forward(x)
        return super().forward(x.unsqueeze(0)).squeeze(0)


class Conv3DTranspose(nn.Conv3DTranspose):
    """Also takes an input without a batch axis."""

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        if x.ndim == 5:
            return super().forward(x)
        return super().forward(x.unsqueeze(0)).squeeze(0)
