"""Operators that change a tensor's shape."""

from __future__ import annotations

from x2gen.emitters.expression import optional, paddle
from x2gen.emitters.registry import emit

emit(
    "flatten",
    lambda x, start_dim, end_dim: paddle.flatten(x, start_dim, optional(end_dim, -1)),
)
