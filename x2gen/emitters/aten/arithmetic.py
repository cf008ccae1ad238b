"""Elementwise arithmetic."""

from __future__ import annotations

from x2gen.emitters.registry import emit

emit("add", lambda x, other: x + other)
