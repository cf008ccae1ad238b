"""Open a `torch.export` file, or say in one line why that fails."""

from __future__ import annotations

import importlib
import json
import logging
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from x2gen.errors import ConversionError, first_line
from x2gen.files.archives import zip_file
from x2gen.parser.archive import import_torchvision, torch_can_open
from x2gen.parser.diagnosis import AGAIN, load_failure
from x2gen.parser.exported.stand_ins import standing_in

_GRAPHS = ("models/model.json", "serialized_exported_program.json")
_OPERATOR = re.compile(r'"torch\.ops\.(\w+)\.(\w+)')
_EXTRA = r"(?:[^/]*/extra|extra_files)/(.+)"
_DAMAGE = (zipfile.BadZipFile, zlib.error, NotImplementedError, ValueError, OSError)


def load_exported(path: Path) -> Any:
    """The `ExportedProgram`. Raises ConversionError."""
    text = _graph_text(path)
    _register_operators(path, text)
    try:
        with standing_in(json.loads(text)["graph_module"]), _quietly():
            if torch_can_open(path):
                return torch.export.load(path)
            with path.open("rb") as file:
                return torch.export.load(file)
    except Exception as error:  # the file's pickles run here, and damage is varied
        raise ConversionError(f"{path} {_failure(error, text)}") from error


def extra_files(path: Path) -> dict[str, bytes]:
    with _opened(path) as archive:
        names = (re.fullmatch(_EXTRA, name) for name in archive.namelist())
        return {name[1]: archive.read(name[0]) for name in names if name}


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zip_file(path) as archive:
            yield archive
    except _DAMAGE:
        raise ConversionError(
            f"{path} is truncated or damaged, so it is no whole torch.export file: "
            f"{AGAIN}"
        ) from None


def _graph_text(path: Path) -> str:
    with _opened(path) as archive:
        names = {name.split("/", 1)[-1]: name for name in archive.namelist()}
        if any(name.startswith("data/aotinductor/") for name in names):
            raise ConversionError(
                f"{path} holds machine code from AOTInductor: save the "
                "ExportedProgram itself with torch.export.save"
            )
        for name in _GRAPHS:
            if name in names:
                return archive.read(names[name]).decode()
    raise ConversionError(
        f"{path} holds no program named `model`: save one with torch.export.save"
    )


def _register_operators(path: Path, text: str) -> None:
    for library, name in sorted(set(_OPERATOR.findall(text))):
        if library == "torchvision":
            import_torchvision(path)
        elif library == "quantized_decomposed":
            importlib.import_module("torch.ao.quantization.fx._decomposed")
        if not hasattr(getattr(torch.ops, library), name) and library != "higher_order":
            cause = load_failure(LookupError(f"Unknown builtin op: {library}::{name}"))
            raise ConversionError(f"{path} {cause}")


@contextmanager
def _quietly() -> Iterator[None]:
    """torch logs a failure's cause with its traceback, and raises a bare error."""
    causes: list[BaseException | None] = [None]

    def hold_back(record: logging.LogRecord) -> bool:
        causes.append(record.exc_info[1] if record.exc_info else causes[-1])
        return False

    names = ("export", "export.pt2_archive._package", "_export.serde.serialize")
    loggers = [logging.getLogger(f"torch.{name}") for name in names]
    for logger in loggers:
        logger.addFilter(hold_back)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except RuntimeError as error:
        raise (causes[-1] or error) from None
    finally:
        for logger in loggers:
            logger.removeFilter(hold_back)


def _failure(error: Exception, text: str) -> str:
    if re.search(r'"type": *"(cuda|mps|xpu)"', text):
        return (
            "was exported on a GPU, and PyTorch cannot load it here: move it with "
            "torch.export.passes.move_to_device_pass(program, 'cpu') and save it again"
        )
    cause = first_line(error) or type(error).__name__
    advice = AGAIN
    if isinstance(error, ImportError) or "Can't get attribute" in cause:
        advice = "its example inputs need a class: import that in a --plugin file"
    elif "version" in cause:
        advice = f"export the model again with torch {torch.__version__}"
    return f"is a torch.export file that PyTorch cannot load ({cause}): {advice}"
