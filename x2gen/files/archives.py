"""Open a zip archive once for all who look into it meanwhile."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from zipfile import ZipFile

_current: ContextVar[ZipFile | None] = ContextVar("archive", default=None)


@contextmanager
def zip_file(path: Path) -> Iterator[ZipFile]:
    """Opening reads the whole directory, and a model's has thousands of entries."""
    if (outer := _current.get()) and outer.filename == str(path):
        yield outer
        return
    with ZipFile(path) as archive:
        token = _current.set(archive)
        try:
            yield archive
        finally:
            _current.reset(token)
