"""The checks on which generated code rests."""

from __future__ import annotations

from x2gen.emitters.expression import name, ops
from x2gen.emitters.registry import emit, helper

helper("x2gen::check_input x2gen::require_dygraph")
emit("_assert_scalar", lambda x: ops.require(x), plain=True, ignores="assert_msg")
emit("_assert_async", lambda x: ops.require(name("bool")(x)), ignores="assert_msg")
