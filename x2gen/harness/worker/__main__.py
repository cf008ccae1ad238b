"""`python THIS_FOLDER SCRATCH TASK`, which `process.py` starts.

Each line of its input says that SCRATCH has the job, or one more part of it, and how many
seconds that may take.
"""

import faulthandler
import gc
import importlib
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any


def main(scratch: str, task: str) -> None:
    faulthandler.enable()
    # x2gen may not be installed here, and its neighbours must stay off the path.
    package = sys.modules["x2gen"] = types.ModuleType("x2gen")
    package.__path__ = [str(Path(sys.path.pop(0)).parents[1])]
    from x2gen.ending import end_quickly
    from x2gen.harness import wire

    gc.disable()  # Paddle's modules live to the end
    with suppress(Exception):  # `serve` meets it again, and reports it
        importlib.import_module(task)
    gc.freeze()
    gc.enable()
    items = _received(wire.read(Path(scratch, "job")))
    if job := next(items, None):
        job.extend(items)
        wire.serve(job, partial(wire.append, Path(scratch, "messages")))
    end_quickly()


def _received(items: Iterator[Any]) -> Iterator[Any]:
    while seconds := sys.stdin.readline().strip():
        # It prints where the model was, and also ends a worker that is orphaned.
        faulthandler.dump_traceback_later(float(seconds), exit=True)
        yield next(items)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main(*sys.argv[1:])
