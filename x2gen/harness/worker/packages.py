"""Start Paddle, import a generated package, and hand it values."""

from __future__ import annotations

import faulthandler
import importlib.util
import sys
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from x2gen.harness.values import Array, mapped
from x2gen.harness.wire import Say, Started

NAME = "converted"
_PLAIN = (bool, int, float, complex, str, type(None))


def start(say: Say, device: str = "cpu") -> None:
    # Paddle's own handler does not say which line of the model crashed.
    paddle.disable_signal_handler()
    if faulthandler.is_enabled():
        faulthandler.disable()
        faulthandler.enable(sys.__stderr__ or 2)
    paddle.set_device(device.replace("cuda", "gpu"))
    say(Started(paddle.__version__))


def import_package(folder: str, overlay: str | None = None) -> Any:
    """Whatever the folder is called. Modules in `overlay` stand in for its own."""
    for name in [name for name in sys.modules if name.partition(".")[0] == NAME]:
        del sys.modules[name]
    spec = importlib.util.spec_from_file_location(NAME, Path(folder, "__init__.py"))
    assert spec and spec.loader
    package = sys.modules[NAME] = importlib.util.module_from_spec(spec)
    package.__path__ = [overlay, folder] if overlay else [folder]
    # Cached bytecode would hide an edit that keeps a file's size and second.
    cache, sys.pycache_prefix = sys.pycache_prefix, str(Path(folder, "__init__.py"))
    try:
        spec.loader.exec_module(package)
    finally:
        sys.pycache_prefix = cache
    return package


def as_tensors(value: Any) -> Any:
    def leaf(item: Any) -> Any:
        if not isinstance(item, Array):
            return item
        return paddle.to_tensor(item.data.copy()).astype(item.dtype)

    return mapped(value, leaf)


def as_arrays(value: Any) -> Any:
    def leaf(item: Any) -> Any:
        if not isinstance(item, paddle.Tensor):
            return item if type(item) in _PLAIN else repr(item)
        dtype = str(item.dtype).removeprefix("paddle.")
        data = item.astype("float32") if dtype == "bfloat16" else item
        return Array(np.asarray(data.numpy()), dtype)

    return mapped(value, leaf)
