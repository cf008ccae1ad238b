"""Fully connected layers."""

from __future__ import annotations

from x2gen.emitters.expression import ops, optional
from x2gen.emitters.registry import emit, helper

emit("linear", lambda x, weight, bias: ops.linear(x, weight, optional(bias)))
helper("bilinear")
