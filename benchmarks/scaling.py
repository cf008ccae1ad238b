"""Whether ten times the model costs about ten times as much, start-up aside."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.workspace import X2GEN, Command, Row, Workspace, answer, at_most, job

KINDS = ("nodes", "modules", "weights", "frozen")
LIMIT = 11


def rows(workspace: Workspace) -> Iterator[Row]:
    for kind in KINDS:
        names = f"{kind} 1", f"{kind} 10"
        loads = [job("growth", workspace.model(name) / "model.pt") for name in names]
        conversions = [
            load + workspace.conversion(name)[len(X2GEN) :]
            for load, name in zip(loads, names)
        ]
        small, large, *loaded = _fastest(conversions + loads, workspace.repeats)
        for what, unit, a, b in zip(("time", "memory"), ("s", "MB"), small, large):
            note = f"{b:.1f} {unit}, {a:.1f} {unit}"
            yield at_most(f"10 times the model: {what}", kind, b / a, LIMIT, note)
        (a, _), (b, _) = loaded
        measured = f"{b / a:.2f} ({b:.2f} s, {a:.2f} s)"
        yield Row("10 times the model: `torch.jit.load` alone", kind, measured)


def _fastest(commands: list[Command], repeats: int) -> list[list[float]]:
    """Seconds and megabytes of each one's fastest run. They take turns."""
    rounds = [[answer(command) for command in commands] for _ in range(repeats)]
    return [min(runs) for runs in zip(*rounds)]
