"""Make use of the seconds that importing torch takes."""

from __future__ import annotations

import ctypes
import gc
import importlib.util
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from x2gen.files.hashes import hash_ahead
from x2gen.verify.checks import Checks

_COMPILED = """
    numpy jinja2 black filelock array csv difflib fractions queue subprocess unicodedata
"""
_WITHOUT_TORCH = (
    "optimizer.pipeline source.assembly writer.folder writer.package verify.messages"
)


@contextmanager
def paddle_ahead(checks: Checks) -> Iterator[Checks]:
    """Around a command that verifies: Paddle loads while torch does.

    Enter it within `importing`, whose first part has work for two cores already.
    """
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
    hash_ahead([model, package / "model.safetensors"])
    # A million objects that live to the end: no search for garbage need visit them.
    gc.disable()
    try:
        _import_while_torch_links()
        yield
    finally:
        gc.freeze()
        gc.enable()


def _import_while_torch_links() -> None:
    """The system takes a third of a second for torch's libraries, and needs no
    Python for it. Compiled modules would wait for that, so they come first."""
    for name in _COMPILED.split():
        importlib.import_module(name)
    spec = importlib.util.find_spec("torch")
    if sys.platform == "linux" and spec and spec.origin:
        library = Path(spec.origin).with_name("lib") / "libtorch.so"
        arguments = bytes(library), os.RTLD_NOW
        threading.Thread(target=ctypes.CDLL(None).dlopen, args=arguments).start()
    for name in _WITHOUT_TORCH.split():
        importlib.import_module(f"x2gen.{name}")
    importlib.import_module("x2gen.writer.rendering").compile_templates()
    importlib.import_module("x2gen.emitters.helpers").built_in_helpers()
