"""`python THIS_FOLDER TASK SCRATCH SECONDS`, which `process.run_worker` starts."""

import faulthandler
import importlib
import sys
import types
from functools import partial
from pathlib import Path


def main(task: str, scratch: str, seconds: str) -> None:
    # Both print where the model was. The timer also ends a worker that is orphaned.
    faulthandler.enable()
    faulthandler.dump_traceback_later(float(seconds), exit=True)
    # x2gen's folder becomes a package by another name: x2gen may not be installed.
    package = sys.modules["worker"] = types.ModuleType("worker")
    package.__path__ = [str(Path(sys.path.pop(0)).parents[1])]
    wire = importlib.import_module("worker.verify.worker.wire")
    say = partial(wire.append, Path(scratch, "messages"))
    (job,) = wire.read(Path(scratch, "job"))
    importlib.import_module(f"worker.{task}").run(job, say)
    say({"done": True})


if __name__ == "__main__":
    main(*sys.argv[1:])
