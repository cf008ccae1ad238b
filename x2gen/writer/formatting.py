"""Format generated code with black."""

from __future__ import annotations

import black

_MODE = black.Mode(target_versions={black.TargetVersion.PY310})


def formatted(text: str) -> str:
    return black.format_str(text, mode=_MODE)
