"""Paddle's predictor, with the settings that give right answers."""

from __future__ import annotations

import os
import time

import paddle

from x2gen.deploy.messages import Predict, Ran
from x2gen.harness.values import Array
from x2gen.harness.wire import Say
from x2gen.harness.worker import packages
from x2gen.predictor_passes import KEEP_MEMORY, UNSOUND_PASSES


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
    flags = paddle.get_flags(list(KEEP_MEMORY))
    paddle.set_flags(KEEP_MEMORY if job.keeps_memory else flags)
    try:
        say(_ran(job))
    finally:
        paddle.set_flags(flags)


def _ran(job: Predict) -> Ran:
    predictor = create_predictor(job.prefix, job.onednn)
    names = predictor.get_input_names()
    last: dict[int, paddle.Tensor] = {}  # a stream passes these on as they are
    seconds = []

    def answer(given: list[Array]) -> list[Array]:
        tensors = [
            last[id(x)] if id(x) in last else packages.as_tensors(x) for x in given
        ]
        started = time.process_time()
        outputs = predictor.run(tensors)
        seconds.append(time.process_time() - started)
        arrays = packages.as_arrays(outputs)
        last.clear()
        last.update(zip(map(id, arrays), outputs))
        return arrays

    results = job.answers(names, answer)
    return Ran(names, predictor.get_output_names(), results, min(seconds))
