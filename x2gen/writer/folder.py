"""Make a package appear whole or not at all, and lose nothing that the user made.

The package is built in `.NAME.x2gen/new`, beside its target. The earlier one is renamed
to `.NAME.x2gen/old`, then the new one takes its place. If both are still there, a run
was killed between the two renames, and the next run puts the earlier one back.
"""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from x2gen.errors import ConversionError
from x2gen.files.holding import holding, scratch_for, write_errors
from x2gen.files.replacing import (
    Kept,
    check_not_input,
    is_replaceable,
    kept_names,
    link,
)
from x2gen.writer.import_names import check_not_taken
from x2gen.writer.manifest import (
    edited_files,
    generated_files,
    is_as_generated,
    read_manifest,
)

_BYTECODE = "__pycache__"
_SHARED_FOLDERS = ("extra", _BYTECODE)  # the user's files may lie among generated ones


@dataclass
class Stage:
    """`folder` is empty at first, and becomes the target on `commit`."""

    shown: Path  # the target as the user spelled it
    target: Path
    force: bool

    @property
    def work(self) -> Path:
        return scratch_for(self.target)

    @property
    def folder(self) -> Path:
        return self.work / "new"

    @property
    def backup(self) -> Path:
        return self.work / "old"

    @property
    def is_occupied(self) -> bool:
        return self.target.is_dir() and any(self.target.iterdir())

    def check_replaceable(self) -> None:
        if self.force or not self.is_occupied:
            return
        way_out = "choose another folder, or pass --force, which keeps your files"
        try:
            manifest = read_manifest(self.shown)
        except ConversionError as error:
            raise ConversionError(f"{error}; {way_out}") from None
        if edited := edited_files(self.target, manifest):
            raise ConversionError(
                f"{self.shown} was edited since x2gen wrote it "
                f"({', '.join(edited)}): {way_out}"
            )

    def commit(self) -> list[Kept]:
        self.check_replaceable()  # again, since converting takes a while
        kept = []
        if self.target.exists():
            kept = self._carry_over()
            shutil.copymode(self.target, self.folder)
            self.target.rename(self.backup)
        self.folder.rename(self.target)
        return kept

    def recover(self) -> None:
        """Undo a swap that is half done, and remove what a run left."""
        if self.backup.exists() and self.folder.exists():
            if self.is_occupied:
                raise ConversionError(
                    f"an interrupted run left the earlier package in {self.backup}: "
                    "move it away or delete it"
                )
            self.backup.replace(self.target)
        shutil.rmtree(self.work, ignore_errors=True)

    def generated(self) -> tuple[list[str], dict[str, str]]:
        """The names of the earlier package's files, and the hashes that it records."""
        with suppress(ConversionError):
            manifest = read_manifest(self.target)
            return generated_files(manifest), manifest["files"]
        return [], {}

    def _carry_over(self) -> list[Kept]:
        """Link the user's files into the new package, so that both hold them."""
        generated, hashes = self.generated()
        in_the_way = []
        for name in self._entries():
            if name in generated:
                is_own = partial(is_as_generated, name=name, hashes=hashes)
                if not is_replaceable(self.target / name, is_own):
                    in_the_way.append(name)
            elif not os.path.lexists(self.folder / name):
                self._carry(name, self.folder / name)
            elif self.force:
                in_the_way.append(name)
            else:
                raise ConversionError(
                    f"{self.shown / name} is yours, and the package needs that name: "
                    "move it, or pass --force to keep it under another"
                )
        kept = []
        # Last, so that the copies which earlier runs kept have their names already.
        places = kept_names([self.folder / name for name in in_the_way])
        for name, place in zip(in_the_way, places):
            self._carry(name, place)
            copy = self.shown / place.relative_to(self.folder)
            kept.append(Kept(self.shown / name, copy))
        return kept

    def _entries(self) -> Iterator[str]:
        for entry in sorted(self.target.iterdir()):
            if entry.name not in _SHARED_FOLDERS or not _is_folder(entry):
                yield entry.name
                continue
            for inner in sorted(entry.iterdir()):
                if (entry.name, inner.suffix) != (_BYTECODE, ".pyc"):
                    yield f"{entry.name}/{inner.name}"

    def _carry(self, name: str, place: Path) -> None:
        entry = self.target / name
        place.parent.mkdir(exist_ok=True)
        if _is_folder(entry):
            shutil.copytree(entry, place, symlinks=True, copy_function=link)
        else:
            link(entry, place)


@contextmanager
def staging(target: Path, force: bool, inputs: Sequence[Path] = ()) -> Iterator[Stage]:
    """Hold the target for this run; another run into it waits."""
    stage = Stage(target, Path(os.path.realpath(target)), force)
    check_not_taken(target)
    with write_errors(target):
        _check_swappable(stage)
        with holding(stage.target):
            stage.recover()
            for name in stage.generated()[0]:
                check_not_input(target / name, inputs)
            stage.check_replaceable()
            try:
                stage.folder.mkdir(parents=True)
                yield stage
            finally:
                stage.recover()


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _check_swappable(stage: Stage) -> None:
    target = stage.target
    if not target.exists():
        return
    if not target.is_dir():
        raise ConversionError(f"{stage.shown} is a file: choose a folder")
    if Path.cwd().is_relative_to(target) or os.path.ismount(target):
        raise ConversionError(
            f"{stage.shown} is in use as the current folder or a mount point, so it "
            f"cannot be replaced: choose a folder in it, such as {stage.shown / 'model'}"
        )
    if not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
