"""Put the files of a result in their place, all of them or none."""

from __future__ import annotations

import json
import os
import shutil
import zipfile
from collections.abc import Sequence
from operator import methodcaller
from pathlib import Path

import numpy as np

from x2gen.errors import ConversionError, UsageError
from x2gen.files.hashes import file_hash
from x2gen.files.replacing import Kept, check_output, replacing_files
from x2gen.files.seals import BLANK_SEAL, SEAL_KEY, is_sealed, seal

# The file that holds the graph comes last.
SUFFIXES = {"inference": (".pdiparams", ".json"), "onnx": (".onnx",), "lite": (".nb",)}
_STATE = ".state.npz"
_STARTS = {".json": b'{"base_code"', ".npz": b"PK"}
_WEIGHTS_KEY = "x2gen_weights_sha256"


def format_of(prefix: str) -> str:
    """What `-o model.onnx` asks for."""
    named = (name for name, ends in SUFFIXES.items() if prefix.endswith(ends))
    return next(named, "inference")


def targets(prefix: str, format_: str, part: str = "") -> list[Path]:
    """The state's comes first. Checked now, so that nobody waits for them in vain."""
    if os.path.basename(prefix) in ("", ".", ".."):
        example = os.path.join(prefix, "model")
        raise UsageError(f"-o takes the start of a file's name, such as {example}")
    suffixes = SUFFIXES[format_]
    stem = prefix.rpartition(".")[0] if prefix.endswith(suffixes) else prefix
    files = [Path(stem + part + suffix) for suffix in (_STATE, *suffixes)]
    folder = next(parent for parent in files[0].absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ConversionError(f"cannot write in {folder}: choose another prefix")
    for file in files:
        start = _STARTS.get(file.suffix, b"")
        check_output(file, "exported model", methodcaller("startswith", start))
    return files


def saved_state(prefix: str, initial: dict[str, np.ndarray]) -> Path:
    """There is no file if there is no state."""
    file = Path(prefix + _STATE)
    if initial:
        np.savez(file, **initial)  # type: ignore[arg-type]
        with zipfile.ZipFile(file, "a") as archive:
            archive.comment = BLANK_SEAL.encode()
        seal(file)
    return file


def put(files: Sequence[Path], places: Sequence[Path]) -> list[Kept]:
    """Some may be missing: a model without weights has no .pdiparams."""
    with replacing_files(*places, is_own=_is_own) as replacement:
        for index, (file, new) in enumerate(zip(files, replacement.new)):
            if file.exists():
                shutil.copy(file, new)
            if (suffix := places[index].suffix) not in (".npz", ".pdiparams"):
                _mark(new, replacement.new[index - 1], suffix)
    return replacement.kept


def _mark(graph: Path, before: Path, suffix: str) -> None:
    """Add a seal where the format's readers pass over it."""
    with graph.open("r+b") as file:
        if suffix == ".json":
            # A .pdiparams has no room for one, so its graph vouches for it.
            weights = file_hash(before) if before.exists() else ""
            marks = {_WEIGHTS_KEY: weights, SEAL_KEY: BLANK_SEAL}
            file.truncate(len(file.read().rstrip()) - 1)  # its closing brace
            mark = b"," + json.dumps(marks).encode()[1:]
        elif suffix == ".onnx":  # an entry of metadata_props
            entry = _field(1, SEAL_KEY.encode()) + _field(2, BLANK_SEAL.encode())
            mark = _field(14, entry)
        else:  # Paddle Lite stops reading after the last weight
            mark = BLANK_SEAL.encode()
        file.seek(0, os.SEEK_END)
        file.write(mark)
    seal(graph)


def _field(number: int, value: bytes) -> bytes:
    """In protobuf's encoding, for fewer than 128 bytes."""
    return bytes([number << 3 | 2, len(value)]) + value


def _is_own(file: Path) -> bool:
    if file.suffix != ".pdiparams":
        return is_sealed(file)
    graph = file.with_suffix(".json")
    return graph.is_file() and file_hash(file).encode() in graph.read_bytes()
