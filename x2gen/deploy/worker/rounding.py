"""The task that calls a package whose weights are off in their last bits."""

from __future__ import annotations

import numpy as np

from x2gen.deploy.messages import Nudged, NudgeWeights
from x2gen.deploy.worker.dygraph import called
from x2gen.deploy.worker.flat import Flat
from x2gen.harness.wire import Say
from x2gen.harness.worker import packages

_STEPS = 20  # of rounding, at most


def run(job: NudgeWeights, say: Say) -> None:
    packages.start(say)
    model = packages.import_package(job.package).load(**job.loading).eval()
    flat, generator = Flat(job.inputs), np.random.default_rng(0)
    expected = called(flat, model, job.other) if job.other else {}
    for weight in model.parameters():
        if (data := weight.numpy()).dtype == np.float32 and data.size:
            steps = generator.integers(-_STEPS, _STEPS + 1, data.shape, "int8")
            weight.set_value(np.asarray(data + np.spacing(data) * steps))
    say(Nudged(called(flat, model, job.call), expected))
