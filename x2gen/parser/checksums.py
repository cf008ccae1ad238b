"""Refuse an archive whose bytes have changed: torch loads it without a word."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from x2gen.errors import ConversionError
from x2gen.files.archives import zip_file

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)
_CODE = (".pkl", ".py", ".json")


@contextmanager
def checking_sums(path: Path) -> Iterator[None]:
    """Check the code before the block runs it, and the weights beside the block.

    Damage takes the place of any error in the block. What is no archive passes.
    """
    with ExitStack() as stack:
        try:
            archive = stack.enter_context(zip_file(path))
        except (*_DAMAGE, OSError):
            pass
        else:
            # torch writes 0 where it was told to compute no sums.
            members = [member for member in archive.infolist() if member.CRC]
            _check(archive, [m for m in members if not _can_wait(m)])
            rest = list(filter(_can_wait, members))
            thread = stack.enter_context(ThreadPoolExecutor(1))
            stack.callback(thread.submit(_check, archive, rest).result)
        yield


def _can_wait(member: zipfile.ZipInfo) -> bool:
    """For a small weight, passing Python's lock to and fro costs more than the sum."""
    return member.file_size > 1 << 16 and not member.filename.endswith(_CODE)


def _check(archive: zipfile.ZipFile, members: list[zipfile.ZipInfo]) -> None:
    for member in members:
        try:
            with archive.open(member) as file:
                while file.read(1 << 22):
                    pass
        except (*_DAMAGE, RuntimeError, OSError):
            raise ConversionError(
                f"{archive.filename} is damaged, since the checksum of its part "
                f"{member.filename!r} is wrong: download or save it again"
            ) from None
