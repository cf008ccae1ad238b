"""Let a quantised package round as PyTorch did, wherever the two are one step apart.

One value that rounds the other way changes a few in the next layer, and soon most. Once
that is undone at each layer, the results must agree as those of any model do.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
import paddle

from x2gen.verify.messages import NO_GRID, Rounded

_STEPS = 127  # that a dynamic layer divides its input's range into


class Ties:
    def __init__(self, rounded: Rounded) -> None:
        self.known: dict[Any, list[np.ndarray]] = defaultdict(list)
        for scale, zero_point, stored in rounded.static:
            self.known[np.float32(scale), zero_point, stored.shape].append(stored)
        for values in rounded.dynamic:
            self.known[values.shape].append(values)

    def follow(self, package: Any) -> None:
        helpers: Any = getattr(package, "_ops", None)
        if hasattr(helpers, "Quantised"):
            build = helpers.Quantised.__init__
            helpers.Quantised.__init__ = lambda made, levels, *grid: build(
                made, self.settled_levels(levels, *grid), *grid
            )
        if to_levels := getattr(helpers, "to_levels", None):
            helpers.to_levels = lambda *args: self.settled_integers(to_levels(*args))
        if linear := getattr(helpers, "dynamic_linear", None):
            helpers.dynamic_linear = lambda *args: linear(
                *args[:-1], self.settled_input(args[-1])
            )

    def settled_levels(self, levels: Any, scale: Any, zero_point: Any) -> Any:
        key = np.float32(scale.item()), int(zero_point.item()), tuple(levels.shape)
        theirs = _closest(self.known[key], (levels + zero_point).numpy(), 1)
        return levels if theirs is None else theirs - zero_point

    def settled_integers(self, levels: Any) -> Any:
        known = self.known[(*NO_GRID, tuple(levels.shape))]
        theirs = _closest(known, levels.astype("float32").numpy(), 1)
        return levels if theirs is None else theirs.astype(levels.dtype)

    def settled_input(self, x: Any) -> Any:
        ours = x.numpy()
        allowed = (ours.max(initial=0) - ours.min(initial=0)) / _STEPS
        theirs = _closest(self.known[ours.shape], ours, allowed)
        return x if theirs is None else theirs


def _closest(candidates: list[np.ndarray], ours: np.ndarray, allowed: float) -> Any:
    near = [c for c in candidates if np.abs(c - ours).max(initial=0) <= allowed]
    if not near:
        return None
    theirs = min(near, key=lambda values: np.abs(values - ours).sum())
    return paddle.to_tensor(theirs.astype("float32", order="C"))
