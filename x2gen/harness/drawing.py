"""Draw the values of an input."""

from __future__ import annotations

import math

import numpy as np

from x2gen.harness.spec import TensorSpec
from x2gen.harness.values import Array


def draw(spec: TensorSpec, shape: list[int], generator: np.random.Generator) -> Array:
    """Whole numbers stay below HIGH, unless that would leave only one of them."""
    dtype = spec.dtype or "float32"
    stored = np.dtype("float32" if dtype == "bfloat16" else dtype)
    data: np.ndarray
    if stored.kind in "biu":
        low, high = map(math.ceil, spec.bounds or (0, 1))
        data = generator.integers(low, high, shape, endpoint=high - low < 2)
    elif spec.bounds:
        data = generator.uniform(*spec.bounds, shape)
    else:
        data = generator.standard_normal(shape)
        if stored.kind == "c":
            data = data + 1j * generator.standard_normal(shape)
    return Array(np.asarray(data, stored), dtype)
