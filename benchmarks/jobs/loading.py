"""loading.py FOLDER: what a generated package's `load()` costs."""

from __future__ import annotations

import importlib
import json
import resource
import sys

import paddle
from safetensors.numpy import load_file
from timing import fastest


def peak_megabytes() -> float:
    """Pages that are mapped from a file count too."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


sys.path.insert(0, sys.argv[1])
package = importlib.import_module("converted")
before = peak_megabytes()
root = type(package.load())
peak = peak_megabytes() - before


def build_and_read() -> list[paddle.Tensor]:
    with paddle.LazyGuard():
        root()
    return [paddle.to_tensor(array) for array in load_file(package.WEIGHTS).values()]


ours, plain = fastest(package.load, build_and_read)
sizes = [array.nbytes / 1e6 for array in load_file(package.WEIGHTS).values()]
found = {"seconds": ours, "ratio": ours / plain, "megabytes": peak}
print(json.dumps(found | {"allowed": sum(sizes) + max(sizes)}))
