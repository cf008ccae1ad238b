"""The task that makes a saved graph quicker where it is to run without oneDNN."""

from __future__ import annotations

import math
from typing import Any

import paddle.nn.functional as F
from paddle.base.libpaddle import pir

from x2gen.deploy.messages import Lighten, Rewritten, WithoutLoops
from x2gen.deploy.worker.joint_checks import join_checks
from x2gen.deploy.worker.operators import (
    all_operators,
    edited,
    is_float,
    kind_of,
    made_by,
)
from x2gen.deploy.worker.products import use_quick_product
from x2gen.deploy.worker.step_products import use_step_products
from x2gen.deploy.worker.tidying import tidy, untie
from x2gen.harness.wire import Say


def run(job: Lighten, say: Say) -> None:
    with edited(f"{job.prefix}.json", job.file) as block:
        before = [op.id() for op in all_operators(block)]
        for op in list(all_operators(block)):
            _use_plain_relu(op)
            use_quick_product(op)
        if job.is_step:
            use_step_products(block)
        join_checks(block)
        untie(block)
        tidy(block)
        if before != [op.id() for op in all_operators(block)]:
            say(Rewritten())
        if not {"while", "create_array"} & set(map(kind_of, all_operators(block))):
            say(WithoutLoops())


def _use_plain_relu(op: Any) -> None:
    """As in dygraph. It keeps NaN, since oneDNN has no kernel for it."""
    elu = kind_of(op) == "abs" and made_by(op.operand_source(0), "elu")
    if elu and elu.attrs()["alpha"] == 0 and is_float(op.result(0)):
        pir.set_insertion_point(elu)
        op.result(0).replace_all_uses_with(
            F.hardtanh(elu.operand_source(0), 0, math.inf)
        )
