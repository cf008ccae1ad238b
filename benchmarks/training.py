"""How fast generated packages train."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.workspace import Row, Workspace, answer, at_most, job, measure


def rows(workspace: Workspace) -> Iterator[Row]:
    for name in ("ResNet-18", "DistilBERT"):
        measure(workspace.conversion(name))
        ours, theirs = answer(job("training", workspace.model(name), name))
        note = f"{ours:.2f} s, {theirs:.2f} s"
        yield at_most("Training step / stock layers", name, ours / theirs, 1.1, note)
