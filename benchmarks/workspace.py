"""Run whole processes side by side, and report what they cost."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Command = list[Any]
X2GEN = [sys.executable, "-m", "x2gen"]
# One thread, so that neither framework gains from the machine's cores.
_ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
# An installed package is compiled already; a checkout is, after its first run.
_ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)


class Failed(Exception):
    """A process did not exit with 0. The message is its last line."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    output: str


@dataclass(frozen=True)
class Row:
    what: str
    model: str
    measured: str
    target: str = ""
    is_met: bool | None = None

    def __str__(self) -> str:
        met = {True: "yes", False: "**no**", None: ""}[self.is_met]
        return (
            f"| {self.what} | {self.model} | {self.measured} | {self.target} | {met} |"
        )


def at_most(what: str, model: str, ratio: float, limit: float, note: str = "") -> Row:
    measured = f"{ratio:.2f} ({note})" if note else f"{ratio:.2f}"
    return Row(what, model, measured, f"≤ {limit:g}", ratio <= limit)


def job(name: str, *args: Any) -> Command:
    return [sys.executable, Path(__file__).parent / "jobs" / f"{name}.py", *args]


def measure(command: Command) -> Cost:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        words = list(map(str, command))
        process = subprocess.Popen(words, stdout=out, stderr=errors, env=_ENVIRONMENT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            lines = errors.read().strip().splitlines() or [f"exit {process.returncode}"]
            raise Failed(lines[-1])
        return Cost(seconds, usage.ru_maxrss * 1024 / 1e6, out.read())


def answer(command: Command) -> Any:
    """What a job prints last, as JSON."""
    return json.loads(measure(command).output.splitlines()[-1])


@dataclass
class Workspace:
    folder: Path
    repeats: int

    def model(self, name: str) -> Path:
        """The folder with `model.pt`, `inputs.pickle` and `about.json`."""
        folder = self.folder / name.replace(" ", "_")
        if not (folder / "about.json").exists():
            folder.mkdir(parents=True, exist_ok=True)
            measure(job("build", name, folder))
        return folder

    def about(self, name: str) -> dict[str, Any]:
        return json.loads((self.model(name) / "about.json").read_text())

    def floor(self, name: str) -> Command:
        return job("floor", self.model(name) / "model.pt", *self.about(name)["imports"])

    def conversion(self, name: str) -> Command:
        folder = self.model(name)
        options = ["-o", folder / "converted", "--no-verify", "--force"]
        return [*X2GEN, "convert", folder / "model.pt", *options]

    def side_by_side(
        self, *commands: Command, meter: Callable[[Command], Cost] = measure
    ) -> list[Cost]:
        """They take turns; each one's fastest run counts."""
        rounds = [[meter(c) for c in commands] for _ in range(self.repeats)]
        return [min(runs, key=lambda cost: cost.seconds) for runs in zip(*rounds)]
