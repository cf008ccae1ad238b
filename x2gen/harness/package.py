"""A generated package: running a job on it, and naming a place in it."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from x2gen.harness.process import Ended, run_worker
from x2gen.harness.wire import Finished, Job


@dataclass
class Package:
    folder: Path  # as the user spelled it
    python: str = sys.executable  # the one that runs Paddle

    @property
    def path(self) -> str:
        """As a job names it."""
        return str(self.folder.resolve())

    def run(self, job: Job, python: str | None = None, seconds: float = 600) -> Ended:
        ended = run_worker(job, python or self.python, seconds)
        for finished in ended.said(Finished):
            if finished.refusal:
                raise finished.refusal
        return ended

    @cached_property
    def code(self) -> list[str]:
        """The lines of model.py."""
        file = self.folder / "model.py"
        text = file.read_text("utf-8", "replace") if file.is_file() else ""
        return text.split("\n")

    def code_at(self, line: int | None) -> str:
        return "".join(self.code[line - 1 : line]).strip() if line else ""

    def at(self, line: int | None) -> str:
        """What follows a message, to name its place."""
        file = self.folder / "model.py"
        return f"\n  {file}, line {line}: {self.code_at(line)}" if line else ""

    def fault(self, ended: Ended) -> str:
        """Why a job failed, and where; empty if it did not."""
        return ended.failure + self.at(ended.line)
