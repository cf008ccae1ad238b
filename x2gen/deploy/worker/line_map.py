"""Trace a place in the code that `to_static` runs back to its line of model.py."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

from paddle.jit.dy2static import origin_info, program_translator

from x2gen.harness.process import frames_in
from x2gen.harness.wire import Located, Place, Say

Stacks = Iterable[tuple[str, list[str]]]  # of each operator, with its name


@dataclass
class LineMap:
    """`copied` gives the line of model.py for each place in its rewritten copy."""

    copied: dict[Place, int] = field(default_factory=dict)

    def lines(self, places: Iterable[Place]) -> dict[Place, int]:
        known = origin_info.global_origin_info_map
        in_copy = {
            p: known[p].location.line_location if p in known else p for p in places
        }
        return {p: self.copied[at] for p, at in in_copy.items() if at in self.copied}

    def current(self) -> int | None:
        """The innermost line that is running."""
        stack = traceback.walk_stack(sys._getframe())
        lines = self.lines((frame.f_code.co_filename, line) for frame, line in stack)
        return next(iter(lines.values()), None)

    def first_lines(self, stacks: Stacks) -> dict[str, int]:
        """Where each kind of operator first comes from."""
        found: dict[str, int] = {}
        for name, stack in stacks:
            frames = frames_in("".join(stack)) if name not in found else []
            if lines := self.lines(frames):
                found[name] = [*lines.values()][-1]
        return found

    @contextmanager
    def reported(self, say: Say) -> Iterator[None]:
        """Say the lines as each function is converted."""

        def reporting(*args: Any) -> Any:
            before = set(origin_info.global_origin_info_map)
            found = origin_info.create_and_update_origin_info_map(*args)
            say(Located(self.lines(found.keys() - before)))
            return found

        name = "create_and_update_origin_info_map"
        with mock.patch.object(program_translator, name, reporting):
            yield
