"""dygraph.py FOLDER [PADDLE_VISION_NAME]: ratios of a generated package in Paddle."""

from __future__ import annotations

import cProfile
import importlib
import json
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import paddle
from timing import fastest

OPERATORS = ("__add__", "__sub__", "__mul__", "__truediv__", "__getitem__")

folder = Path(sys.argv[1])
sys.path.insert(0, str(folder))
package = importlib.import_module("converted")
model = package.load()
args = paddle.utils.map_structure(
    lambda item: paddle.to_tensor(item) if hasattr(item, "shape") else item,
    pickle.loads((folder / "inputs.pickle").read_bytes()),
)


def as_function(operator: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: operator(*operands)


def share_of_helpers() -> float:
    """Their own time, the profiler's included, without the Paddle calls they make."""
    # The profiler sees no call in `a + b`, and would charge the sum to its caller.
    for name in OPERATORS:
        setattr(paddle.Tensor, name, as_function(getattr(paddle.Tensor, name)))
    model(*args)
    profile, end = cProfile.Profile(), time.perf_counter() + 3
    while time.perf_counter() < end:
        profile.runcall(model, *args)
    entries = profile.getstats()
    own = [e for e in entries if getattr(e.code, "co_filename", "").endswith("_ops.py")]
    return sum(e.inlinetime for e in own) / sum(e.inlinetime for e in entries)


with paddle.no_grad():
    if sys.argv[2:]:
        by_hand = getattr(paddle.vision.models, sys.argv[2])()
        by_hand.eval()
        ours, theirs = fastest(lambda: model(*args), lambda: by_hand(*args))
        print(json.dumps({"forward": ours / theirs}))
    else:
        print(json.dumps({"helpers": share_of_helpers()}))
