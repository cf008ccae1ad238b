"""Whether ten times the model costs about ten times as much, start-up aside."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.workspace import Row, Workspace, at_most, job

KINDS = ("nodes", "modules", "weights", "frozen")
LIMIT = 11


def rows(workspace: Workspace) -> Iterator[Row]:
    for kind in KINDS:
        start, small, large = workspace.side_by_side(
            job("floor"),
            workspace.conversion(f"{kind} 1"),
            workspace.conversion(f"{kind} 10"),
        )
        for what, unit, field in (
            ("time", "s", "seconds"),
            ("memory", "MB", "megabytes"),
        ):
            a, b = (getattr(c, field) - getattr(start, field) for c in (small, large))
            note = f"{b:.1f} {unit}, {a:.1f} {unit}"
            yield at_most(f"10 times the model: {what}", kind, b / a, LIMIT, note)
