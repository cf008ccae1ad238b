"""Jobs and messages, and how they cross between processes of any NumPy versions."""

from __future__ import annotations

import importlib
import pickle
import re
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from x2gen.errors import ConversionError, UsageError
from x2gen.harness.values import named_tuple

Place = tuple[str, int]  # a file and a line
# Paddle's messages end with its own source line or a stack, and may begin with one.
_NOISE = re.compile(
    r"(?s)^.*Error Message Summary:\s*-*|^.*Error message in backward of \S*"
    r"|\n\s*At:\n.*|\(at [^()]*:\d+\)"
)


@dataclass
class Job:
    task: ClassVar[str]  # the module whose `run(job, say)` does it
    package: str

    @staticmethod
    def environment() -> dict[str, str]:
        """What must be set before Paddle loads."""
        return {}

    def extend(self, parts: Iterator[Any]) -> None:
        """Take the parts that are sent while it runs."""


class Message:
    """A worker says each at once, since a crash leaves no later chance."""


Say = Callable[[Message], None]


@dataclass
class Started(Message):
    """The tools are there, so a failure from now on is the package's."""

    version: str = ""  # of Paddle


@dataclass
class Attempt(Message):
    failure: str  # what it means if the job fails from now on


@dataclass
class Located(Message):
    """The line of model.py for each place in code that was made from it."""

    lines: dict[Place, int]


@dataclass
class Finished(Message):
    error: str  # empty unless the task raised
    frames: list[Place]  # the innermost first
    refusal: Exception | None = None  # for the command to raise


def serve(job: Job, say: Say) -> None:
    try:
        importlib.import_module(job.task).run(job, say)
    except (ConversionError, UsageError) as error:
        say(Finished("", [], error))
    except Exception as error:  # the package may have been edited in any way
        traceback.print_exception(error)
        stack = traceback.extract_tb(error.__traceback__)[::-1]
        frames = [(frame.filename, frame.lineno or 0) for frame in stack]
        if isinstance(error, SyntaxError):
            frames.insert(0, (error.filename or "", error.lineno or 0))
        text = " ".join(_NOISE.sub("", str(error)).split())[:400]
        say(Finished(f"{type(error).__name__}: {text}", frames))
    else:
        say(Finished("", []))


def append(path: Path, message: Any) -> None:
    with path.open("ab") as file:
        _Writer(file, protocol=4).dump(message)


def read(path: Path) -> Iterator[Any]:
    """Every whole message; a crash may have cut the last one short."""
    with path.open("rb") as file:
        while True:
            try:
                yield _Reader(file).load()
            except (EOFError, pickle.UnpicklingError):
                return


class _Writer(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return ["data", value.tobytes(), value.dtype.str, value.shape]
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return ["named", value._fields, list(value)]
        return None


class _Reader(pickle.Unpickler):
    def persistent_load(self, saved: Any) -> Any:
        kind, *parts = saved
        if kind == "data":
            return np.frombuffer(parts[0], parts[1]).reshape(parts[2])
        return named_tuple(*parts)
