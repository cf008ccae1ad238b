"""Hash files, and read a large one only once while it stays as it is."""

from __future__ import annotations

import hashlib
import os
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

# Large pieces: beside a busy thread, each one waits for Python's lock.
PIECE_BYTES = 1 << 22
# A second write within one tick of the file system's clock shows in no time stamp.
_LONGEST_TICK = 2.0

_Version = tuple[int, ...]


class _Reading:
    """One pass over a file, which another thread can go on with."""

    def __init__(self) -> None:
        self.digest, self.lock = hashlib.sha256(), threading.Lock()
        self.done = 0
        self.is_awaited = False

    def advance(self, file: BinaryIO) -> bool:
        with self.lock:
            file.seek(self.done)
            self.digest.update(piece := file.read(PIECE_BYTES))
            self.done += len(piece)
            return bool(piece)


_readings: dict[_Version, _Reading] = {}


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if not (version := _version(status)):
            return hash_of(file, [(0, status.st_size)])
        reading = _readings.setdefault(version, _Reading())
        reading.is_awaited = True
        while reading.advance(file):
            pass
        return reading.digest.hexdigest()


def hash_ahead(paths: Iterable[Path]) -> None:
    """While a core is idle. `file_hash` does what is left, and reports any error."""

    def work() -> None:
        if sys.platform == "linux":  # where this holds for one thread
            with suppress(OSError):
                os.nice(19)
        for path in paths:
            with suppress(OSError):
                if version := _version(path.stat()):
                    _read_ahead(path, version)

    threading.Thread(target=work, daemon=True).start()


def _read_ahead(path: Path, version: _Version) -> None:
    with path.open("rb") as file:
        if _version(os.fstat(file.fileno())) == version:
            reading = _readings.setdefault(version, _Reading())
            while not reading.is_awaited and reading.advance(file):
                pass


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
