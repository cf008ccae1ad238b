"""Find the tables of tensors in a checkpoint, without unpickling arbitrary objects."""

from __future__ import annotations

import argparse
import re
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from x2gen.errors import ConversionError
from x2gen.parser.archive import open_archive
from x2gen.parser.checksums import checking_sums
from x2gen.parser.diagnosis import foreign_format, is_lfs_pointer, is_safetensors

_MAX_WRAPPINGS = 3
_RESAVE = "save it again with torch.save(model.state_dict(), FILE)"
_QUANTISED = "is quantised, and its weights are part of the code: convert it anew"


@dataclass
class Table:
    """A `state_dict`. `place` is the keys that lead to it in the file."""

    place: tuple[str, ...]
    tensors: dict[str, torch.Tensor]
    # A TorchScript file also has the tensors that are neither parameter nor buffer.
    attributes: dict[str, torch.Tensor] = field(default_factory=dict)
    metadata: dict[str, str] | None = None  # None unless the file is safetensors


def read_tables(path: Path) -> list[Table]:
    """At least one."""
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except OSError as error:
        raise ConversionError(f"cannot read {path}: {error.strerror}") from None
    if is_lfs_pointer(head):
        raise ConversionError(f"{path} is a Git LFS pointer: run `git lfs pull`")
    with checking_sums(path):
        if _is_torchscript(path):
            tables = [_script_table(path)]
        else:
            tables = list(_tables(_loaded(path, head), ()))
    if not any(table.tensors for table in tables):
        raise ConversionError(f"{path} holds no tensors by name: {_RESAVE}")
    if is_safetensors(head):
        with safetensors.safe_open(path, "pt") as opened:
            tables[0].metadata = opened.metadata() or {}
    if any(key.endswith("_packed_params") for t in tables for key in t.tensors) or any(
        tensor.is_quantized for table in tables for tensor in table.tensors.values()
    ):
        raise ConversionError(f"{path} {_QUANTISED}")
    return tables


def _is_torchscript(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return any(n.endswith("/constants.pkl") for n in archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


def _script_table(path: Path) -> Table:
    table = Table((), {})
    found = torch._C._jit_debug_module_iterators(open_archive(path).module)
    for kind in ("named_parameters_r", "named_buffers_r"):
        table.tensors |= {k: v for k, v in found[kind] if isinstance(v, torch.Tensor)}
    for key, value in found["named_attributes_r"]:
        if isinstance(value, torch.Tensor) and key not in table.tensors:
            table.attributes[key] = value
        elif key.endswith(("_packed_params", "_packed_weight", ".param")):
            raise ConversionError(f"{path} {_QUANTISED}")
    return table


def _loaded(path: Path, head: bytes) -> Any:
    try:
        if is_safetensors(head):
            return safetensors.torch.load_file(path)
        # Training scripts often save their options, which are plain data.
        with torch.serialization.safe_globals([argparse.Namespace]):
            with path.open("rb") as file:
                return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # each reader has errors of its own
        if problem := foreign_format(path):
            raise ConversionError(f"{path} {problem}") from error
        if refused := re.search(r"GLOBAL ([\w.]+)", str(error)):
            raise ConversionError(
                f"{path} holds a {refused[1]}, and such objects are never unpickled, "
                f"since that could run code: {_RESAVE}"
            ) from error
        raise ConversionError(
            f"{path} is damaged, or is no state_dict, safetensors or TorchScript "
            f"file: download it again, or {_RESAVE}"
        ) from error


def _tables(held: Any, place: tuple[str, ...]) -> Iterator[Table]:
    if not isinstance(held, Mapping) or len(place) > _MAX_WRAPPINGS:
        return
    named = {key: value for key, value in held.items() if isinstance(key, str)}
    tensors = {k: v for k, v in named.items() if isinstance(v, torch.Tensor)}
    for key, value in named.items():
        if key.endswith("_packed_params") and isinstance(value, tuple):
            tensors[key] = value[0]
    if tensors:
        yield Table(place, tensors)
    for key, value in named.items():
        yield from _tables(value, (*place, key))
