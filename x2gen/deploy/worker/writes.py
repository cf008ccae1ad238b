"""Find the weights and buffers that a graph writes in place."""

from __future__ import annotations

from typing import Any

import paddle

from x2gen.deploy.worker.operators import all_operators


def written_weights(program: Any) -> dict[str, bool]:
    """By name: whether it only prepares the weight, as a product with a mask does.

    That is a write of what follows from weights alone, before anything else reads it.
    """
    if not paddle.framework.use_pir_api():  # the older format
        operators = (op for block in program.blocks for op in block.ops)
        return {
            op.input("Input")[0]: False for op in operators if op.type == "set_value"
        }
    found: dict[str, bool] = {}
    outermost = {op.id() for op in program.global_block().ops}
    for op in all_operators(program.global_block()):
        target = op.operand_source(0) if op.num_operands() else None
        is_write = op.name().endswith("_") and "use_global_stats" not in op.attrs()
        if is_write and (name := _weight(target)):
            is_early = op.id() in outermost and _prepares(op, name)
            found[name] = found.get(name, True) and is_early
    return found


def _weight(value: Any) -> str:
    """The name of the one that `value` is, before or after a write."""
    op = value.get_defining_op() if value is not None and value.initialized() else None
    if op and op.name().endswith("_") and "use_global_stats" not in op.attrs():
        return _weight(op.operand_source(0)) if op.num_operands() else ""
    return (
        op.attrs()["parameter_name"] if op and op.name() == "builtin.parameter" else ""
    )


def _prepares(write: Any, name: str) -> bool:
    sources, seen = [write], {write.id()}
    for op in sources:
        makers = (x.get_defining_op() for x in op.operands_source() if x.initialized())
        for maker in makers:
            if not maker or maker.name() == "pd_op.data" or maker.num_regions():
                return False
            if maker.id() not in seen:
                seen.add(maker.id())
                sources.append(maker)
    return all(
        user.id() in seen or _weight(result) and user.id() > write.id()
        for op in sources[1:]
        if op.name() != "builtin.parameter" or _weight(op.result(0)) == name
        for result in op.results()
        for user in result.all_used_ops()
    )
