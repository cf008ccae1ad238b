"""Keep a graph's resizing right where a free size comes to 1."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import paddle
import paddle.nn.functional as F

_OWN = F.interpolate


def centred_resizing() -> AbstractContextManager[Any]:
    return mock.patch.object(F, "interpolate", _interpolate)


@paddle.jit.not_to_static
def _interpolate(
    x: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    *more: Any,
    **named: Any,
) -> Any:
    """For one pixel Paddle samples the edge. The middle one of three lies where it should."""
    is_centred = mode in ("bilinear", "bicubic") and not (
        align_corners or more or named
    )
    if not (is_centred and isinstance(x, paddle.pir.Value) and isinstance(size, list)):
        return _OWN(x, size, scale_factor, mode, align_corners, *more, **named)
    margins = [
        (n == 1).astype("int64") if paddle.is_tensor(n) else int(n == 1 != old)
        for n, old in zip(size, x.shape[2:])
    ]
    out = _OWN(x, [n + 2 * margin for n, margin in zip(size, margins)], None, mode)
    if not any(paddle.is_tensor(margin) or margin for margin in margins):
        return out
    ends = [n + margin for n, margin in zip(size, margins)]
    return paddle.slice(out, [2, 3], margins, ends)
