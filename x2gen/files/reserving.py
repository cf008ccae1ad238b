"""Have the system find room for a large file before its contents are known."""

from __future__ import annotations

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

_LEAST_BYTES, _MOST_BYTES = 1 << 23, 1 << 30


def reserve(path: Path, size: int) -> None:
    """Make a file of zeros, and read it on another thread.

    Most of a write's time goes into new pages of the system's cache, so writing over
    those zeros is several times quicker. That write also meets any error.
    """
    size = min(size, _MOST_BYTES)

    def read(file: int) -> None:
        # In one call, since torch keeps Python's lock while it loads.
        with suppress(OSError), open(file, "rb"), open(os.devnull, "wb") as nowhere:
            os.sendfile(nowhere.fileno(), file, 0, size)

    if sys.platform == "linux" and size >= _LEAST_BYTES:
        with suppress(OSError), path.open("w+b") as made:
            made.truncate(size)
            file = os.dup(made.fileno())
            threading.Thread(target=read, args=[file], daemon=True).start()
