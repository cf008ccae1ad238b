"""Move constants out of a graph's branches, where the predictor does not fold them."""

from __future__ import annotations

from typing import Any

_PURE = "assign full full_int_array reshape unsqueeze".split()


def hoist_constants(block: Any) -> None:
    constants = {op.id() for op in block.ops if op.name() == "builtin.parameter"}
    for branch in [op for op in block.ops if op.name() == "pd_op.if"]:
        for op in [op for arm in branch.blocks() for op in arm.ops]:
            makers = (x.get_defining_op() for x in op.operands_source())
            if (
                op.name().removeprefix("pd_op.") in _PURE
                and all(maker and maker.id() in constants for maker in makers)
                and all(map(_is_only_read, [op.result(0), *op.operands_source()]))
            ):
                op.move_before(branch)
                constants.add(op.id())


def _is_only_read(value: Any) -> bool:
    users = (op.name() for op in value.all_used_ops())
    return not any(name.endswith(("_", ".yield", ".while")) for name in users)
