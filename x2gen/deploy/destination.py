"""Put the files of a result in their place, all of them or none."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from x2gen.errors import ConversionError, UsageError

# The file that holds the graph comes last.
SUFFIXES = {"inference": (".pdiparams", ".json"), "onnx": (".onnx",), "lite": (".nb",)}
_PADDLE_GRAPH = b'{"base_code"'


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
        if file.exists() and not _is_earlier_result(file):
            raise ConversionError(
                f"{file} is there, and is no exported model: choose another prefix"
            )
    return files


def _is_earlier_result(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        return file.suffix != ".json" or opened.read(99).startswith(_PADDLE_GRAPH)


def put(files: Sequence[Path], places: Sequence[Path]) -> list[Path]:
    """Returns the places that hold a file: a model without weights has no .pdiparams."""
    folder = places[0].parent
    folder.mkdir(parents=True, exist_ok=True)
    # Beside their places, so that the files arrive by renames.
    with tempfile.TemporaryDirectory(prefix=".x2gen-", dir=folder) as name:
        pairs = [pair for pair in zip(files, places) if pair[0].exists()]
        new = [(Path(shutil.copy(file, name)), place) for file, place in pairs]
        # The earlier graph leaves first, so that it never meets the new weights.
        earlier = [place for place in places[::-1] if places[1:] and place.exists()]
        old = [(place, Path(name, f"old{place.suffix}")) for place in earlier]
        _rename_all(old + new)
    return [place for _, place in new]


def _rename_all(moves: list[tuple[Path, Path]]) -> None:
    done = []
    try:
        for source, target in moves:
            source.replace(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.replace(source)
        raise
