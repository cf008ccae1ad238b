"""Paddle's predictor, with the settings that give right answers."""

from __future__ import annotations

import os

import paddle

from ...verify.worker import packages
from . import Job, Say
from .graphs import failure


def create_predictor(
    prefix: str | os.PathLike[str], onednn: bool = True, threads: int = 1
) -> paddle.inference.Predictor:
    """`onednn` is what `x2gen export` reported. `.run([tensors])` gives the outputs."""
    config = paddle.inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(threads)
    # With oneDNN, it overwrites tensors that are still needed.
    config.delete_pass("inplace_pass")
    if not onednn:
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
        say({"raised": failure(error, job["package"])})
