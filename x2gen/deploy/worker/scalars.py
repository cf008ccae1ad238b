"""Let a graph see a write to a 0-dim tensor, which Paddle takes only through a view."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import paddle
from paddle.jit.dy2static.parameter_recorder import _global_inplace_map

from x2gen.deploy.worker.sizes import widened


def written_scalars() -> AbstractContextManager[Any]:
    own = paddle.pir.Value.__setitem__

    def write(view: Any, key: Any, value: Any) -> None:
        op = view.get_defining_op()
        is_view = op and op.name() == "pd_op.unsqueeze" and view.use_empty()
        if not (is_view and key is ... and op.operand_source(0).ndim == 0):
            return own(view, key, value)
        base, always = op.operand_source(0), paddle.full([], True, "bool")
        copy = paddle.assign(base)  # Paddle writes to no tensor that has a view
        copy.get_defining_op().move_before(op)
        op.operand(0).set_source(copy)
        value = widened(value, base.dtype).reshape([])
        written = paddle._C_ops.masked_fill_(base, always, value)
        program = paddle.static.default_main_program()
        _global_inplace_map.add(program, base, written)
        _global_inplace_map.add(program, view, paddle.assign(written).unsqueeze(0))

    return mock.patch.object(paddle.pir.Value, "__setitem__", write)
