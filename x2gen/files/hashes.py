"""Hash files, and read a large one only once while it stays as it is."""

from __future__ import annotations

import hashlib
import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

# Large pieces: beside a busy thread, each one waits for Python's lock.
PIECE_BYTES = 1 << 23
# A second write within one tick of the file system's clock shows in no time stamp.
_LONGEST_TICK = 2.0

_Version = tuple[int, ...]
_known: dict[_Version, str] = {}
_locks: dict[_Version, threading.Lock] = defaultdict(threading.Lock)


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        whole = [(0, status.st_size)]
        if not (version := _version(status)):
            return hash_of(file, whole)
        with _locks[version]:
            if version not in _known:
                _known[version] = hash_of(file, whole)
        return _known[version]


def hash_ahead(paths: Iterable[Path]) -> None:
    """On another thread, so that `file_hash` need not wait. That reports any error."""

    def work() -> None:
        for path in paths:
            with suppress(OSError):
                if _version(path.stat()):
                    file_hash(path)

    threading.Thread(target=work, daemon=True).start()


def hash_of(file: BinaryIO, spans: Iterable[tuple[int, int]]) -> str:
    digest = hashlib.sha256()
    for start, end in spans:
        file.seek(start)
        for at in range(start, end, PIECE_BYTES):
            digest.update(file.read(min(end - at, PIECE_BYTES)))
    return digest.hexdigest()


def _version(status: os.stat_result) -> _Version | None:
    """What any later write changes. None for a file that is small, or too fresh."""
    age = time.time() - max(status.st_mtime, status.st_ctime)
    if status.st_size < PIECE_BYTES or age < _LONGEST_TICK:
        return None
    times = status.st_mtime_ns, status.st_ctime_ns
    return status.st_dev, status.st_ino, status.st_size, *times
