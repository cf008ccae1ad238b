"""Limits on a model's size, well above those of real models."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from x2gen.errors import ConversionError

MAX_DEPTH = 80  # modules, calls, branches and loops inside one another
MAX_NODES = 250_000
_FRAMES_FOR_A_LEVEL = 50


@contextmanager
def room_to_nest() -> Iterator[None]:
    """Python's own limit on recursion is too low for a model of MAX_DEPTH."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(before + MAX_DEPTH * _FRAMES_FOR_A_LEVEL)
    try:
        yield
    finally:
        sys.setrecursionlimit(before)


def check_nodes(count: int) -> None:
    if count > MAX_NODES:
        raise ConversionError(
            f"the model has more than {MAX_NODES:,} nodes, which is the limit: "
            "script its loops instead of tracing them, or convert it in parts"
        )


class Limits:
    def __init__(self) -> None:
        self.depth = 0
        self.nodes = 0

    @contextmanager
    def inside(self, place: str, nodes: int = 1) -> Iterator[None]:
        """Count one more level, and its nodes before they are read."""
        self.depth += 1
        self.nodes += nodes
        if self.depth > MAX_DEPTH:
            raise ConversionError(
                f"{place} is nested more than {MAX_DEPTH} levels deep, which is the "
                "limit: flatten the model"
            )
        check_nodes(self.nodes)
        try:
            yield
        finally:
            self.depth -= 1
