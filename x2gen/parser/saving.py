"""Turn any accepted source into a file: the reference is what the file computes."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from x2gen.errors import ConversionError


@contextmanager
def as_file(source: Any, example_inputs: Any = None) -> Iterator[Path]:
    if isinstance(source, str | os.PathLike):
        yield Path(source)
        return
    with tempfile.TemporaryDirectory(prefix="x2gen-") as folder:
        path = Path(folder) / "model.pt"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            warnings.simplefilter("ignore", DeprecationWarning)
            _save(source, example_inputs, path)
        yield path


def _save(source: Any, example_inputs: Any, path: Path) -> None:
    if not isinstance(source, torch.nn.Module | torch.jit.ScriptFunction):
        raise ConversionError(
            f"cannot convert a {type(source).__name__}: pass a path, a TorchScript "
            "module or function, or a torch.nn.Module"
        )
    try:
        _compiled(source, example_inputs).save(str(path))
    except Exception as error:  # the user's own code runs here, and may raise anything
        raise ConversionError(
            f"PyTorch cannot save the model as TorchScript: {error}"
        ) from error


def _compiled(source: Any, example_inputs: Any) -> Any:
    if isinstance(source, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        return source
    if example_inputs is None:
        return torch.jit.script(source)
    return torch.jit.trace(source, example_inputs, strict=False, check_trace=False)
