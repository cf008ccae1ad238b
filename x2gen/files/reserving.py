"""Have the system find room for a large file before its contents are known."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

# Few pieces, since each waits for Python's lock. Untouched zeros take no memory.
_PIECE_BYTES = 1 << 27
_MOST_BYTES = 1 << 30  # more would reach the disk before it is written over


@contextmanager
def reserving(path: Path, size: int) -> Iterator[None]:
    """Fill the file with zeros while the block runs, and no longer.

    Most of a write's time goes into new pages of the system's cache, so writing
    over the zeros is several times quicker. That write also meets any error.
    """
    is_over = threading.Event()

    def fill() -> None:
        left = min(size, _MOST_BYTES)
        with suppress(OSError), path.open("wb", buffering=0) as file:
            while left and not is_over.is_set():
                left -= file.write(bytes(min(left, _PIECE_BYTES)))

    with ThreadPoolExecutor(1) as thread:
        thread.submit(fill)
        try:
            yield
        finally:
            is_over.set()
