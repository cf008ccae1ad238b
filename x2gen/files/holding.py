"""Hold a path for one run at a time, and say why it cannot be written."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from x2gen.errors import ConversionError


def scratch_for(target: Path) -> Path:
    """Beside the target, so that a result arrives by a rename."""
    return target.with_name(f".{target.name}.x2gen")


@contextmanager
def holding(target: Path) -> Iterator[None]:
    """Another run that wants the target waits."""
    with _parents(target), _locked(Path(f"{scratch_for(target)}.lock")):
        yield


@contextmanager
def write_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        way_out = "free some space" if is_full else "choose a folder that you can write"
        cause = error.strerror or error
        raise ConversionError(f"cannot write {target}: {cause}; {way_out}") from error


@contextmanager
def _parents(target: Path) -> Iterator[None]:
    """Make the folders above the target, and remove them if they stay empty."""
    made = [parent for parent in target.parents if not parent.exists()]
    try:
        if made:
            target.parent.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        with suppress(OSError):
            for parent in made:
                parent.rmdir()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The holder removes the file, so whoever waited on it locks a new one.

    Windows removes no file that is open. There it goes once it is closed, and stays
    for the next run if that has opened it. Elsewhere that would let two runs in.
    """
    is_left = False
    try:
        while True:
            with path.open("a") as waited_on, FileLock(path):
                if os.fstat(waited_on.fileno()).st_nlink:
                    try:
                        yield
                    finally:
                        is_left = not _remove(path)
                    return
    finally:
        if is_left:
            _remove(path)


def _remove(path: Path) -> bool:
    try:
        path.unlink(missing_ok=True)
    except OSError:
        return False
    return True
