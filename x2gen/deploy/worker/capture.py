"""The task that runs a package in dygraph, and then saves it as a static graph."""

from __future__ import annotations

import importlib

from x2gen.deploy.inputs import sizes
from x2gen.deploy.messages import Capture, Captured
from x2gen.deploy.worker import graphs
from x2gen.deploy.worker.dygraph import called, first_that_runs, refuse_state, state_of
from x2gen.deploy.worker.flat import Flat
from x2gen.deploy.worker.signature import inputs_of
from x2gen.errors import ConversionError
from x2gen.harness.comparison import are_identical
from x2gen.harness.wire import Attempt, Say
from x2gen.harness.worker import packages

_NO_RUN = (
    "the model does not run in dygraph on these inputs, so check their shapes, dtypes "
    "and ranges"
)
_ONE_SIZE = (
    "the model runs at {} and at no other size that was tried, so write numbers for "
    "the dimensions that are not free"
)


def run(job: Capture, say: Say, survey: graphs.Survey = graphs.survey) -> None:
    for tool in job.tools:  # so that a missing one shows before any long work
        importlib.import_module(tool)
    packages.start(say)
    model = packages.import_package(job.package).load()
    floats = [w for w in model.state_dict().values() if w.is_floating_point()]
    largest = max(floats, key=lambda weight: weight.size, default=None)
    dtype = "float32" if largest is None else str(largest.dtype).removeprefix("paddle.")
    is_training = any(layer.training for layer in model.sublayers())
    inputs = inputs_of(model, job.specs, dtype)

    say(Attempt(_NO_RUN))
    flat = Flat(model, inputs.arguments)
    fresh = state_of(model)
    first, result = first_that_runs(flat, inputs, inputs.shapes([2]), seed=0)
    warm = state_of(model)
    # What the first call alone changes, to no effect on the result, is a cache.
    before = warm if are_identical(called(flat, first), result) else fresh
    refuse_state(job.package, state_of(model), before)
    is_random = not are_identical(called(flat, first, seed=1), result)

    say(Attempt(_ONE_SIZE.format(sizes(first))))
    taken = [list(array.data.shape) for array in first.values()]
    resized = [s for s in inputs.shapes([1, 3]) if inputs.is_resized(s, taken)]
    second, other = first_that_runs(flat, inputs, resized, seed=1)
    if not result:
        raise ConversionError("the model returns no tensor and no number")
    if list(result) != list(other):
        raise ConversionError(
            f"the model gives {len(result)} tensors at {sizes(first)} and "
            f"{len(other)} at {sizes(second)}, where a static graph always gives "
            "the same ones: write numbers for the dimensions that decide that"
        )

    say(Attempt(job.not_static))
    del model  # its copy is about to be loaded
    lines = graphs.save(flat, inputs, job, say, survey)
    # The first call comes again, since a runtime may keep what the second left.
    calls, expected = [first, second, first], [result, other, result]
    say(Captured(inputs, calls, expected, lines, dtype, is_random, is_training))
