"""The time and memory that a generated package takes to load."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.converting import TIME_LIMITS
from benchmarks.workspace import Row, Workspace, answer, at_most, job, measure


def rows(workspace: Workspace) -> Iterator[Row]:
    for name in TIME_LIMITS:
        measure(workspace.conversion(name))
        found = answer(job("loading", workspace.model(name)))
        note = f"{found['seconds'] * 1000:.0f} ms"
        yield at_most("`load()` / build and read", name, found["ratio"], 1.5, note)
        peak, allowed = found["megabytes"], found["allowed"]
        target = f"≤ {allowed:.0f} MB"
        yield Row("`load()`: memory", name, f"{peak:.0f} MB", target, peak <= allowed)
