"""Padding. Paddle's is slow or unsafe in the predictor, so all of it is one helper."""

from __future__ import annotations

from x2gen.emitters.expression import Arg, Expr, equals, ops, optional
from x2gen.emitters.registry import emit


@emit("pad")
def _pad(x: Arg, pad: Arg, mode: Arg, value: Arg) -> Expr:
    value = None if equals(value, 0) else value
    return ops.pad(x, pad, mode=optional(mode, "constant"), value=optional(value))


emit("constant_pad_nd", lambda x, pad, value: _pad(x, pad, "constant", value))
emit("_pad_circular", lambda x, pad: ops.pad(x, pad, mode="circular"))
emit(
    "reflection_pad1d reflection_pad2d reflection_pad3d",
    lambda x, padding: ops.pad(x, padding, mode="reflect"),
)
emit(
    "replication_pad1d replication_pad2d replication_pad3d",
    lambda x, padding: ops.pad(x, padding, mode="replicate"),
)
