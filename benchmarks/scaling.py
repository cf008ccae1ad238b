"""Whether ten times the model costs about ten times as much, start-up aside."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.workspace import (
    X2GEN,
    Command,
    Cost,
    Row,
    Workspace,
    answer,
    at_most,
    job,
)

KINDS = ("nodes", "modules", "weights", "frozen", "writes", "loops")
LIMIT = 11


def rows(workspace: Workspace) -> Iterator[Row]:
    for kind in KINDS:
        names = f"{kind} 1", f"{kind} 10"
        loads = [job("growth", workspace.model(name) / "model.pt") for name in names]
        conversions = [
            load + workspace.conversion(name)[len(X2GEN) :]
            for load, name in zip(loads, names)
        ]
        small, large, *loaded = workspace.side_by_side(
            *conversions, *loads, meter=_own_report
        )
        for what, unit, a, b in (
            ("time", "s", small.seconds, large.seconds),
            ("memory", "MB", small.megabytes, large.megabytes),
        ):
            note = f"{b:.1f} {unit}, {a:.1f} {unit}"
            yield at_most(f"10 times the model: {what}", kind, b / a, LIMIT, note)
        a, b = (cost.seconds for cost in loaded)
        own = small.seconds - a, large.seconds - b
        what, note = "time beyond loading", f"{own[1]:.1f} s, {own[0]:.1f} s"
        yield at_most(f"10 times the model: {what}", kind, own[1] / own[0], LIMIT, note)
        measured = f"{b / a:.2f} ({b:.2f} s, {a:.2f} s)"
        yield Row("10 times the model: `torch.jit.load` alone", kind, measured)


def _own_report(command: Command) -> Cost:
    seconds, megabytes = answer(command)
    return Cost(seconds, megabytes, output="")
