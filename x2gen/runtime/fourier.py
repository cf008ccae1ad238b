"""Fourier transforms, whole and short-time."""

from typing import Any

import paddle
from paddle import Tensor

from x2gen.runtime.padding import pad
from x2gen.runtime.promotion import floating, promote
from x2gen.runtime.reduction import Axes, reduced_axes


def fitted(x: Tensor, axis: int, size: Any) -> Tensor:
    """Cut to `size` along `axis`, or filled up with zeros."""
    missing, shape = size - x.shape[axis], list(x.shape)
    if isinstance(missing, int) and missing == 0:
        return x
    shape[axis] = size
    return pad(x, [0, 0] * (x.ndim - 1 - axis % x.ndim) + [0, missing]).reshape(shape)


def fft_sizes(x: Tensor, n: Any, dim: Axes) -> list[tuple[int, Any]]:
    """Each transformed axis with the size asked for it, or None."""
    if isinstance(n, list | tuple):
        axes = reduced_axes(x, dim)[-len(n) :]
        return [
            (a, None if isinstance(s, int) and s < 0 else s) for a, s in zip(axes, n)
        ]
    return [(axis, n) for axis in reduced_axes(x, dim)]


def fft_input(x: Tensor, sizes: list[tuple[int, Any]]) -> tuple[Tensor, list[int]]:
    for axis, size in sizes:
        x = x if size is None else fitted(x, axis, size)
    return floating(x), [axis for axis, _ in sizes]


def fft(x: Tensor, n: Any = None, dim: Axes = -1, norm: str = "backward") -> Tensor:
    """Over one axis or many. Paddle's rejects a size of -1, and mispads a free axis."""
    x, axes = fft_input(x, fft_sizes(x, n, dim))
    return paddle.fft.fftn(x, None, axes, norm)


def ifft(x: Tensor, n: Any = None, dim: Axes = -1, norm: str = "backward") -> Tensor:
    """Over one axis or many. Paddle's rejects a size of -1, and mispads a free axis."""
    x, axes = fft_input(x, fft_sizes(x, n, dim))
    return paddle.fft.ifftn(x, None, axes, norm)


def rfft(x: Tensor, n: Any = None, dim: Axes = -1, norm: str = "backward") -> Tensor:
    """Over one axis or many. A static graph takes Paddle's free axis for one of size 1."""
    x, axes = fft_input(x, fft_sizes(x, n, dim))
    shape = list(x.shape)
    shape[axes[-1]] = shape[axes[-1]] // 2 + 1
    return paddle.fft.rfftn(x, None, axes, norm).reshape(shape)


def irfft(x: Tensor, n: Any = None, dim: Axes = -1, norm: str = "backward") -> Tensor:
    """Over one axis or many. Paddle's takes no free size of a static graph."""
    sizes = fft_sizes(x, n, dim)
    axis, size = sizes[-1]
    size = 2 * (x.shape[axis] - 1) if size is None else size
    x, others = fft_input(fitted(x, axis, size // 2 + 1), sizes[:-1])
    x = paddle.fft.ifftn(x, None, others, norm) if others else x
    if isinstance(size, int):
        return paddle.fft.irfft(x, size, axis, norm)
    bins = paddle.arange(size)
    x = paddle.gather(x, paddle.minimum(bins, size - bins), axis)
    is_mirrored = (2 * bins > size).reshape([-1] + [1] * (x.ndim - 1 - axis))
    whole = paddle.where(is_mirrored, x.conj(), x)
    return paddle.fft.ifft(whole, None, axis, norm).real()


OPPOSITE_NORMS = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def hfft(x: Tensor, n: Any = None, dim: Axes = -1, norm: str = "backward") -> Tensor:
    """`irfft` in the forward direction."""
    return irfft(floating(x).conj(), n, dim, OPPOSITE_NORMS[norm])


def ihfft(x: Tensor, n: Any = None, dim: Axes = -1, norm: str = "backward") -> Tensor:
    """`rfft` in the backward direction."""
    return rfft(x, n, dim, OPPOSITE_NORMS[norm]).conj()


def fftshift(x: Tensor, dim: Axes = None, inverse: bool = False) -> Tensor:
    """Takes every dtype, and 0-dim tensors."""
    for axis in reduced_axes(x, dim):
        cut = x.shape[axis] // 2 if inverse else (x.shape[axis] + 1) // 2
        x = paddle.concat(x.split([cut, x.shape[axis] - cut], axis)[::-1], axis)
    return x if x.ndim else x.clone()


def fftfreq(n: int, d: float = 1.0, dtype: Any = None) -> Tensor:
    """Takes float64's precision, and a free size of a static graph."""
    steps = (paddle.arange(n) + n // 2) % n - n // 2
    return (steps.astype("float64") / (n * d)).astype(dtype or "float32")


def rfftfreq(n: int, d: float = 1.0, dtype: Any = None) -> Tensor:
    """Takes float64's precision, and a free size of a static graph."""
    steps = paddle.arange(n // 2 + 1)
    return (steps.astype("float64") / (n * d)).astype(dtype or "float32")


def centred_window(
    window: Tensor | None, n_fft: int, win_length: int | None, dtype: paddle.dtype
) -> Tensor:
    length = n_fft if win_length is None else win_length
    window = paddle.ones([length], dtype) if window is None else window
    left = (n_fft - length) // 2
    return window if length == n_fft else pad(window, [left, n_fft - length - left])


def stft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = False,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """Takes every padding mode, and a complex window over a real signal."""
    if center:
        x = pad(x, [n_fft // 2, n_fft // 2], pad_mode)
    elif align_to_window and win_length is not None:
        margin = n_fft - win_length
        x = pad(x, [margin // 2, margin - margin // 2])
    x, window = promote(x, centred_window(window, n_fft, win_length, x.dtype))
    frames = paddle.signal.frame(x, n_fft, hop_length or n_fft // 4) * window[:, None]
    is_halved = not x.is_complex() if onesided is None else onesided
    transform = paddle.fft.rfft if is_halved else paddle.fft.fft
    spectrum = transform(frames, None, -2, "ortho" if normalized else "backward")
    return paddle.as_real(spectrum) if return_complex is False else spectrum


def istft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """Tells a one-sided spectrum by its size, and fills up to `length` with zeros."""
    hop, norm = hop_length or n_fft // 4, "ortho" if normalized else "backward"
    if return_complex:
        frames = paddle.fft.ifft(x, None, -2, norm)
    else:
        frames = irfft(x, n_fft, -2, norm)
    window = centred_window(window, n_fft, win_length, frames.dtype)
    frames, window = promote(frames, window[:, None])
    signal = paddle.signal.overlap_add(frames * window, hop)
    envelope = paddle.signal.overlap_add((window * window).tile([1, x.shape[-1]]), hop)
    start = n_fft // 2 if center else 0
    end = signal.shape[-1] - start if length is None else start + length
    signal = signal[..., start:end] / envelope[start:end]
    return signal if length is None else fitted(signal, -1, length)
