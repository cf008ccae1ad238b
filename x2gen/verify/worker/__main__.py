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
    # The folder becomes a package without its parents, which import x2gen.
    package = sys.modules["worker"] = types.ModuleType("worker")
    package.__path__ = [sys.path.pop(0)]
    wire = importlib.import_module("worker.wire")
    say = partial(wire.append, Path(scratch, "messages"))
    (job,) = wire.read(Path(scratch, "job"))
    importlib.import_module(f"worker.{task}").run(job, say)
    say({"done": True})


if __name__ == "__main__":
    main(*sys.argv[1:])
