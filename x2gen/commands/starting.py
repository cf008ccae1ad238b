"""Make use of the seconds that importing torch takes."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from x2gen.files.hashes import hash_ahead


@contextmanager
def importing(model: Path, package: Path) -> Iterator[None]:
    """Around a command's imports: it will ask for the hashes of these files."""
    if "torch" in sys.modules:
        yield
        return
    hash_ahead([package / "model.safetensors", model])
    # A million objects that live to the end: no search for garbage need visit them.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
