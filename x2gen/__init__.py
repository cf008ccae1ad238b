"""Turn a PyTorch model into readable, runnable PaddlePaddle source."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from x2gen.errors import ConversionError
from x2gen.verify import verify
from x2gen.version import __version__

if TYPE_CHECKING:
    from x2gen.conversion import convert

__all__ = ["ConversionError", "__version__", "convert", "verify"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, because it imports torch and `x2gen --help` must not.
    if name != "convert":
        raise AttributeError(f"module 'x2gen' has no attribute {name!r}")
    return importlib.import_module("x2gen.conversion").convert
