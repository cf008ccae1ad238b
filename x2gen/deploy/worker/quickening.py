"""The task that makes a saved graph quicker where it is to run with oneDNN."""

from __future__ import annotations

import numpy as np
import paddle
from paddle.base.dygraph.base import switch_to_static_graph

from x2gen.deploy.messages import Quicken, Rewritten
from x2gen.deploy.worker.attention import spelled_softmaxes, use_stock_softmax
from x2gen.deploy.worker.block_ends import pass_on_plain_tensors
from x2gen.deploy.worker.operators import drop_unused
from x2gen.deploy.worker.shortcut import add_shortcuts
from x2gen.harness.wire import Say


@switch_to_static_graph
def run(job: Quicken, say: Say) -> None:
    scope, executor = paddle.static.Scope(), paddle.static.Executor(paddle.CPUPlace())
    with paddle.static.scope_guard(scope):
        program, *_ = paddle.static.load_inference_model(job.prefix, executor)
    block = program.global_block()
    with paddle.static.program_guard(program), np.errstate(all="ignore"):
        # Only oneDNN's softmax is quick, and gives values below e^-64.
        softmaxes = spelled_softmaxes(block) if job.onednn == "all" else []
        comparisons = add_shortcuts(block, scope)
        comparisons += [use_stock_softmax(*each) for each in softmaxes]
        if comparisons:
            drop_unused(block)
            pass_on_plain_tensors(block)
            paddle.base.core.serialize_pir_program(program, job.file)
            for comparison in comparisons:
                comparison.operand(1).set_source(comparison.operand_source(0))
            paddle.base.core.serialize_pir_program(program, job.forced)
            say(Rewritten())
