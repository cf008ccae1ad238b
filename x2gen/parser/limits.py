"""Limits on a model's size, well above those of real models."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from x2gen.errors import ConversionError

MAX_DEPTH = 80  # modules, calls, branches and loops inside one another
MAX_NODES = 250_000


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
        if self.nodes > MAX_NODES:
            raise ConversionError(
                f"the model has more than {MAX_NODES:,} nodes, which is the limit: "
                "script its loops instead of tracing them, or convert it in parts"
            )
        try:
            yield
        finally:
            self.depth -= 1
