"""Tell that x2gen wrote a file, and that it is unchanged.

A sealed file has, near its start or its end, the hash of all its other bytes.
"""

from __future__ import annotations

import hashlib
import io
import itertools
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from x2gen.files.hashes import file_hash, hash_of

SEAL_KEY = "x2gen_seal"
_LABEL, _DIGITS = "x2gen-sha256:", 64
BLANK_SEAL = _LABEL + "0" * _DIGITS
_SEAL = re.compile(f"{_LABEL}([0-9a-f]{{{_DIGITS}}})".encode())
_REACH = 128  # a seal lies within this many bytes of either end
_LARGEST_TEXT = 1 << 26


def has_hash(path: Path, digest: str) -> bool:
    hashes = (hashlib.sha256(text).hexdigest() for text in _other_endings(path))
    return file_hash(path) == digest or digest in hashes


def seal(path: Path) -> None:
    """Fill in the `BLANK_SEAL` that the file was written with."""
    with path.open("r+b") as file:
        found = _find_seal(file)
        assert found, path
        digest = _hash(file, found[0])
        file.seek(found[0])
        file.write(digest.encode())


def is_sealed(path: Path) -> bool:
    with path.open("rb") as own:
        files: Iterator[BinaryIO] = itertools.chain(
            [own], map(io.BytesIO, _other_endings(path))
        )
        return any(
            (found := _find_seal(file)) and _hash(file, found[0]) == found[1]
            for file in files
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


def _other_endings(path: Path) -> Iterator[bytes]:
    """A text with either line ending: Git changes those."""
    with path.open("rb") as file:
        is_text = b"\0" not in file.read(8000)
    if is_text and path.stat().st_size <= _LARGEST_TEXT:
        text = path.read_bytes().replace(b"\r\n", b"\n")
        yield text
        yield text.replace(b"\n", b"\r\n")


def _find_seal(file: BinaryIO) -> tuple[int, str] | None:
    """Where its digits start, and the digits."""
    for start in (max(file.seek(0, io.SEEK_END) - _REACH, 0), 0):
        file.seek(start)
        if found := _SEAL.search(file.read(_REACH)):
            return start + found.start(1), found[1].decode()
    return None


def _hash(file: BinaryIO, digits_at: int) -> str:
    """Of all the bytes but a seal's digits."""
    size = file.seek(0, io.SEEK_END)
    return hash_of(file, [(0, digits_at), (digits_at + _DIGITS, size)])
