"""Give a saved graph a quick way for inputs that lead to no NaN.

oneDNN joins ReLU and `clip` to a convolution, but they drop NaN, so packages spell them
in slower ways. Where an operand is finite, the stock operator is as exact. That follows
from the weights, once a few tensors are known to be small. So each straight stretch of the
graph runs the stock operators and measures those tensors; if one is too large, the stretch
runs again as it was.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import groupby
from typing import Any

import paddle
import paddle.nn.functional as F
from paddle.autograd.backward_utils import ValueSet
from paddle.base.libpaddle import pir

from x2gen.deploy.worker.bounds import SMALL, Bounds
from x2gen.deploy.worker.emptiness import cond
from x2gen.deploy.worker.operators import (
    cancelled,
    is_dense,
    is_float,
    kind_of,
    made_by,
    maker_of,
    scaled,
)
from x2gen.deploy.worker.repeats import again, can_run_twice

_LARGE = 1e29  # an activation that may be larger is measured
_SOURCES = ("data", "parameter")


def add_shortcuts(block: Any, scope: Any) -> list[Any]:
    """Returns the operators that choose the way. `scope` holds the weights."""
    added = [_add_shortcut(*each, Bounds(scope)) for each in list(_stretches(block))]
    return list(filter(None, added))


def _stretches(block: Any) -> Iterator[tuple[list[Any], Any]]:
    """Each run of operators that can be repeated, with the operator that follows it."""
    stretch: list[Any] = []
    for is_repeatable, group in groupby(block.ops, can_run_twice):
        ops = list(group)
        if is_repeatable:
            stretch = ops
            continue
        yield stretch, ops[0]
        for inner in (inner for op in ops for inner in op.blocks()):
            yield from _stretches(inner)


def _add_shortcut(ops: list[Any], end: Any, bounds: Bounds) -> Any:
    """Returns the operator that compares the norms with their limit, if it adds one."""
    operands = {op.id(): op.operands_source() for op in ops}
    spelled = [op.result(0) for op in ops if _stock_spelling(op)]
    affected = ValueSet(spelled)
    for op in ops:
        if any(x.initialized() and x in affected for x in operands[op.id()]):
            affected.update(x for x in op.results() if x.initialized())
    uses = _uses_outside(ops, affected)
    if not (uses and all(is_dense(x) for x, _ in uses)):
        return None
    pir.set_insertion_point(end)
    limit = paddle.full([1], SMALL**2, "float32")
    first_new = limit.get_defining_op().id()
    measured = _use_stock_operators(ops, bounds)
    if not measured:
        return None
    replaced = [x for x in spelled if x.use_empty()]
    repeated = _to_repeat(ops, operands, replaced, affected, ValueSet(measured))
    norms = []
    for tensor in measured:
        maker = maker_of(tensor)
        if maker and (maker.id() in operands or maker.id() > first_new):
            pir.set_insertion_point_after(maker)  # so that it need not be kept
        else:
            pir.set_insertion_point(ops[0])
        norms.append(paddle._C_ops.squared_l2_norm(tensor))
    pir.set_insertion_point(end)
    is_small = reduce(paddle.add, norms) < limit
    exact = [x for x, _ in uses]
    quick = [users[0].source() for _, users in uses]
    arms = (
        lambda: list(map(paddle.assign, quick)),
        lambda: again(repeated, operands, measured, exact),
    )
    for (_, users), result in zip(uses, cond(is_small, arms, quick)):
        for use in users:
            use.set_source(result)
    return is_small.get_defining_op()


def _uses_outside(ops: list[Any], among: ValueSet) -> list[tuple[Any, list[Any]]]:
    """The results that later operators read, each with those operands."""
    inside, found = {op.id() for op in ops}, []
    for x in (x for op in ops for x in op.results() if x.initialized() and x in among):
        users = (op for op in x.all_used_ops() if op.id() not in inside)
        uses = [use for op in users for use in op.operands() if use.source().is_same(x)]
        found += [(x, uses)] if uses else []
    return found


def _use_stock_operators(ops: list[Any], bounds: Bounds) -> list[Any]:
    """Returns the tensors that must be small for those to be exact."""
    needed: set[int] = set()
    for op in ops:
        if (found := _stock_spelling(op)) and bounds.of(found[0]).is_derived:
            x, build = found
            needed |= bounds.of(x).measured
            pir.set_insertion_point(op)
            stock = build(x)
            op.result(0).replace_all_uses_with(stock)
            bounds.note(stock.get_defining_op(), _LARGE)
        else:
            bounds.note(op)
    return [bounds.candidates[number] for number in sorted(needed)]


def _to_repeat(
    ops: list[Any],
    operands: dict[int, Any],
    replaced: list[Any],
    affected: ValueSet,
    measured: ValueSet,
) -> list[Any]:
    """Also what leads from the measured tensors to a spelling, so that it can fuse."""
    wanted, repeated = ValueSet(replaced), []
    for op in reversed(ops):
        results = [x for x in op.results() if x.initialized()]
        if any(x in wanted for x in results) and kind_of(op) not in _SOURCES:
            given = (x for x in operands[op.id()] if x.initialized())
            floats = (x for x in given if is_float(x) or not is_dense(x))
            wanted.update(x for x in floats if x not in measured)
            repeated.append(op)
        elif any(x in affected for x in results):
            repeated.append(op)
    return repeated[::-1]


def _stock_spelling(op: Any) -> tuple[Any, Callable[[Any], Any]] | None:
    """The operand and the plain form of a helper's spelling that ends with `op`."""
    if not (op.num_results() and is_float(op.result(0))):
        return None
    if op.name() == "pd_op.abs" and (elu := made_by(op.operand_source(0), "elu")):
        return (elu.operand_source(0), F.relu) if elu.attrs()["alpha"] == 0 else None
    if op.name() != "pd_op.subtract":
        return None
    value, zero = op.operands_source()
    if clip := made_by(value, "clip"):
        x, low, high = clip.operands_source()
        if _is_tanh_of(scaled(zero, 0), x):
            return x, lambda x: paddle._C_ops.clip(x, low, high)
    pooled, marks = scaled(value, 2), cancelled(zero)
    if marks is not None:
        half, squashed = _pooled(pooled, "max"), _pooled(marks, "avg")
        x = scaled(half, 0.5)
        if _is_tanh_of(squashed, x) and half.has_one_use() and pooled.has_one_use():
            return x, lambda x: half.replace_all_uses_with(x) or pooled
    return None


def _pooled(x: Any, how: str) -> Any:
    """What `x` is a pool of, or None."""
    if cut := made_by(x, "slice"):  # for `ceil_mode`
        x = cut.operand_source(0)
    if uneven := made_by(x, "divide"):  # as `pooling.py` spells that
        x = _pooled(uneven.operand_source(0), how)
        while longer := made_by(x, "concat"):
            x, *margins = longer.operand_source(0).get_defining_op().operands_source()
            if not all(
                made_by(m, "full") or made_by(m, "full_with_tensor") for m in margins
            ):
                return None
        return x
    pool = made_by(x, "pool2d") or made_by(x, "pool3d")
    return (
        pool.operand_source(0) if pool and pool.attrs()["pooling_type"] == how else None
    )


def _is_tanh_of(result: Any, x: Any) -> bool:
    tanh = made_by(result, "tanh")
    return bool(tanh) and x is not None and tanh.operand_source(0).is_same(x)
