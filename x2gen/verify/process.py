"""Run a task of the worker in a process of its own, which may crash or hang."""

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
from typing import Any

from x2gen.errors import UsageError
from x2gen.verify.worker import wire

_WORKER = Path(wire.__file__).parent
_GRACE_SECONDS = 5


@dataclass
class Ended:
    """What the worker said, and how it died if it did."""

    messages: list[dict[str, Any]]
    death: str = ""
    line: int | None = None  # where model.py was at the time
    output: str = ""  # all that it printed

    def said(self, key: str) -> list[Any]:
        return [message[key] for message in self.messages if key in message]


def find_python(python: str | None) -> str:
    """An interpreter, its name on PATH, or the folder of an environment."""
    if python is None:
        return sys.executable
    inside = [Path(python, part) for part in ("bin/python", "Scripts/python.exe")]
    for candidate in (python, *map(str, inside)):
        if found := shutil.which(candidate):
            return os.path.abspath(found)
    raise UsageError(f"--python {python} is no program that can be run")


def run_worker(task: str, job: dict[str, Any], python: str, seconds: float) -> Ended:
    """Call `run(job, say)` in the module x2gen.TASK. X2GEN_TIMEOUT overrides `seconds`."""
    try:
        seconds = float(os.environ.get("X2GEN_TIMEOUT") or seconds)
    except ValueError:
        raise UsageError("X2GEN_TIMEOUT must be a number of seconds") from None
    with tempfile.TemporaryDirectory(prefix="x2gen-") as scratch:
        folder = Path(scratch)
        wire.append(folder / "job", job)
        (folder / "messages").touch()
        command = [python, "-B", str(_WORKER), task, scratch, str(seconds)]
        with (folder / "log").open("wb") as log:
            status = _wait(command, log, seconds + _GRACE_SECONDS)
        output = (folder / "log").read_text(errors="replace")
        ended = Ended(list(wire.read(folder / "messages")), output=output)
    if not ended.said("done"):
        ended.death = _death(status, output, seconds)
        place = re.search(r'model\.py", line (\d+)', output)
        ended.line = int(place[1]) if place else None
    return ended


def _wait(command: list[str], log: Any, seconds: float) -> int | OSError | None:
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=seconds
        ).returncode
    except subprocess.TimeoutExpired:
        return None
    except OSError as error:
        return error


def _death(status: int | OSError | None, output: str, seconds: float) -> str:
    if isinstance(status, OSError):
        return f"did not start ({status.strerror})"
    if status is None or "Timeout (" in output:
        return f"hung, and was stopped after {seconds:.0f} s (X2GEN_TIMEOUT sets that)"
    if status < 0:
        return f"crashed ({signal.strsignal(-status)})"
    last = output.strip().rpartition("\n")[2][:300]
    return f"exited with status {status}" + (f" ({last})" if last else "")
