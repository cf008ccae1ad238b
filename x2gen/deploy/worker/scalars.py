"""Let a graph see a write to a 0-dim tensor, which Paddle's assignment does not take."""

from __future__ import annotations

from typing import Any

import paddle
from paddle.jit.dy2static.parameter_recorder import _global_inplace_map


@paddle.jit.not_to_static
def store_in_graph(target: Any, value: Any) -> None:
    """Stands in for the package's helper of that name."""
    written = paddle._C_ops.masked_fill_(target, paddle.full([], True, "bool"), value)
    _global_inplace_map.add(paddle.static.default_main_program(), target, written)
