"""Make a package appear whole or not at all."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from x2gen.errors import ConversionError
from x2gen.writer.manifest import file_hash, read_manifest


def check_replaceable(target: Path) -> None:
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    for name, digest in read_manifest(target)["files"].items():
        if (target / name).is_file() and file_hash(target / name) != digest:
            raise ConversionError(
                f"{target / name} was edited: pass --force to replace it"
            )


@contextmanager
def replacing(target: Path, force: bool) -> Iterator[Path]:
    """Yield an empty sibling folder, which takes the target's place on success."""
    if not force:
        check_replaceable(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        dir=target.parent, prefix=f".{target.name}."
    ) as work:
        staged = Path(work) / "new"
        staged.mkdir()
        yield staged
        if target.exists():
            target.rename(Path(work) / "old")
        shutil.move(staged, target)
