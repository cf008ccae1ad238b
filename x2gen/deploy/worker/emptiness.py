"""Make the predictor take the tensors whose size follows values, and so may be 0.

oneDNN's kernels raise on an empty tensor, crash, or give it a wrong shape. Without the placement
pass it gets only what the predictor fuses. So such a tensor is copied between operators
that would fuse, but for convolutions and linear layers: they need oneDNN's speed, and get
a row of zeros in place of none.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import paddle
from paddle.autograd.backward_utils import ValueDict, ValueSet
from paddle.base.libpaddle import pir

from x2gen.deploy.worker.operators import (
    all_operators,
    drop_unused,
    is_dense,
    is_fixed,
    is_write,
    kind_of,
    replace_by_copy,
)
from x2gen.deploy.worker.phases import split_into_phases

Arm = Callable[[], Sequence[Any]]
_SOURCES = "masked_select nms nonzero unique unique_consecutive".split()
_WRITES = "index_add index_put put_along_axis scatter set_value_with_tensor".split()
_HEAVY = "conv2d conv2d_transpose conv3d depthwise_conv2d linear_v2 matmul".split()
_BY_ROW = "abs add batch_norm elu".split()  # what follows those, and may fuse with them
_FUSING = "add batch_norm matmul multiply scale softplus squeeze subtract transpose"


def allow_empty_tensors(block: Any) -> bool:
    """Returns whether oneDNN's placement pass must be off."""
    if exposed := _exposed(block):
        for op in list(all_operators(block)):
            split_into_phases(op)
        drop_unused(block)
        exposed = _exposed(block)
    branches = [op for op in all_operators(block) if kind_of(op) == "if"]
    rows = ValueDict()  # the true number, for each tensor that may have one too many
    # Indices would be fused too, though oneDNN has no kernel for them.
    for op in filter(_gives_other_dtype, list(all_operators(block)) if exposed else []):
        _keep_from_fusing(op)
    for op in exposed:
        _protect(op, rows)
    for padded, count in rows.items():
        _cut(padded, count, rows)
    for op in branches:
        _rebuild(op)
    _keep_from_folding(block)
    return bool(exposed)


def _exposed(block: Any) -> list[Any]:
    sizes = _Sizes()
    sizes.follow(block)
    return list(filter(sizes.may_be_empty, all_operators(block)))


def cond(test: Any, arms: Sequence[Arm], types: Sequence[Any]) -> list[Any]:
    """Paddle's `cond`, for results like `types`, which may be empty.

    In place of an empty one the predictor would give that of the call before. So an arm
    gives the shape too, and for an empty tensor a larger one.
    """
    are_free = [is_dense(x) and not is_fixed(x) for x in types]

    def giving(arm: Arm) -> list[Any]:
        return [_filled(x) if is_free else [x] for x, is_free in zip(arm(), are_free)]

    results = []
    given = paddle.static.nn.cond(test, *(partial(giving, arm) for arm in arms))
    for (x, *shape), like in zip(given, types):
        if shape:
            x = paddle.slice(x, list(range(x.ndim)), [0] * x.ndim, *shape)
            x.set_type(like.type())
        results.append(x)
    return results


def _filled(x: Any) -> list[Any]:
    shape = paddle.shape(x)

    def filler() -> Any:
        return paddle.zeros(shape.clip(1), x.dtype)

    return [paddle.static.nn.cond(shape.min() > 0, lambda: x, filler), shape]


def _rebuild(branch: Any) -> None:
    used = [n for n, x in enumerate(branch.results()) if not x.use_empty()]
    results = list(map(branch.result, used))
    if all(is_fixed(x) or not is_dense(x) for x in results):
        return

    def moved(block: Any) -> list[Any]:
        *body, end = block.ops
        mark = paddle.zeros([]).get_defining_op()
        for op in body:
            op.move_before(mark)
        return list(map(end.operand_source, used))

    pir.set_insertion_point(branch)
    arms = [partial(moved, block) for block in branch.blocks()]
    for old, new in zip(results, cond(branch.operand_source(0), arms, results)):
        old.replace_all_uses_with(new)
    branch.erase()


