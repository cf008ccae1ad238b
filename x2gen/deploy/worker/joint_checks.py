"""Check in one go the equations that one line asks for, such as those of a cache's sizes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import paddle
from paddle.base.libpaddle import pir

from x2gen.deploy.worker.operators import is_written, kind_of, made_by, number_in


@dataclass
class _Equation:
    """As `conditions.py` checks it."""

    sides: list[Any]
    line: float
    choice: Any  # the `where` that picks the size
    reshape: Any

    @property
    def zeros(self) -> list[Any]:
        """The one before it and the one after it."""
        (item,) = self.reshape.result(0).all_used_ops()
        return [self.reshape.operand_source(0), item.result(0)]


def join_checks(block: Any) -> None:
    runs: list[list[_Equation]] = []
    for check in filter(None, map(_equation, block.ops)):
        if runs and _follows(check, runs[-1][-1]):
            runs[-1].append(check)
        else:
            runs.append([check])
    for run in (run for run in runs if len(run) > 1):
        last = run[-1]
        pir.set_insertion_point(last.choice)
        left, right = (paddle.stack(side) for side in zip(*(c.sides for c in run)))
        last.choice.operand(0).set_source((left != right).any(keepdim=True))
        last.reshape.operand(0).set_source(run[0].zeros[0])


def _equation(op: Any) -> _Equation | None:
    choice = kind_of(op) == "reshape" and made_by(op.operand_source(1), "where")
    if not choice or op.operand_source(0).ndim or not choice.result(0).has_one_use():
        return None
    line, one = map(number_in, choice.operands_source()[1:])
    if (
        not line
        or one != 1
        or [*map(kind_of, op.result(0).all_used_ops())] != ["slice"]
    ):
        return None
    test = choice
    while step := made_by(test.operand_source(0), "reshape", "cast"):
        test = step
    negation = made_by(test.operand_source(0), "logical_not")
    equal = negation and made_by(negation.operand_source(0), "equal")
    sides = equal.operands_source() if equal else []
    are_sizes = all(
        x.dtype == paddle.int64 and not x.ndim and not is_written(x) for x in sides
    )
    return _Equation(sides, line, choice, op) if sides and are_sizes else None


def _follows(check: _Equation, earlier: _Equation) -> bool:
    zero = earlier.zeros[1]
    is_next = zero.is_same(check.zeros[0]) and zero.has_one_use()
    return is_next and check.line == earlier.line
