"""Turn a TorchScript model into readable, runnable PaddlePaddle source."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from x2gen.errors import ConversionError
from x2gen.version import __version__

if TYPE_CHECKING:
    from x2gen.conversion import convert

__all__ = ["ConversionError", "__version__", "convert"]

# Loaded on first use, because they import torch and `x2gen --help` must not.
_LAZY = {"convert": "x2gen.conversion"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'x2gen' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
