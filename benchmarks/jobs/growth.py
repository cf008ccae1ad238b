"""growth.py FILE [WORD...]: what `x2gen WORD...`, or only loading FILE, costs.

The start-up is measured in the same process, since it varies between two processes by
more than a small model costs.
"""

import json
import resource
import runpy
import sys
import time

import torch


def so_far() -> tuple[float, float]:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.perf_counter(), peak * 1024 / 1e6


start = so_far()
if sys.argv[2:]:
    del sys.argv[1]
    try:
        runpy.run_module("x2gen", run_name="__main__")
    except SystemExit as ended:
        if ended.code:
            raise
else:
    torch.jit.load(sys.argv[1])
print(json.dumps([now - then for now, then in zip(so_far(), start)]))
