"""Run a job in a process of its own, which may crash or hang."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from x2gen.errors import UsageError
from x2gen.harness import wire

_WORKER = Path(__file__).with_name("worker")
_GRACE_SECONDS = 5
_HUNG = "hung, and was stopped after {:.0f} s (X2GEN_TIMEOUT sets that)"
_FRAME = re.compile(r'File "(.*?)", line (\d+)')
M = TypeVar("M", bound=wire.Message)


@dataclass
class Ended:
    """What the worker said, and how it failed if it did."""

    job: wire.Job
    messages: list[wire.Message]
    death: str = ""
    output: str = ""  # all that it printed

    def said(self, kind: type[M]) -> list[M]:
        return [message for message in self.messages if isinstance(message, kind)]

    @property
    def failure(self) -> str:
        """The error that it raised, or its death."""
        finished = self.said(wire.Finished)
        return finished[0].error if finished else f"the process {self.death}"

    @property
    def stage(self) -> str:
        return ["", *(stage.failure for stage in self.said(wire.Attempt))][-1]

    @property
    def line(self) -> int | None:
        """Where model.py was when it failed."""
        file = str(Path(self.job.package, "model.py"))
        names = file, file.encode("ascii", "backslashreplace").decode()  # in a crash
        located = {p: n for m in self.said(wire.Located) for p, n in m.lines.items()}
        finished = self.said(wire.Finished)
        frames = finished[0].frames if finished else frames_in(self.output)
        lines = (at[1] if at[0] in names else located.get(at) for at in frames)
        return next(filter(None, lines), None)


def frames_in(stack: str) -> list[wire.Place]:
    return [(file, int(line)) for file, line in _FRAME.findall(stack)]


def find_python(python: str | None) -> str:
    """An interpreter, its name on PATH, or the folder of an environment."""
    if python is None:
        return sys.executable
    inside = [Path(python, part) for part in ("bin/python", "Scripts/python.exe")]
    for candidate in (python, *map(str, inside)):
        if found := shutil.which(candidate):
            return os.path.abspath(found)
    raise UsageError(f"--python {python} is no program that can be run")


class Worker(ExitStack):
    """A process that loads the tools for one kind of job, and then waits for it."""

    def __init__(self, kind: type[wire.Job], python: str) -> None:
        super().__init__()
        scratch = self.enter_context(tempfile.TemporaryDirectory(prefix="x2gen-"))
        self.folder = Path(scratch)
        (self.folder / "messages").touch()
        self.process: subprocess.Popen[bytes] | OSError
        with (self.folder / "log").open("wb") as log:
            try:
                self.process = subprocess.Popen(
                    [python, "-B", str(_WORKER), scratch, kind.task],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=os.environ | kind.environment(),
                )
            except OSError as error:
                self.process = error
            else:
                self.enter_context(self.process)
                self.callback(self.process.kill)

    def send(self, item: Any, seconds: float) -> None:
        """The job, and then each part that its `extend` is to get."""
        wire.append(self.folder / "job", item)
        self.tell(f"{_limit(seconds)}")

    def tell(self, line: str) -> None:
        if not isinstance(self.process, OSError) and self.process.stdin:
            with suppress(OSError):  # it has ended, and `finish` says how
                self.process.stdin.write(f"{line}\n".encode())

    def end(self) -> None:
        """Nothing more will be sent."""
        self.tell("")

    def finish(self, job: wire.Job, seconds: float) -> Ended:
        self.end()
        seconds = _limit(seconds)
        death = self.wait(seconds)
        output = (self.folder / "log").read_text(errors="replace")
        ended = Ended(job, list(wire.read(self.folder / "messages")), output=output)
        if not ended.said(wire.Finished):
            ended.death = death if "Timeout (" not in output else _HUNG.format(seconds)
        if os.environ.get("X2GEN_DEBUG"):
            print(output, end="", file=sys.stderr)
        self.close()
        return ended

    def wait(self, seconds: float) -> str:
        """Returns how it ended."""
        if isinstance(self.process, OSError):
            return f"did not start ({self.process.strerror})"
        try:
            status = self.process.wait(seconds + _GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            return _HUNG.format(seconds)
        if status < 0:
            return f"crashed ({signal.strsignal(-status)})"
        output = (self.folder / "log").read_text(errors="replace")
        last = output.strip().rpartition("\n")[2][:300]
        return f"exited with status {status}" + (f" ({last})" if last else "")


def run_worker(job: wire.Job, python: str, seconds: float) -> Ended:
    with Worker(type(job), python) as worker:
        worker.send(job, seconds)
        return worker.finish(job, seconds)


def _limit(seconds: float) -> float:
    try:
        return float(os.environ.get("X2GEN_TIMEOUT") or seconds)
    except ValueError:
        raise UsageError("X2GEN_TIMEOUT must be a number of seconds") from None
