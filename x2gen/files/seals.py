"""Tell that x2gen wrote a file, and that it is unchanged.

A sealed file has, near its start or its end, the hash of all its other bytes.
"""

from __future__ import annotations

import hashlib
import io
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, BinaryIO

SEAL_KEY = "x2gen_seal"
_LABEL, _DIGITS = "x2gen-sha256:", 64
BLANK_SEAL = _LABEL + "0" * _DIGITS
_SEAL = re.compile(f"{_LABEL}([0-9a-f]{{{_DIGITS}}})".encode())
_REACH = 128  # a seal lies within this many bytes of either end
_LARGEST_TEXT = 1 << 26
# Large pieces: beside a busy thread, each one waits for Python's lock.
_PIECE_BYTES = 1 << 23


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return _hash(file)


def has_hash(path: Path, digest: str) -> bool:
    return any(_hash(file) == digest for file in _readings(path))


def seal(path: Path) -> None:
    """Fill in the `BLANK_SEAL` that the file was written with."""
    with path.open("r+b") as file:
        found = _find_seal(file)
        assert found, path
        digest = _hash(file, found[0])
        file.seek(found[0])
        file.write(digest.encode())


def is_sealed(path: Path) -> bool:
    return any(
        (found := _find_seal(file)) and _hash(file, found[0]) == found[1]
        for file in _readings(path)
    )


def write_json(path: Path, data: dict[str, Any]) -> None:
    path.write_bytes(_json_text(data | {SEAL_KEY: BLANK_SEAL}).encode())
    seal(path)


def is_own_json(path: Path, first_keys: Collection[str]) -> bool:
    """The first release sealed nothing. Its files have `first_keys`, and its layout."""
    if is_sealed(path):
        return True
    try:
        text = path.read_text(encoding="utf-8")
        data = json.loads(text)
        return set(data) == set(first_keys) and text == _json_text(data)
    except (ValueError, TypeError):
        return False


def _json_text(data: Any) -> str:
    return json.dumps(data, indent=1) + "\n"


def _readings(path: Path) -> Iterator[BinaryIO]:
    """The file, and a text also with either line ending: Git changes those."""
    with path.open("rb") as file:
        is_text = b"\0" not in file.read(8000)
        yield file
    if is_text and path.stat().st_size <= _LARGEST_TEXT:
        text = path.read_bytes().replace(b"\r\n", b"\n")
        yield io.BytesIO(text)
        yield io.BytesIO(text.replace(b"\n", b"\r\n"))


def _find_seal(file: BinaryIO) -> tuple[int, str] | None:
    """Where its digits start, and the digits."""
    for start in (max(file.seek(0, io.SEEK_END) - _REACH, 0), 0):
        file.seek(start)
        if found := _SEAL.search(file.read(_REACH)):
            return start + found.start(1), found[1].decode()
    return None


def _hash(file: BinaryIO, digits_at: int | None = None) -> str:
    """Of all the bytes, or of all but a seal's digits."""
    size = file.seek(0, io.SEEK_END)
    spans = [(0, size)]
    if digits_at is not None:
        spans = [(0, digits_at), (digits_at + _DIGITS, size)]
    digest = hashlib.sha256()
    for start, end in spans:
        file.seek(start)
        for at in range(start, end, _PIECE_BYTES):
            digest.update(file.read(min(end - at, _PIECE_BYTES)))
    return digest.hexdigest()
