"""Repeats, flips, diagonals and shuffles, for every dtype and rank."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import paddle

from x2gen.runtime.indexing import pick, take
from x2gen.runtime.promotion import widen_half, widened, with_dtype
from x2gen.runtime.scattering import diagonal_scatter, put


def rearranged(
    function: Callable[..., paddle.Tensor], x: paddle.Tensor, *args: Any
) -> paddle.Tensor:
    """For a function whose kernels take bool, but no other narrow dtype."""
    return function(x, *args) if x.dtype == paddle.bool else widened(function, x, *args)


def flip(x: paddle.Tensor, dims: Sequence[int]) -> paddle.Tensor:
    """Paddle's `flip` is many times slower, and rejects narrow and 0-dim tensors."""
    if not x.ndim:
        return x.clone()
    key = [slice(None)] * x.ndim
    for dim in dims:
        key[dim] = slice(None, None, -1)
    return x[tuple(key)].clone()


def rot90(x: paddle.Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> paddle.Tensor:
    """Also takes negative axes and narrow dtypes."""
    first, second = dims
    x = flip(x, ([], [second], [first, second], [first])[k % 4])
    return x.transpose(first, second) if k % 2 else x


def roll(
    x: paddle.Tensor, shifts: Sequence[int], dims: Sequence[int] = ()
) -> paddle.Tensor:
    """Also takes narrow dtypes; no axes means the flattened tensor."""
    return rearranged(paddle.roll, x, shifts, dims or None)


def tile(x: paddle.Tensor, repeats: Sequence[int]) -> paddle.Tensor:
    """Also takes half precision."""
    return with_dtype(widen_half(x).tile(repeats), x.dtype)


def run_numbers(repeats: paddle.Tensor) -> paddle.Tensor:
    """Each position `i`, `repeats[i]` times."""
    numbers = paddle.arange(repeats.shape[0], dtype=repeats.dtype)
    return numbers.repeat_interleave(repeats, 0) if repeats.shape[0] else numbers


def repeat_interleave(
    x: paddle.Tensor, repeats: int | paddle.Tensor, dim: int | None = None
) -> paddle.Tensor:
    """Also takes any dtype, no repeats, and one count given as a tensor."""
    if dim is None or not x.ndim:
        x, dim = x.flatten(), 0
    dim %= x.ndim
    if not isinstance(repeats, int) and repeats.ndim:
        return pick(x, run_numbers(repeats.expand([x.shape[dim]])), dim)
    sizes = [*x.shape[: dim + 1], repeats, *x.shape[dim + 1 :]]
    return x.unsqueeze(dim + 1).expand(sizes).flatten(dim, dim + 1)


def sliding_windows(x: paddle.Tensor, dim: int, size: int, step: int) -> paddle.Tensor:
    """`Tensor.unfold` as a copy. Paddle's gradient is wrong where windows overlap."""
    if not x.ndim:
        return x.unsqueeze(0)[:size]
    dim %= x.ndim
    starts = paddle.arange((x.shape[dim] - size) // step + 1) * step
    windows = pick(x, starts[:, None] + paddle.arange(size), dim)
    return windows.moveaxis(dim + 1, -1)


def diag_embed(
    x: paddle.Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1
) -> paddle.Tensor:
    """Paddle's has no gradient, and takes few dtypes."""
    side = x.shape[-1] + abs(offset)
    blank = paddle.zeros([*x.shape[:-1], side, side], x.dtype)
    filled = diagonal_scatter(blank, x, offset, -2, -1)
    return filled.moveaxis([-2, -1], [dim1, dim2]).clone()


def diag(x: paddle.Tensor, diagonal: int = 0) -> paddle.Tensor:
    """Takes any dtype, and empty tensors."""
    return diag_embed(x, diagonal) if x.ndim == 1 else x.diagonal(diagonal).clone()


def fill_diagonal(
    x: paddle.Tensor, fill_value: complex, wrap: bool = False
) -> paddle.Tensor:
    """A copy with its main diagonal filled, starting again in a tall one if `wrap`."""
    step = sum(x.shape[1] ** power for power in range(x.ndim))
    end = x.size if wrap and x.ndim == 2 else min(x.shape) * step
    places = paddle.arange(0, min(end, x.size), step)
    return put(x, places, with_dtype(fill_value, x.dtype).expand(places.shape))


def combinations(
    x: paddle.Tensor, r: int = 2, with_replacement: bool = False
) -> paddle.Tensor:
    """Takes any dtype, and keeps `r` columns when there is no row."""
    positions = range(x.shape[0])
    if with_replacement:
        rows = list(itertools.combinations_with_replacement(positions, r))
    else:
        rows = list(itertools.combinations(positions, r))
    if not (r and rows):
        return paddle.zeros([0, r] if r else [0], x.dtype)
    return take(x, paddle.to_tensor(rows))


def pixel_shuffle(x: paddle.Tensor, factor: int) -> paddle.Tensor:
    """Takes any dtype, and any number of batch axes."""
    *batch, channels, height, width = x.shape
    channels //= factor * factor
    x = x.reshape([*batch, channels, factor, factor, height, width])
    x = x.moveaxis([-4, -3], [-3, -1]).clone()
    return x.reshape([*batch, channels, height * factor, width * factor])


def pixel_unshuffle(x: paddle.Tensor, factor: int) -> paddle.Tensor:
    """Takes any dtype, and any number of batch axes."""
    *batch, channels, height, width = x.shape
    height, width = height // factor, width // factor
    x = x.reshape([*batch, channels, height, factor, width, factor])
    x = x.moveaxis([-3, -1], [-4, -3]).clone()
    return x.reshape([*batch, channels * factor * factor, height, width])


def channel_shuffle(x: paddle.Tensor, groups: int) -> paddle.Tensor:
    """Takes any dtype and rank."""
    grouped = x.reshape([x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]])
    return grouped.transpose(1, 2).clone().flatten(1, 2)
