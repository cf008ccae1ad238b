"""`python THIS_FOLDER SCRATCH SECONDS`, which `process.run_worker` starts."""

import faulthandler
import sys
import types
from functools import partial
from pathlib import Path


def main(scratch: str, seconds: str) -> None:
    # Both print where the model was. The timer also ends a worker that is orphaned.
    faulthandler.enable()
    faulthandler.dump_traceback_later(float(seconds), exit=True)
    # x2gen may not be installed here, and its neighbours must stay off the path.
    package = sys.modules["x2gen"] = types.ModuleType("x2gen")
    package.__path__ = [str(Path(sys.path.pop(0)).parents[1])]
    from x2gen.harness import wire

    (job,) = wire.read(Path(scratch, "job"))
    wire.serve(job, partial(wire.append, Path(scratch, "messages")))


if __name__ == "__main__":
    main(*sys.argv[1:])
