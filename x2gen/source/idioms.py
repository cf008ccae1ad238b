"""Give compound statements the short form that their source had."""

from __future__ import annotations

import ast
from collections import Counter
from typing import Protocol

from x2gen.source.trees import (
    Body,
    Local,
    calls,
    is_literal,
    loads,
    local_of,
    locals_in,
    notes_of,
    sole_target,
    standing_for,
    statements,
    stores,
    suites,
)

_ASSERTION = "AssertionError: "
_OPPOSITES: dict[type, type] = {ast.Eq: ast.NotEq, ast.Is: ast.IsNot, ast.In: ast.NotIn}
_OPPOSITES |= {b: a for a, b in _OPPOSITES.items()}


class Counts(Protocol):
    reads: Counter[Local]
    writes: Counter[Local]


def was_expression(statement: ast.stmt) -> bool:
    """Whether its suites should shrink to one expression each, however long."""
    branches = suites(statement) if isinstance(statement, ast.If) else []
    is_check = any(suite and isinstance(suite[-1], ast.Raise) for suite in branches)
    return is_check or notes_of(statement).was_expression


def negated(test: ast.expr) -> ast.expr:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return test.operand
    if isinstance(test, ast.Compare) and type(test.ops[0]) in _OPPOSITES:
        return ast.Compare(
            test.left, [_OPPOSITES[type(test.ops[0])]()], test.comparators
        )
    return ast.UnaryOp(ast.Not(), test)


def as_simple_statement(statement: ast.stmt, before: Body, counts: Counts) -> ast.stmt:
    """The same in fewer lines. It may take the place of a statement in `before`."""
    if isinstance(statement, ast.If):
        return _assertion(statement) or _choice(statement, counts) or statement
    if isinstance(statement, ast.For):
        _unpack_in_target(statement, counts)
        return _comprehension(statement, before, counts) or statement
    return statement


def _assertion(branch: ast.If) -> ast.stmt | None:
    raised = branch.orelse[0] if len(branch.orelse) == 1 and not branch.body else None
    error = raised.exc if isinstance(raised, ast.Raise) else None
    if not (raised and isinstance(error, ast.Call) and calls(error, "AssertionError")):
        return None
    message = assertion_message(error.args[0])
    return standing_for(ast.Assert(branch.test, message), [raised])


def assertion_message(message: ast.expr) -> ast.expr | None:
    """Without the class name that TorchScript puts before it."""
    if isinstance(message, ast.BinOp) and is_literal(message.left, _ASSERTION):
        return message.right
    if isinstance(message, ast.Constant) and isinstance(message.value, str):
        text = message.value.removeprefix(_ASSERTION)
        return ast.Constant(text) if text else None
    return message


def _choice(branch: ast.If, counts: Counts) -> ast.stmt | None:
    if not notes_of(branch).was_expression or {*map(len, suites(branch))} != {1}:
        return None
    first, second = branch.body[0], branch.orelse[0]
    target = sole_target(first)
    if not (isinstance(first, ast.Assign) and isinstance(second, ast.Assign)):
        return None
    if not target or target != sole_target(second):
        return None
    counts.writes[target] -= 1
    value = _conditional(branch.test, first.value, second.value)
    return standing_for(ast.Assign(first.targets, value), [first, second])


def _conditional(test: ast.expr, then: ast.expr, otherwise: ast.expr) -> ast.expr:
    if is_literal(otherwise, False):
        return test if is_literal(then, True) else ast.BoolOp(ast.And(), [test, then])
    if is_literal(then, True):
        return ast.BoolOp(ast.Or(), [test, otherwise])
    if is_literal(then, False):
        opposite = ast.UnaryOp(ast.Not(), test)
        return _conditional(opposite, otherwise, then)
    return ast.IfExp(test, then, otherwise)


def _unpack_in_target(loop: ast.For, counts: Counts) -> None:
    while loop.body and isinstance(first := loop.body[0], ast.Assign):
        packed = local_of(first.value)
        if not (packed and packed in stores(loop) and counts.reads[packed] == 1):
            return
        if not isinstance(first.targets[0], ast.Tuple):
            return
        loop.target = _replaced_target(loop.target, packed, first.targets[0])
        del loop.body[0]


def unpacks_further(last: ast.stmt, statement: ast.stmt, counts: Counts) -> bool:
    """Make `out, (h, c) = lstm(x)` of `last`, if `statement` is `h, c = state`."""
    if not (isinstance(last, ast.Assign) and isinstance(statement, ast.Assign)):
        return False
    outer, inner, packed = (
        last.targets[0],
        statement.targets[0],
        local_of(statement.value),
    )
    if not (
        packed and type(outer) is type(inner) is ast.Tuple and packed in stores(last)
    ):
        return False
    if (
        counts.reads[packed] > 1
        or counts.writes[packed] > 1
        or notes_of(last).is_parallel
    ):
        return False
    last.targets = [_replaced_target(outer, packed, inner)]
    return True


def _replaced_target(target: ast.expr, old: Local, new: ast.expr) -> ast.expr:
    if isinstance(target, ast.Tuple):
        return ast.Tuple([_replaced_target(item, old, new) for item in target.elts])
    return new if local_of(target) == old else target


def _comprehension(loop: ast.For, before: Body, counts: Counts) -> ast.stmt | None:
    """A loop that only fills a new list or dict."""
    # Paddle makes a loop over a free size static, but never ends such a comprehension.
    if notes_of(loop).is_counted and not notes_of(loop).was_expression:
        return None
    parts = [s for s in loop.body if not isinstance(s, ast.Continue)]
    step = parts[0] if len(parts) == 1 else None
    tests = []
    if isinstance(step, ast.If) and len(step.body) == 1 and not step.orelse:
        parts, tests, step = [step, *step.body], [step.test], step.body[0]
    generator = ast.comprehension(loop.target, loop.iter, tests, 0)
    filled = _filling(step, generator) if step else None
    if not filled:
        return None
    container, value = filled
    if container in locals_in(value) or counts.writes[container] != 1:
        return None
    for position in reversed(range(len(before))):
        earlier = before[position]
        if sole_target(earlier) == container and isinstance(earlier, ast.Assign):
            if ast.unparse(earlier.value) not in ("[]", "{}"):
                return None
            del before[position]
            counts.reads[container] -= 1
            made = ast.Assign(earlier.targets, value)
            return standing_for(made, parts, *stores(loop))
        if any(container in loads(inner) for inner in statements([earlier])):
            return None
    return None


def _filling(
    step: ast.stmt, source: ast.comprehension
) -> tuple[Local, ast.expr] | None:
    if isinstance(step, ast.Expr) and isinstance(call := step.value, ast.Call):
        method = call.func
        if isinstance(method, ast.Attribute) and method.attr == "append":
            container = local_of(method.value)
            if container and container.kind == "list":
                return container, ast.ListComp(call.args[0], [source])
    if isinstance(step, ast.Assign) and isinstance(
        place := step.targets[0], ast.Subscript
    ):
        container = local_of(place.value)
        if container and container.kind == "dict":
            return container, ast.DictComp(place.slice, step.value, [source])
    return None
