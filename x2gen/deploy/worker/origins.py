"""Trace a place in the code that `to_static` runs back to its line of model.py."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

from paddle.jit.dy2static import origin_info, program_translator

from ...verify.worker import packages
from . import Say

Place = tuple[str, int]
# Paddle's messages end with its own source line, and may begin with a C++ stack.
_NOISE = re.compile(r"(?s)^.*Error Message Summary:\s*-*|\(at [^()]*:\d+\)")
_FRAME = re.compile(r'File "(.*?)", line (\d+)')


@dataclass
class Origins:
    """`copied` gives the line of model.py for each place in its rewritten copy."""

    folder: str
    copied: dict[Place, int] = field(default_factory=dict)

    def lines(self, places: Iterable[Place]) -> dict[Place, int]:
        known = origin_info.global_origin_info_map
        in_copy = {
            p: known[p].location.line_location if p in known else p for p in places
        }
        return {p: self.copied[at] for p, at in in_copy.items() if at in self.copied}

    def failure(self, error: Exception) -> dict[str, Any]:
        """The error in a line, and the last line of model.py that it passed."""
        traceback.print_exception(error)
        frames = traceback.extract_tb(error.__traceback__)
        lines = self.lines((frame.filename, frame.lineno or 0) for frame in frames)
        text = " ".join(_NOISE.sub("", str(error)).split())[:400]
        line = [packages.failure(error, self.folder)["line"], *lines.values()][-1]
        return {"error": f"{type(error).__name__}: {text}", "line": line}

    def first_lines(self, stacks: Iterable[tuple[str, list[str]]]) -> dict[str, int]:
        """Where each kind of operator first comes from."""
        found: dict[str, int] = {}
        for name, stack in stacks:
            frames = _FRAME.findall("".join(stack)) if name not in found else []
            if lines := self.lines((file, int(line)) for file, line in frames):
                found[name] = [*lines.values()][-1]
        return found

    @contextmanager
    def reported(self, say: Say) -> Iterator[None]:
        """Say them as each function is converted, since a crash leaves no later chance."""

        def reporting(*args: Any) -> Any:
            before = set(origin_info.global_origin_info_map)
            found = origin_info.create_and_update_origin_info_map(*args)
            say({"origins": self.lines(found.keys() - before)})
            return found

        name = "create_and_update_origin_info_map"
        with mock.patch.object(program_translator, name, reporting):
            yield
