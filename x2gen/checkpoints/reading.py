"""Find the tables of tensors in a checkpoint, without unpickling arbitrary objects."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from x2gen.checkpoints.pdparams import load_pdparams
from x2gen.checkpoints.sets import files_of
from x2gen.errors import ConversionError
from x2gen.parser.archive import open_archive
from x2gen.parser.checksums import checking_sums
from x2gen.parser.diagnosis import (
    foreign_format,
    is_lfs_pointer,
    is_pdparams,
    is_safetensors,
    wrong_file,
)
from x2gen.parser.exported.detection import is_exported
from x2gen.writer.weights import TRANSPOSED_KEY

_MAX_WRAPPINGS = 3
_RESAVE = "save it again with torch.save(model.state_dict(), FILE)"
_QUANTISED = "is quantised, and its weights are part of the code: convert it anew"


@dataclass
class Table:
    """A `state_dict`. `place` is the keys that lead to it in the file."""

    place: tuple[str, ...]
    tensors: dict[str, torch.Tensor]
    # A model's file also has the tensors that are neither parameter nor buffer.
    attributes: dict[str, torch.Tensor] = field(default_factory=dict)
    metadata: dict[str, str] | None = None  # None unless the file is safetensors
    is_pdparams: bool = False

    @property
    def is_paddles(self) -> bool:
        """Whether it surely has Paddle's layout."""
        return self.is_pdparams or TRANSPOSED_KEY in (self.metadata or ())

    @property
    def is_torchs(self) -> bool:
        """Whether it surely has PyTorch's, which alone writes the other formats."""
        is_open = self.metadata is not None and self.metadata.get("format") != "pt"
        return not (self.is_paddles or is_open)


def read_tables(path: Path) -> list[Table]:
    """At least one."""
    tables, *shards = map(_read_file, files_of(path))
    for shard in shards:
        tables[0].tensors |= shard[0].tensors
    return tables


def _read_file(path: Path) -> list[Table]:
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except OSError as error:
        raise ConversionError(f"cannot read {path}: {error.strerror}") from None
    if is_lfs_pointer(head):
        raise ConversionError(f"{path} is a Git LFS pointer: run `git lfs pull`")
    with checking_sums(path):
        if not wrong_file(path):
            tables = [_script_table(path)]
        elif is_exported(path):
            tables = [_exported_table(path)]
        else:
            is_paddles = head.startswith(b"\x80") and is_pdparams(path)
            found = _tables(_loaded(path, head, is_paddles), ())
            tables = [replace(table, is_pdparams=is_paddles) for table in found]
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


def _exported_table(path: Path) -> Table:
    # Imported late, because it takes seconds.
    from x2gen.parser.exported.loading import load_exported

    exported = load_exported(path)
    constants = {k: v for k, v in exported.constants.items() if torch.is_tensor(v)}
    return Table((), dict(exported.state_dict), constants)


def _loaded(path: Path, head: bytes, is_paddles: bool) -> Any:
    try:
        if is_paddles:
            return load_pdparams(path)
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
