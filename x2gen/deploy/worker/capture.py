"""The task that runs a package in dygraph, and then saves it as a static graph."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from . import Job, Say

if TYPE_CHECKING:
    from .flat import Flat


def run(job: Job, say: Say) -> None:
    """Says each `stage` as it begins, so that a failure can be put down to it."""
    if job["is_legacy"]:
        os.environ["FLAGS_enable_pir_api"] = "0"  # read when Paddle is imported
    from ...verify.worker import packages
    from . import graphs, legacy
    from .flat import Flat
    from .origins import Origins

    origins = Origins(job["package"])
    packages.start("cpu")
    if job["is_legacy"]:
        legacy.restore_builders()
    try:
        say({"stage": "dygraph"})
        flat = Flat(packages.import_package(job["package"]).load(), job["arguments"])
        if _record_calls(flat, job, say):
            say({"stage": "legacy" if job["is_legacy"] else "static"})
            graphs.save(flat, origins, job, say)
    except Exception as error:  # the package may have been edited in any way
        say({"raised": origins.failure(error)})


def _record_calls(flat: Flat, job: Job, say: Say) -> bool:
    """Returns whether the model is fit for a static graph."""
    from .dygraph import are_same, called, first_that_runs, state_of

    fresh = state_of(flat.model)
    inputs, outputs = first_that_runs(flat, job, job["first_shapes"], seed=0)
    places, warm = flat.calling.places, state_of(flat.model)
    is_repeatable = are_same(called(flat, inputs), outputs)
    # What the first call alone changes, to no effect on the result, is a cache.
    changed = _changed(state_of(flat.model), warm if is_repeatable else fresh)
    if changed:
        say({"state": changed})
        return False
    say({"is_random": not are_same(called(flat, inputs, seed=1), outputs)})
    say({"call": (inputs, outputs), "places": places})

    say({"stage": "resized"})
    taken = [list(array.data.shape) for array in inputs]
    options = job["second_shapes"]
    others = [shapes for shapes in options if _is_resized(shapes, taken, job)]
    second = first_that_runs(flat, job, others, seed=1)
    say({"call": second, "places": flat.calling.places})
    return bool(places) and places == flat.calling.places


def _changed(now: dict[Any, Any], before: dict[Any, Any]) -> list[tuple[str, str]]:
    return [key for key, value in now.items() if value != before.get(key)]


def _is_resized(shapes: list[list[int]], taken: list[list[int]], job: Job) -> bool:
    return all(
        size != earlier
        for (_, free, _, _), shape, other in zip(job["inputs"], shapes, taken)
        for given, size, earlier in zip(free, shape, other)
        if given is None
    )
