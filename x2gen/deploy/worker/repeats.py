"""Repeat operators in the arm of a branch, for where a quicker way would be wrong."""

from __future__ import annotations

from typing import Any

import paddle
from paddle.autograd.backward_utils import ValueDict

from x2gen.deploy.worker.operators import copy_of, is_write, kind_of


def can_run_twice(op: Any) -> bool:
    """A write would last, and a loop might never end on values that are thrown away."""
    return not (is_write(op) or op.num_regions() or kind_of(op) in ("fetch", "yield"))


def again(
    ops: list[Any], operands: dict[int, Any], measured: list[Any], results: list[Any]
) -> list[Any]:
    """Copy them into the current block, with the operands that they first had."""
    copies = ValueDict()
    # So that the two ways start unlike. The predictor compares like operators by every
    # path to them, and would never finish.
    for x in measured:
        copies[x] = paddle.assign(x)
    for op in ops:
        given = operands[op.id()]
        copy = copy_of(
            op, [copies[x] if x.initialized() and x in copies else x for x in given]
        )
        for old, new in zip(op.results(), copy.results()):
            copies[old] = new
    return [copies[x] for x in results]
