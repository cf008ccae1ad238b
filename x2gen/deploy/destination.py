"""Put the files of a result in their place, all of them or none."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Sequence
from operator import methodcaller
from pathlib import Path

from x2gen.errors import ConversionError, UsageError
from x2gen.files.hashes import file_hash
from x2gen.files.replacing import Kept, check_output, replacing_files
from x2gen.files.seals import BLANK_SEAL, SEAL_KEY, is_sealed, seal

# The file that holds the graph comes last.
SUFFIXES = {"inference": (".pdiparams", ".json"), "onnx": (".onnx",), "lite": (".nb",)}
_PADDLE_GRAPH = b'{"base_code"'
_WEIGHTS_KEY = "x2gen_weights_sha256"


def format_of(prefix: str) -> str:
    """What `-o model.onnx` asks for."""
    named = (name for name, ends in SUFFIXES.items() if prefix.endswith(ends))
    return next(named, "inference")


def targets(prefix: str, format_: str) -> list[Path]:
    """Checked now, so that nobody waits for a result that cannot be written."""
    if os.path.basename(prefix) in ("", ".", ".."):
        example = os.path.join(prefix, "model")
        raise UsageError(f"-o takes the start of a file's name, such as {example}")
    suffixes = SUFFIXES[format_]
    stem = prefix.rpartition(".")[0] if prefix.endswith(suffixes) else prefix
    files = [Path(stem + suffix) for suffix in suffixes]
    folder = next(parent for parent in files[0].absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ConversionError(f"cannot write in {folder}: choose another prefix")
    for file in files:
        start = _PADDLE_GRAPH if file.suffix == ".json" else b""
        check_output(file, "exported model", methodcaller("startswith", start))
    return files


def put(files: Sequence[Path], places: Sequence[Path]) -> tuple[list[Path], list[Kept]]:
    """Returns the places that hold a file: a model without weights has no .pdiparams."""
    with replacing_files(*places, is_own=_is_own) as replacement:
        for file, new in zip(files, replacement.new):
            if file.exists():
                shutil.copy(file, new)
        _mark(replacement.new, places[-1].suffix)
    return [place for place in places if place.exists()], replacement.kept


def _mark(files: Sequence[Path], suffix: str) -> None:
    """Add a seal where the format's readers pass over it."""
    graph = files[-1]
    with graph.open("r+b") as file:
        if suffix == ".json":
            # A .pdiparams has no room for one, so its graph vouches for it.
            weights = file_hash(files[0]) if files[0].exists() else ""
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
