"""Turn a compiled model into a file: the reference is what the file computes."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from x2gen.errors import ConversionError, first_line
from x2gen.parser.archive import torch_can_open
from x2gen.parser.borrowing import keeping_random_state


@contextmanager
def as_file(source: Any) -> Iterator[Path]:
    """Neither this nor the block changes the source or a generator."""
    with keeping_random_state():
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
                    _save(source, path)
            yield path


def _save_exported(source: Any, path: Path) -> None:
    from x2gen.parser.exported.stand_ins import naming_classes

    try:
        with naming_classes(source), path.open("wb") as file:
            torch.export.save(source, file)
    except Exception as error:  # it fails in many ways on what it cannot serialise
        message = f"PyTorch cannot save the exported program: {first_line(error)}"
        raise ConversionError(message) from error


def _save(source: Any, path: Path) -> None:
    if not hasattr(source, "save_to_buffer"):
        raise ConversionError(
            f"cannot convert a {type(source).__name__}: pass a path, a TorchScript "
            "module or function, an ExportedProgram, or a torch.nn.Module"
        )
    try:
        if torch_can_open(path):
            source.save(str(path))
        else:
            path.write_bytes(source.save_to_buffer())
    except Exception as error:  # the user's own code runs here, and may raise anything
        raise ConversionError(
            f"PyTorch cannot save the model as TorchScript: {error}"
        ) from error
