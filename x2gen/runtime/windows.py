"""What convolutions, pools and normalisations have in common."""

from collections.abc import Callable, Sequence
from typing import Any

import paddle

from x2gen.runtime.promotion import widen_half, with_dtype

# One number for all spatial axes, or one for each.
PerAxis = int | Sequence[int]


def per_axis(values: Any, axes: int) -> list[Any]:
    listed = list(values) if isinstance(values, list | tuple) else [values]
    return listed * axes if len(listed) == 1 else listed


def has_no_elements(x: paddle.Tensor) -> bool:
    """A static graph's sizes may be unknown, so there it is taken to have some."""
    return paddle.in_dynamic_mode() and 0 in x.shape


def as_real(x: paddle.Tensor) -> paddle.Tensor:
    """The same values in a dtype that Paddle's window kernels take."""
    if x.dtype == paddle.float32:
        return x
    is_exact = not (x.is_floating_point() or x.is_complex())
    return x.astype("float64") if is_exact else widen_half(x)


def on_real_batch(
    function: Callable[..., paddle.Tensor], x: paddle.Tensor, rank: int, *args: Any
) -> paddle.Tensor:
    """`function(x, ...)`, also for integers and for an input without a batch axis."""
    if x.ndim == rank:
        return with_dtype(function(as_real(x), *args), x.dtype)
    return with_dtype(function(as_real(x).unsqueeze(0), *args).squeeze(0), x.dtype)


def without_wrapping(index: paddle.Tensor) -> paddle.Tensor:
    """Paddle raises only on too large an index, so a negative one is made that."""
    is_negative = index < paddle.zeros_like(index)
    return paddle.where(is_negative, paddle.full_like(index, 2**31 - 1), index)


def is_long(count: Any) -> bool:
    """Whether the sums in Paddle's kernels may drift by more than 1e-4 over so many."""
    return not isinstance(count, int) or not 0 <= count <= 2**14


def along_channels(values: paddle.Tensor, rank: int) -> paddle.Tensor:
    """One value a channel, shaped to broadcast over a batch."""
    return values.reshape([-1, *[1] * (rank - 2)])
