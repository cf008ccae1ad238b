"""Paddle's predictor, with the settings that give right answers."""

from __future__ import annotations

import os

import paddle

from ...predictor_passes import UNSOUND_PASSES
from ...verify.worker import packages
from . import Job, Say
from .origins import Origins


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


def run(job: Job, say: Say) -> None:
    packages.start("cpu")
    try:
        predictor = create_predictor(job["prefix"], job["onednn"])
        names = predictor.get_input_names()
        say({"names": (names, predictor.get_output_names())})
        for inputs in job["calls"]:
            tensors = packages.as_tensors([inputs[name] for name in names])
            say({"outputs": packages.as_arrays(predictor.run(tensors))})
    except Exception as error:
        say({"raised": Origins(job["package"]).failure(error)})
