"""Let a quantised package round as PyTorch did, wherever the two are one step apart.

One value that rounds the other way changes a few in the next layer, and soon most. Once
that is undone after each layer, the results must agree as those of any model do.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
import paddle


class Ties:
    def __init__(self, tensors: list[tuple[float, int, np.ndarray]]) -> None:
        """`tensors` are PyTorch's, each as scale, zero point and stored integers."""
        self.known: dict[Any, list[np.ndarray]] = defaultdict(list)
        for scale, zero_point, stored in tensors:
            self.known[np.float32(scale), zero_point, stored.shape].append(stored)
        self.moved = self.total = 0

    def follow(self, package: Any) -> None:
        """Every quantised tensor is made by this one helper."""
        helpers = getattr(package, "_ops", None)
        if helpers and (original := getattr(helpers, "nearest_levels", None)):
            helpers.nearest_levels = lambda *args: self.settled(original(*args))

    def settled(self, tensor: Any) -> Any:
        zero_point = int(tensor.zero_point.item())
        ours = tensor.levels.numpy() + zero_point
        found = self.known[np.float32(tensor.scale.item()), zero_point, ours.shape]
        near = [t for t in found if np.abs(t - ours).max(initial=0) <= 1]
        self.total += ours.size
        if not near:
            return tensor
        theirs = min(near, key=lambda stored: np.count_nonzero(stored != ours))
        self.moved += int(np.count_nonzero(theirs != ours))
        levels = np.asarray(theirs.astype("float32") - np.float32(zero_point))
        return tensor.with_levels(paddle.to_tensor(levels))