def _keep_from_folding(block: Any) -> None:
    """The predictor folds constants.

    It cannot load a branch on one, and a write to one would stay for later rounds.
    """
    constants, written, branches = ValueSet(), ValueSet(), []
    for op in all_operators(block):
        operands = [x for x in op.operands_source() if x.initialized()]
        if kind_of(op) == "if":
            branches += [op] if operands[0] in constants else []
        elif is_write(op) and operands and operands[0] in constants:
            maker = operands[0].get_defining_op()
            if is_dense(operands[0]) and kind_of(maker) != "parameter":
                written.add(operands[0])
        elif kind_of(op) != "data" and all(x in constants for x in operands):
            constants.update(op.results())
    fed = next((op for op in block.ops if kind_of(op) == "data"), None)
    if not (fed and (branches or len(written))):
        return
    pir.set_insertion_point_after(fed)
    always = paddle.numel(fed.result(0)) >= 0
    for op in branches:
        pir.set_insertion_point(op)
        op.operand(0).set_source(paddle.logical_and(op.operand_source(0), always))
    for x in written:
        readers = x.all_used_ops()
        pir.set_insertion_point_after(x.get_defining_op())
        copy = paddle.gather(paddle.assign(x).unsqueeze(0), (~always).astype("int64"))
        for use in (use for op in readers for use in op.operands()):
            if use.source().is_same(x):
                use.set_source(copy)


def _gives_other_dtype(op: Any) -> bool:
    return any(is_dense(x) and x.dtype != paddle.float32 for x in op.results()[:1])


class _Sizes:
    """The tensors whose size follows values, and the numbers that come from those."""

    def __init__(self) -> None:
        self.found = ValueSet()

    def may_be_empty(self, op: Any) -> bool:
        """Whether it makes such a tensor, of the dtype that oneDNN takes."""
        results = (x for x in op.results() if x in self.found and is_dense(x))
        return any(x.dtype == paddle.float32 for x in results)

    def follow(self, block: Any) -> bool:
        """Returns whether the block's last operator, which yields, reads one."""
        reads = False
        for op in block.ops:
            operands = op.operands_source()[: 1 if kind_of(op) in _WRITES else None]
            reads = kind_of(op) in _SOURCES or any(x in self.found for x in operands)
            for inner in op.blocks():
                reads = self.follow(inner) or reads
                if reads and inner.args():  # a loop's next round
                    self._add(inner.args())
                    self.follow(inner)
            if reads:
                self._add([*op.results(), *operands[: kind_of(op) == "array_write"]])
        return reads

    def _add(self, values: list[Any]) -> None:
        for x in values:
            if x.initialized() and not (is_fixed(x) and x.dtype == paddle.float32):
                self.found.add(x)


def _protect(op: Any, rows: ValueDict) -> None:
    kind, result = kind_of(op), op.result(0)
    if _keeps_rows(op) and op.operand_source(0) in rows:
        rows[result] = rows[op.operand_source(0)]
    elif _keeps_rows(op) and kind in _HEAVY:
        pir.set_insertion_point(op)
        x = op.operand_source(0)
        shape = paddle.shape(x)
        rows[result] = count = shape[:1]
        missing = (count == 0).astype(shape.dtype)
        zeros = paddle.zeros(paddle.concat([missing, shape[1:]]), x.dtype)
        padded = paddle.concat([x, zeros])
        padded.set_type(x.type())
        op.operand(0).set_source(padded)
    else:
        _keep_from_fusing(op)


def _keep_from_fusing(op: Any) -> None:
    if kind_of(op) in _FUSING.split() and op.result(0).ndim:
        replace_by_copy(op.result(0))


def _keeps_rows(op: Any) -> bool:
    """Whether each row of its result comes from that row of its first operand alone."""
    if kind_of(op) not in _HEAVY + _BY_ROW:
        return False
    (x, *others), result = op.operands_source(), op.result(0)
    others = [other for other in others if is_dense(other) and other.shape != [0]]
    if not all(map(is_fixed, others)) or not 1 < x.ndim == result.ndim:
        return False
    if kind_of(op) == "add":
        return others[0].ndim < x.ndim or others[0].shape[0] == 1
    return kind_of(op) != "matmul" or x.ndim == 2 and not op.attrs()["transpose_x"]


def _cut(padded: Any, count: Any, rows: ValueDict) -> None:
    """For the operators that must not see the added row."""
    readers = padded.all_used_ops()
    pir.set_insertion_point_after(padded.get_defining_op())
    cut = paddle.slice(padded, [0], [0], count)
    for op in readers:
        if not (op.num_results() and op.result(0) in rows):
            for operand in op.operands():
                if operand.source().is_same(padded):
                    operand.set_source(cut)
    if cut.use_empty():
        cut.get_defining_op().erase()
