"""Take out of a saved graph the operators that only copy.

In the predictor each view is a copy, and stands between operators that would fuse.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import paddle
from paddle.autograd.backward_utils import ValueDict
from paddle.base.libpaddle import pir

from x2gen.deploy.worker.likeness import are_like
from x2gen.deploy.worker.operators import (
    BY_ELEMENT,
    all_operators,
    drop_unused,
    is_dense,
    is_fixed,
    is_write,
    is_written,
    kind_of,
    made_by,
    maker_of,
    number_in,
)

_PASSING_ON = ("yield", "while", "fetch")


def tidy(block: Any) -> None:
    for rule in (_replace_whole_write, _drop_copy, _join_views):
        for op in list(all_operators(block)):
            if op.num_operands() and op.num_results() and is_dense(op.result(0)):
                rule(op)
        drop_unused(block)


def untie(block: Any, can_go: Callable[[Any], Any] = lambda _: True) -> None:
    """Each output was copied so as to depend on the checks. The smallest one will do."""
    ties = ValueDict(default_factory=list)
    for op in (op for op in block.ops if kind_of(op) == "fetch"):
        while copy := made_by(op.operand_source(0), "assign"):
            op = copy
        tie = made_by(op.operand_source(0), "gather")
        if tie and tie.operand_source(1).ndim == number_in(tie.operand_source(2)) == 0:
            row = made_by(tie.operand_source(0), "unsqueeze")
            if row and number_in(row.operand_source(1)) == [0]:
                pair = tie.result(0), row.operand_source(0)
                ties[tie.operand_source(1)].append(pair)
    for pairs in ties.values():
        pairs.sort(
            key=lambda pair: math.prod(64 if n < 0 else n for n in pair[0].shape)
        )
        for tied, x in pairs[1:]:
            if can_go(x):
                tied.replace_all_uses_with(x)
    drop_unused(block)


def _replace_whole_write(op: Any) -> None:
    """`x[...] = y` is a copy of `y`, if nothing reads the old `x` afterwards."""
    if kind_of(op) != "set_value_with_tensor" or op.attrs()["axes"]:
        return
    x, y = op.operands_source()[:2]
    maker, block = maker_of(x), op.get_parent_block()
    if not _is_own(x) or kind_of(maker) in ("data", "parameter") or not are_like(x, y):
        return
    earlier = [each.id() for each in block.ops]
    del earlier[earlier.index(op.id()) :]
    readers = [each for each in x.all_used_ops() if each.id() != op.id()]
    if all(each.id() in earlier for each in [maker, *readers]) and not any(
        is_write(each) or kind_of(each) in _PASSING_ON for each in readers
    ):
        pir.set_insertion_point(op)
        op.result(0).replace_all_uses_with(paddle.assign(y))
        op.erase()


def _drop_copy(op: Any) -> None:
    kind, x, result = kind_of(op), op.operand_source(0), op.result(0)
    if is_write(op) or not (is_dense(x) and x.dtype == result.dtype):
        return
    if (
        kind in ("assign", "cast")
        or (kind == "flatten" and x.ndim == result.ndim)
        or (kind == "transpose" and op.attrs()["perm"] == list(range(x.ndim)))
        or (kind in ("reshape", "expand") and are_like(x, result))
    ) and (_is_steady(x) and _is_only_read(result)):
        # Each output keeps its own copies.
        if not any(kind_of(user) == "fetch" for user in _users_past_copies(result)):
            result.replace_all_uses_with(x)
            op.erase()


def _join_views(last: Any) -> None:
    """Two become one or none, also with operators between them that go by element."""
    if not _is_view(last) or not _is_only_read(last.result(0)):
        return
    between, x = [], last.operand_source(0)
    while (op := made_by(x, *BY_ELEMENT)) and x.has_one_use():
        if is_write(op) or op.operand_source(0).dtype != x.dtype:
            return
        between.append(op)
        x = op.operand_source(0)
    first = maker_of(x)
    if not (_is_view(first) and _is_steady(x) and _is_steady(first.operand_source(0))):
        return
    x = first.operand_source(0)
    for op in reversed(between):
        op.operand(0).set_source(x)
        op.result(0).set_type(x.type())
        x = op.result(0)
    pir.set_insertion_point(last)
    shape = last.result(0).shape
    last.result(0).replace_all_uses_with(x if x.shape == shape else x.reshape(shape))
    last.erase()


def _is_view(op: Any) -> bool:
    """Whether it gives the same elements in a known shape, and cannot fail."""
    kind = kind_of(op)
    if kind not in ("flatten", "reshape", "slice", "squeeze", "unsqueeze"):
        return False
    x, result = op.operand_source(0), op.result(0)
    if is_write(op) or not (is_dense(x) and x.dtype == result.dtype):
        return False
    if is_fixed(x) and is_fixed(result):
        is_known = all(number_in(y) is not None for y in op.operands_source()[1:])
        return is_known and math.prod(x.shape) == math.prod(result.shape)
    free = [[n for n in each.shape if n < 1] for each in (x, result)]
    return kind.endswith("squeeze") and free == [[-1], [-1]]


def _users_past_copies(x: Any) -> list[Any]:
    found = list(x.all_used_ops())
    for op in found:
        found += op.result(0).all_used_ops() if kind_of(op) == "assign" else []
    return found


def _is_own(x: Any) -> bool:
    """Whether its operator gives it memory that no other tensor has."""
    op = maker_of(x)
    return bool(op) and not (is_write(op) or op.num_regions() or _is_item(op))


def _is_item(op: Any) -> bool:
    return op.name() in ("builtin.split", "builtin.slice") and bool(
        made_by(op.operand_source(0), "combine")
    )


def _is_only_read(x: Any) -> bool:
    """What a branch or a loop passes on shares its memory, and may be written."""
    is_passed_on = any(kind_of(op) in _PASSING_ON for op in x.all_used_ops())
    return not (is_passed_on or is_written(x))


def _is_steady(x: Any) -> bool:
    return _is_own(x) and _is_only_read(x)
