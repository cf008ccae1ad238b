"""Make use of the seconds that importing torch takes."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from x2gen.files.hashes import hash_ahead
from x2gen.verify.checks import Checks


@contextmanager
def paddle_ahead(checks: Checks) -> Iterator[Checks]:
    """Around a command that verifies: Paddle loads while torch does."""
    if "torch" in sys.modules:
        yield checks
        return
    from x2gen.harness.process import Worker, find_python
    from x2gen.verify.messages import Replay

    with Worker(Replay, find_python(checks.python)) as worker:
        yield replace(checks, worker=worker)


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
