"""Find the first step of the backward pass that gives a wrong gradient."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from x2gen.harness.comparison import distance, length
from x2gen.verify.divergence import Alignment
from x2gen.verify.report import Divergence

_DILUTION = 10  # a parameter's error is seldom this many times that at its cause


def wrong_backward_step(
    alignment: Alignment, modules: list[str], error: float
) -> Divergence | None:
    """The step gets the right gradient, and hands on a wrong one or keeps one.

    `modules` have parameters with wrong gradients, off by up to the share `error`.
    """
    steps = alignment.steps
    wrong = _wrong_gradients(alignment, error / _DILUTION)
    # One that stops at once was only shared out differently among equal tensors.
    spreading: set[int] = set()
    for index in sorted(wrong):
        step = steps[index]
        is_start = not step.inputs or step.path in modules
        if is_start or any(
            n in spreading or steps[n].error > alignment.notable for n in step.inputs
        ):
            spreading.add(index)
    last = max(spreading, default=-1)
    # Of several users, a later one is mostly the sum that ends a residual block.
    users = [n for n, step in enumerate(steps) if last in step.inputs][:1] or [last]
    owners = [n for n, step in enumerate(steps) if step.path in modules]
    index = max(users + owners[-1:])
    if index < 0:
        return None
    step = steps[index]
    found = alignment.blame("gradient", step, step.path, alignment.origin(step))
    found.built_line = alignment.layers[step.path].built if step.is_layer else None
    return found


def _wrong_gradients(alignment: Alignment, share: float) -> set[int]:
    """The steps whose gradient is that of none of PyTorch's equal values."""
    theirs: dict[int, list[Any]] = defaultdict(list)
    for value in alignment.values:
        if value.gradient is not None:
            theirs[value.digest].append(value.gradient)
    return {
        index
        for index, step in enumerate(alignment.steps)
        if step.gradient is not None
        and step.error <= alignment.notable
        and all(
            distance(step.gradient, gradient) > share * length(gradient)
            for gradient in theirs[alignment.values[step.partner].digest] or [0.0]
        )
    }
