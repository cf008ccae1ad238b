"""The task that calls a package in dygraph, if asked with its weights off in their last bits."""

from __future__ import annotations

import numpy as np

from x2gen.deploy.messages import Called, CallPackage
from x2gen.deploy.worker.dygraph import called
from x2gen.deploy.worker.flat import Flat
from x2gen.harness.wire import Say
from x2gen.harness.worker import packages

_STEPS = 20  # of rounding, at most


def run(job: CallPackage, say: Say) -> None:
    packages.start(say)
    model = packages.import_package(job.package).load(**job.loading).eval()
    generator = np.random.default_rng(0)
    for weight in model.parameters() if job.nudge else ():
        if (data := weight.numpy()).dtype == np.float32 and data.size:
            steps = generator.integers(-_STEPS, _STEPS + 1, data.shape, "int8")
            weight.set_value(np.asarray(data + np.spacing(data) * steps * job.nudge))
    say(Called(called(Flat(job.inputs), model, job.call)))
