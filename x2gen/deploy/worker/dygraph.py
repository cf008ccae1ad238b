"""Find inputs that the model takes, and what it gives for them in dygraph."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import paddle

from ...verify.worker import packages
from ...verify.worker.wire import Array
from . import Job
from .flat import Flat


def drawn(job: Job, shapes: list[list[int]], seed: int) -> list[Array]:
    """Whole numbers stay below HIGH, unless that would leave only one of them."""
    generator = np.random.default_rng(seed)
    arrays = []
    for (_, _, dtype, bounds), shape in zip(job["inputs"], shapes):
        stored = np.dtype("float32" if dtype == "bfloat16" else dtype)
        data: Any
        if stored.kind in "biu":
            low, high = map(math.ceil, bounds or (0, 1))
            data = generator.integers(low, high, shape, endpoint=high - low < 2)
        elif bounds:
            data = generator.uniform(bounds[0], bounds[1], shape)
        else:
            data = generator.standard_normal(shape)
        arrays.append(Array(np.asarray(data, stored), dtype))
    return arrays


def called(flat: Flat, inputs: list[Array], seed: int = 0) -> list[Array]:
    paddle.seed(seed)
    with paddle.no_grad():
        return packages.as_arrays(flat(packages.as_tensors(inputs)))


def first_that_runs(
    flat: Flat, job: Job, options: list[list[list[int]]], seed: int
) -> tuple[list[Array], list[Array]]:
    """Inputs and outputs. If no shapes will do, the error is that of the first."""
    errors = []
    for shapes in options:
        inputs = drawn(job, shapes, seed)
        try:
            return inputs, called(flat, inputs)
        except Exception as error:  # any operator may reject a size
            errors.append(error)
    raise errors[0]


def state_of(model: paddle.nn.Layer) -> dict[tuple[str, str], Any]:
    """What `forward` could change, in a form that can be compared."""
    paddles_own = vars(paddle.nn.Layer())
    return {
        (path, name): _frozen(value)
        for path, layer in model.named_sublayers(include_self=True)
        for name, value in (vars(layer) | layer._buffers).items()
        if name not in paddles_own
    }


def _frozen(value: Any) -> Any:
    if isinstance(value, paddle.Tensor):
        return tuple(value.shape), hash(value.numpy().tobytes())
    if isinstance(value, (list, tuple, dict)):
        items = value.items() if isinstance(value, dict) else value
        return [_frozen(item) for item in items]
    return repr(value) if isinstance(value, (int, float, str, type(None))) else None


def are_same(one: list[Array], other: list[Array]) -> bool:
    return [a.data.tobytes() for a in one] == [a.data.tobytes() for a in other]
