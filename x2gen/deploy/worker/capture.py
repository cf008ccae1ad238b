"""The task that runs a package in dygraph, and then saves it as a static graph."""

from __future__ import annotations

import importlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from x2gen.deploy.inputs import sizes
from x2gen.deploy.messages import Capture, Captured, Tensors
from x2gen.deploy.shapes import NamedSizes
from x2gen.deploy.worker import graphs
from x2gen.deploy.worker.block_ends import pass_on_plain_tensors
from x2gen.deploy.worker.branches import with_fixed
from x2gen.deploy.worker.caches import settle
from x2gen.deploy.worker.dygraph import Dygraph, EagerCall, called
from x2gen.deploy.worker.emptiness import allow_empty_tensors
from x2gen.deploy.worker.operators import all_operators, edited, kind_of, made_by
from x2gen.deploy.worker.signature import inputs_of, loaded
from x2gen.deploy.worker.state import with_state
from x2gen.deploy.worker.tidying import tidy, untie
from x2gen.errors import ConversionError
from x2gen.harness.comparison import are_identical
from x2gen.harness.wire import Attempt, Say
from x2gen.harness.worker import packages

_NO_RUN = (
    "the model does not run in dygraph on these inputs, so check their shapes, dtypes "
    "and ranges, or give real ones with --inputs"
)
_ONE_SIZE = (
    "the model runs at {} and at no other size that was tried, so write numbers for "
    "the dimensions that are not free, and names for those that must agree"
)


def run(job: Capture, say: Say, survey: graphs.Survey = graphs.survey) -> None:
    for tool in job.tools:  # so that a missing one shows before any long work
        importlib.import_module(tool)
    packages.start(say)
    package = packages.import_package(job.package)
    load, model = partial(package.load, **job.loading), loaded(package, job.loading)
    floats = (w for w in model.state_dict().values() if w.is_floating_point())
    _, dtype = max(
        ((int(w.size), str(w.dtype)) for w in floats), default=(0, "float32")
    )
    dtype = dtype.removeprefix("paddle.")
    is_training = any(layer.training for layer in model.sublayers())
    inputs = inputs_of(model, job.signature, dtype)
    dygraph = Dygraph(load, model, inputs)
    del model

    steps = _steps(dygraph, job, say)
    again = called(dygraph.flat, dygraph.fresh(), steps[0].inputs, seed=1)
    is_random = not are_identical(again, steps[0].results)
    cached = settle(dygraph, steps[-1], Path(job.package, "model.py"))

    say(Attempt(job.not_static))
    builder = partial(graphs.GraphMaker, job, dygraph.flat, inputs, say, survey, cached)
    (built, rows), fixed = with_fixed(
        lambda: with_state(builder(), dygraph, steps, Path(job.package)),
        lambda: [called(dygraph.flat, builder().load(), s.inputs) for s in steps],
    )
    lines = built.save()
    limits_onednn = job.has_onednn and _suit_to_predictor(f"{job.prefix}.json")
    calls: list[Tensors] = []
    expected: list[Tensors] = []
    # The first call comes again, since a runtime may keep what the others left.
    for row in [*rows, rows[0][:1]]:
        calls += [
            step.inputs | ({} if n else built.layout.initial)
            for n, step in enumerate(row)
        ]
        expected += map(built.expected, row)
    say(
        Captured(
            inputs,
            calls,
            expected,
            built.outputs,
            built.layout.specs,
            built.layout.initial,
            sorted(set(filter(None, built.memory.dead_ends))),
            fixed,
            sorted(built.memory.settled_lines),
            limits_onednn,
            lines,
            dtype,
            is_random,
            is_training,
        )
    )


def _suit_to_predictor(file: str) -> bool:
    """Returns whether oneDNN's placement pass must be off."""
    with edited(file, file) as block:
        tidy(block)
        if may_be_empty := allow_empty_tensors(block):
            # oneDNN then makes none of these, so they need no copy out of its layout.
            untie(block, lambda x: made_by(x, "gather", "slice"))
        pass_on_plain_tensors(block)
        return may_be_empty or any(map(_fails_in_onednn, all_operators(block)))


def _fails_in_onednn(op: Any) -> bool:
    """The check would not tell, if it lies in a branch that the inputs do not take."""
    if kind_of(op) == "layer_norm":
        return op.attrs()["begin_norm_axis"] < op.operand_source(0).ndim - 1
    return kind_of(op) in ("bilinear_interp", "nearest_interp")


def _steps(dygraph: Dygraph, job: Capture, say: Say) -> list[EagerCall]:
    """A first call at each of the sizes that are checked."""
    say(Attempt(_NO_RUN))
    options = NamedSizes(dygraph.inputs.tensors)
    first = dygraph.first_that_runs(options.first(dygraph.inputs.start), seed=0)
    if not first.results:
        raise ConversionError("the model returns no tensor and no number")
    steps = [first, *(dygraph.first_that_runs([s], seed=3) for s in job.signature.also)]
    taken = {name: array.data.shape for name, array in first.inputs.items()}
    say(Attempt(_ONE_SIZE.format(sizes(first.inputs))))
    # A package that leaves a size free has its own checks of it.
    with suppress(*[] if job.signature.specs else [Exception]):
        steps.append(dygraph.first_that_runs(options.other(taken), seed=1))
    with suppress(Exception):
        steps.append(dygraph.first_that_runs(options.uneven(taken), seed=2))
    for other in steps:
        if list(first.results) != list(other.results):
            raise ConversionError(
                f"the model gives {len(first.results)} tensors at {sizes(first.inputs)} "
                f"and {len(other.results)} at {sizes(other.inputs)}, where a static "
                "graph always gives the same ones: write numbers for the dimensions "
                "that decide that"
            )
    return steps
