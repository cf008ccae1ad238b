"""Activation functions."""

from __future__ import annotations

from x2gen.emitters.expression import F
from x2gen.emitters.registry import emit

emit("relu", lambda x: F.relu(x))
