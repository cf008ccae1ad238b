"""Make a package appear whole or not at all, and lose nothing that the user made.

The package is built in `.NAME.x2gen/new`, beside its target. The earlier one is renamed
to `.NAME.x2gen/old`, then the new one takes its place. If both are still there, a run
was killed between the two renames, and the next run puts the earlier one back.
"""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from x2gen.errors import ConversionError
from x2gen.writer.manifest import MANIFEST, edited_files, read_manifest

VERIFICATION = "verification.json"
_BYTECODE = "__pycache__"


@dataclass
class Stage:
    """`folder` is empty at first, and becomes the target on `commit`."""

    shown: Path  # the target as the user spelled it
    target: Path
    force: bool

    @property
    def work(self) -> Path:
        return self.target.with_name(f".{self.target.name}.x2gen")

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
        way_out = "choose another folder, or pass --force to replace it"
        try:
            manifest = read_manifest(self.shown)
        except ConversionError as error:
            raise ConversionError(f"{error}; {way_out}") from None
        if edited := edited_files(self.target, manifest):
            raise ConversionError(
                f"{self.shown} was edited since x2gen wrote it "
                f"({', '.join(edited)}): {way_out}"
            )

    def commit(self) -> None:
        self.check_replaceable()  # again, since converting takes a while
        if self.target.exists():
            self._carry_over(Path(), self._generated())
            shutil.copymode(self.target, self.folder)
            self.target.rename(self.backup)
        self.folder.rename(self.target)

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

    def _generated(self) -> set[str]:
        try:
            files = read_manifest(self.target)["files"]
        except ConversionError:
            return set()
        return {*files, MANIFEST, VERIFICATION, _BYTECODE}

    def _carry_over(self, inside: Path, generated: set[str]) -> None:
        """Link the user's files into the new package, so that both hold them."""
        for entry in sorted((self.target / inside).iterdir()):
            name = inside / entry.name
            is_folder = entry.is_dir() and not entry.is_symlink()
            if name.as_posix() in generated:
                continue
            if is_folder and name == Path("extra"):
                self._carry_over(name, generated)
                continue
            place = self._free_place(name)
            place.parent.mkdir(exist_ok=True)
            if is_folder:
                shutil.copytree(entry, place, symlinks=True, copy_function=_link)
            else:
                _link(entry, place)

    def _free_place(self, name: Path) -> Path:
        place = self.folder / name
        if os.path.lexists(place) and not self.force:
            raise ConversionError(
                f"{self.shown / name} is yours, and the package needs that name: "
                f"move it, or pass --force to keep it as {name.name}.orig"
            )
        while os.path.lexists(place):
            place = place.with_name(f"{place.name}.orig")
        return place


@contextmanager
def staging(target: Path, force: bool) -> Iterator[Stage]:
    """Hold the target for this run; another run into it waits."""
    stage = Stage(target, Path(os.path.realpath(target)), force)
    with _write_errors(target):
        _check_swappable(stage)
        with _parents(stage.target), _locked(Path(f"{stage.work}.lock")):
            stage.recover()
            stage.check_replaceable()
            try:
                stage.folder.mkdir(parents=True)
                yield stage
            finally:
                stage.recover()


@contextmanager
def replacing(target: Path, force: bool) -> Iterator[Path]:
    """Yield an empty folder, which takes the target's place on success."""
    with staging(target, force) as stage:
        yield stage.folder
        stage.commit()


@contextmanager
def replacing_file(target: Path) -> Iterator[Path]:
    """Yield the path of a new file, which takes the target's place on success."""
    if target.exists() and not target.is_file():  # a rename would replace a device
        raise ConversionError(f"{target} is no ordinary file: choose another name")
    new = target.with_name(f".{target.name}.x2gen")
    with _write_errors(target), _parents(target), _locked(Path(f"{new}.lock")):
        try:
            yield new
            if target.exists():
                shutil.copymode(target, new)
            new.replace(target)
        finally:
            new.unlink(missing_ok=True)


@contextmanager
def _write_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        way_out = "free some space" if is_full else "choose a folder that you can write"
        cause = error.strerror or error
        raise ConversionError(f"cannot write {target}: {cause}; {way_out}") from error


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
    """The holder removes the file, so whoever waited on it locks a new one."""
    while True:
        with path.open("a") as waited_on, FileLock(path):
            if os.fstat(waited_on.fileno()).st_nlink:
                try:
                    yield
                finally:
                    with suppress(OSError):
                        path.unlink()
                return


def _link(source: str | Path, place: str | Path) -> None:
    try:
        os.link(source, place, follow_symlinks=False)
    except (OSError, NotImplementedError):  # some file systems have no links
        shutil.copy2(source, place, follow_symlinks=False)
