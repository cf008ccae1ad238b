"""Run a job in a process of its own, which may crash or hang."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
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


def run_worker(job: wire.Job, python: str, seconds: float) -> Ended:
    """X2GEN_TIMEOUT overrides `seconds`."""
    try:
        seconds = float(os.environ.get("X2GEN_TIMEOUT") or seconds)
    except ValueError:
        raise UsageError("X2GEN_TIMEOUT must be a number of seconds") from None
    with tempfile.TemporaryDirectory(prefix="x2gen-") as scratch:
        folder = Path(scratch)
        wire.append(folder / "job", job)
        (folder / "messages").touch()
        command = [python, "-B", str(_WORKER), scratch, str(seconds)]
        with (folder / "log").open("wb") as log:
            death = _run(command, job.environment, log, seconds)
        output = (folder / "log").read_text(errors="replace")
        ended = Ended(job, list(wire.read(folder / "messages")), output=output)
    if not ended.said(wire.Finished):
        ended.death = death if "Timeout (" not in output else _HUNG.format(seconds)
    if os.environ.get("X2GEN_DEBUG"):
        print(output, end="", file=sys.stderr)
    return ended


def _run(command: list[str], more: dict[str, str], log: Any, seconds: float) -> str:
    """Returns how it ended."""
    streams: Any = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
    try:
        env, limit = os.environ | more, seconds + _GRACE_SECONDS
        status = subprocess.run(command, env=env, timeout=limit, **streams).returncode
    except subprocess.TimeoutExpired:
        return _HUNG.format(seconds)
    except OSError as error:
        return f"did not start ({error.strerror})"
    if status < 0:
        return f"crashed ({signal.strsignal(-status)})"
    last = Path(log.name).read_text(errors="replace").strip().rpartition("\n")[2][:300]
    return f"exited with status {status}" + (f" ({last})" if last else "")
