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
        is_exported = isinstance(source, torch.export.ExportedProgram)
        path = Path(folder) / ("model.pt2" if is_exported else "model.pt")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            warnings.simplefilter("ignore", DeprecationWarning)
            if is_exported:
                _save_exported(source, path)
            else:
                _save(source, example_inputs, path)
        yield path


def _save_exported(source: Any, path: Path) -> None:
    from x2gen.parser.exported.stand_ins import naming_classes

    try:
        with naming_classes(source):
            torch.export.save(source, path)
    except Exception as error:  # it fails in many ways on what it cannot serialise
        cause = str(error).partition("\n")[0][:200]
        raise ConversionError(
            f"PyTorch cannot save the exported program: {cause}"
        ) from error


def _save(source: Any, example_inputs: Any, path: Path) -> None:
    if not isinstance(source, torch.nn.Module | torch.jit.ScriptFunction):
        raise ConversionError(
            f"cannot convert a {type(source).__name__}: pass a path, a TorchScript "
            "module or function, an ExportedProgram, or a torch.nn.Module"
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
