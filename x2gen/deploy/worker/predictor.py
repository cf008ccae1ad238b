"""Paddle's predictor, with the settings that give right answers."""

from __future__ import annotations

import os

import paddle

from x2gen.deploy.messages import Predict, Ran
from x2gen.harness.wire import Say
from x2gen.harness.worker import packages
from x2gen.predictor_passes import UNSOUND_PASSES


def create_predictor(
    prefix: str | os.PathLike[str], onednn: str = "all", threads: int = 1
) -> paddle.inference.Predictor:
    """`onednn` is what `x2gen export` reported. `.run([tensors])` gives the outputs."""
    config = paddle.inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(threads)
    for name in UNSOUND_PASSES:
        config.delete_pass(name)
    if onednn == "fused":
        config.delete_pass("onednn_placement_pass")
    if onednn == "none":
        config.disable_onednn()
    return paddle.inference.create_predictor(config)


def run(job: Predict, say: Say) -> None:
    packages.start(say)
    predictor = create_predictor(job.prefix, job.onednn)
    names = predictor.get_input_names()
    results = job.answers(
        names,
        lambda given: packages.as_arrays(predictor.run(packages.as_tensors(given))),
    )
    say(Ran(names, predictor.get_output_names(), results))
