"""Put new files in their places, all or none, and keep what is not x2gen's own."""

from __future__ import annotations

import itertools
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from x2gen.errors import ConversionError, UsageError
from x2gen.files.holding import holding, scratch_for, write_errors
from x2gen.files.seals import is_sealed


@dataclass(frozen=True)
class Kept:
    """A file that had to make way, and its new name."""

    place: Path
    copy: Path

    def __str__(self) -> str:
        return f"The earlier {self.place} is kept as {self.copy}"


@dataclass
class Replacement:
    new: list[Path]  # one to write for each place. A place without one is emptied
    kept: list[Kept] = field(default_factory=list)  # known afterwards


def check_output(
    path: Path,
    kind: str,
    is_of_kind: Callable[[bytes], bool],
    inputs: Iterable[Path] = (),
) -> None:
    """Refuse a name that can only be a slip. `is_of_kind` gets the file's start."""
    check_not_input(path, inputs)
    with write_errors(path):
        if path.is_symlink():
            raise ConversionError(f"{path} is a link: name its file, or another one")
        if not path.exists():
            return
        if path.is_file():
            with path.open("rb") as file:
                head = file.read(128)
            if not head or is_of_kind(head):
                return
    raise ConversionError(f"{path} is there, and is no {kind}: choose another name")


def check_not_input(path: Path, inputs: Iterable[Path]) -> None:
    for given in inputs:
        with suppress(OSError):
            if path.samefile(given):
                raise UsageError(
                    f"{path} is itself an input of this command: write somewhere else"
                )


@contextmanager
def replacing_files(
    *places: Path, is_own: Callable[[Path], bool] = is_sealed
) -> Iterator[Replacement]:
    """The places' files belong together, so if one must be kept, all are.

    The last one makes the others usable: it leaves first, and arrives last.
    """
    replacement = Replacement([scratch_for(place) for place in places])
    pairs = list(zip(replacement.new, places))
    with write_errors(places[-1]), holding(places[-1]):
        try:
            _remove(replacement.new)  # a killed run's
            yield replacement
            taken = [place for place in places if os.path.lexists(place)]
            if not all(is_replaceable(place, is_own) for place in taken):
                replacement.kept = list(map(Kept, taken, kept_names(taken)))
            for kept in replacement.kept:
                link(kept.place, kept.copy)
            arriving = [(new, place) for new, place in pairs if new.exists()]
            for new, place in arriving:
                if place.is_file() and not place.is_symlink():
                    shutil.copymode(place, new)
            _swap(taken[::-1] if places[1:] else [], arriving)
        except BaseException:
            for kept in replacement.kept:
                with suppress(OSError):
                    if os.path.samestat(kept.place.lstat(), kept.copy.lstat()):
                        kept.copy.unlink()  # nothing was replaced
            raise
        finally:
            _remove(replacement.new)


def is_replaceable(path: Path, is_own: Callable[[Path], bool]) -> bool:
    """x2gen makes no links. An empty file, such as `mktemp` makes, holds nothing."""
    if path.is_symlink() or not path.is_file():
        return False
    return not path.stat().st_size or is_own(path)


def kept_names(paths: Sequence[Path]) -> list[Path]:
    """With the first of `.orig`, `.orig2` and so on that is free for all of them."""
    endings = itertools.chain([".orig"], (f".orig{n}" for n in itertools.count(2)))
    choices = ([Path(f"{path}{ending}") for path in paths] for ending in endings)
    return next(names for names in choices if not any(map(os.path.lexists, names)))


def link(source: str | Path, place: str | Path) -> None:
    """Give a file a second name, so that it has one at every moment."""
    try:
        os.link(source, place, follow_symlinks=False)
    except FileExistsError:
        raise
    except (OSError, NotImplementedError):  # some file systems have no links
        shutil.copy2(source, place, follow_symlinks=False)


def _swap(leaving: list[Path], arriving: list[tuple[Path, Path]]) -> None:
    if not leaving and len(arriving) == 1:
        os.replace(*arriving[0])
        return
    old = [Path(f"{scratch_for(place)}.old") for place in leaving]
    _remove(old)
    moves = [*zip(leaving, old), *arriving]
    try:
        for source, target in moves:
            source.replace(target)
    except BaseException:
        for source, target in reversed(moves):
            if not os.path.lexists(source):
                target.replace(source)
        raise
    _remove(old)


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
