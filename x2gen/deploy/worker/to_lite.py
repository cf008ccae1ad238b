"""The task that optimises a saved graph with Paddle Lite, and runs it where it can."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from paddlelite import lite

from x2gen.deploy.messages import Ran, RunLite
from x2gen.harness.values import Array
from x2gen.harness.wire import Say, Started


def run(job: RunLite, say: Say) -> None:
    if not np.__version__.startswith("1."):
        raise ImportError("Paddle Lite reads every input as zeros under NumPy 2")
    say(Started())
    prefix, target = job.prefix, job.target
    if not target:
        return
    Path(f"{prefix}.pdiparams").touch()  # a model without weights has none
    optimiser = lite.Opt()
    optimiser.set_model_file(f"{prefix}.pdmodel")
    optimiser.set_param_file(f"{prefix}.pdiparams")
    optimiser.set_valid_places(target)
    optimiser.set_model_type("naive_buffer")
    optimiser.set_optimize_out(f"{prefix}.{target}")
    optimiser.run()
    if job.calls:
        with open(f"{prefix}.{target}.nb", "ab") as file:  # as the result will have
            file.write(job.seal.encode())
        config = lite.MobileConfig()
        config.set_model_from_file(f"{prefix}.{target}.nb")
        predictor = lite.create_paddle_predictor(config)

        def answer(given: list[Array]) -> list[Array]:
            for index, array in enumerate(given):
                predictor.get_input(index).from_numpy(array.data.copy())
            predictor.run()
            outputs = map(predictor.get_output, range(len(job.outputs)))
            return [Array.of(output.numpy()) for output in outputs]

        say(Ran([], [], job.answers(list(job.calls[0]), answer)))
