"""The last touches to statements whose variables have their names."""

from __future__ import annotations

import ast
from itertools import groupby
from typing import Any

from x2gen.emitters.expression import code, ops
from x2gen.source.expressions import tidied
from x2gen.source.idioms import negated
from x2gen.source.trees import (
    Body,
    is_literal,
    leaves,
    local_of,
    notes_of,
    same_tree,
    suites,
    transform,
    walk,
)

_STORE = ops.store(None, None).node.func  # type: ignore[attr-defined]
_ROOM = 77  # for the two sides of an assignment in a method


def polish(body: Body) -> Body:
    body = _suite([transform(statement, tidied) for statement in body])
    last = body[-1] if body else None
    returns = [node for node in walk(*body) if isinstance(node, ast.Return)]
    if all(is_literal(node.value, None) for node in returns):
        for node in returns:
            node.value = None
        if isinstance(last, ast.Return):
            body.pop()
    return body


def _suite(body: Body, ends_loop: bool = False) -> Body:
    done: Body = []
    body = [part for s in _joined_copies(body) for part in _without_idle_copies(s)]
    if ends_loop and body and isinstance(body[-1], ast.Continue):
        body.pop()
    for statement in body:
        is_loop = isinstance(statement, ast.For | ast.While)
        is_last = ends_loop and statement is body[-1] and isinstance(statement, ast.If)
        for suite in suites(statement):
            suite[:] = _suite(list(map(_bound_again, suite)), is_loop or is_last)
        if isinstance(statement, ast.If):
            done += _branch(statement)
        elif isinstance(statement, ast.While):
            done.append(_while(statement))
        elif isinstance(statement, ast.Assign):
            done.append(_optional_step(statement) or _augmented(statement))
        else:
            done.append(statement)
    return _returned_choice(_unpacked_sizes(done))


def _bound_again(statement: ast.stmt) -> ast.stmt:
    """`x = ops.store(x, y)`: only a name that is assigned leaves a graph's branch."""
    call = statement.value if type(statement) is ast.Expr else None
    if isinstance(call, ast.Call) and same_tree(call.func, _STORE):
        if name := local_of(call.args[0]):
            return ast.Assign([ast.Name(name)], call)
    return statement


def _joined_copies(body: Body) -> Body:
    """`t = a + b`, then `a, b = b, t`: nothing runs between, so `t` is not needed."""
    done: Body = []
    for statement in body:
        last = done[-1] if done else None
        if notes_of(statement).is_parallel and isinstance(last, ast.Assign):
            values = statement.value.elts  # type: ignore[attr-defined]
            for index, value in enumerate(values):
                name = local_of(value)
                if name and name.is_single and same_tree(value, last.targets[0]):
                    values[index] = last.value
                    done.pop()
                    break
        done.append(statement)
    return done


def _without_idle_copies(statement: ast.stmt) -> Body:
    if not isinstance(statement, ast.Assign):
        return [statement]
    pairs = [(statement.targets[0], statement.value)]
    if notes_of(statement).is_parallel:
        pairs = list(zip(pairs[0][0].elts, pairs[0][1].elts))  # type: ignore[attr-defined]
    pairs = [(t, v) for t, v in pairs if not _is_idle(t, v, len(pairs) > 1)]
    if any(
        _is_read(t, [v for _, v in pairs[i + 1 :]]) for i, (t, _) in enumerate(pairs)
    ):
        targets, values = zip(*pairs)
        return [ast.Assign([ast.Tuple(list(targets))], ast.Tuple(list(values)))]
    return [ast.Assign([target], value) for target, value in pairs]


def _is_read(target: ast.expr, values: list[ast.expr]) -> bool:
    names = (node.id for node in walk(*values) if isinstance(node, ast.Name))
    return getattr(target, "id", "") in names


def _is_idle(target: ast.expr, value: ast.expr, is_copy: bool) -> bool:
    if not isinstance(target, ast.Name):
        return False
    is_unused = is_copy and target.id == "_" and not isinstance(value, ast.Call)
    return target.id == getattr(value, "id", None) or is_unused


def _branch(branch: ast.If) -> Body:
    if not branch.body and branch.orelse:
        branch.test, branch.body, branch.orelse = (
            negated(branch.test),
            branch.orelse,
            [],
        )
    inner = branch.body[0] if len(branch.body) == 1 and not branch.orelse else None
    if isinstance(inner, ast.If) and not inner.orelse:
        both = ast.BoolOp(ast.And(), [branch.test, inner.test])
        branch.test, branch.body = tidied(both), inner.body
    other = branch.orelse[0] if len(branch.orelse) == 1 else None
    if isinstance(other, ast.If) and _same_suite(branch.body, other.body):
        branch.test = tidied(ast.BoolOp(ast.Or(), [branch.test, other.test]))
        branch.orelse = other.orelse
    if leaves(branch.body):
        rest, branch.orelse = branch.orelse, []
        return [branch, *rest]
    return [branch]


def _same_suite(a: Body, b: Body) -> bool:
    return len(a) == len(b) and all(map(same_tree, a, b))


def _while(loop: ast.While) -> ast.stmt:
    first = loop.body[0] if loop.body and is_literal(loop.test, True) else None
    if isinstance(first, ast.If) and notes_of(first).is_while_test:
        if not first.orelse and isinstance(first.body[0], ast.Break):
            loop.test, loop.body = negated(first.test), loop.body[1:]
    return loop


def _augmented(statement: ast.Assign) -> ast.stmt:
    """Only numbers: on a list, `+=` would write in place."""
    target, value = statement.targets[0], statement.value
    if (name := local_of(target)) and name.kind in ("int", "float"):
        if isinstance(value, ast.BinOp) and same_tree(value.left, target):
            return ast.AugAssign(ast.Name(name), value.op, value.right)
    if isinstance(target, ast.Attribute) and isinstance(value, ast.BinOp):
        is_count = type(getattr(value.right, "value", None)) is int
        if is_count and isinstance(value.op, ast.Add | ast.Sub):
            if same_tree(value.left, target):
                return ast.AugAssign(target, value.op, value.right)
    return statement


def _optional_step(statement: ast.Assign) -> ast.stmt | None:
    """`x = x if self.norm is None else self.norm(x)`, where that is too long."""
    target, choice = statement.targets[0], statement.value
    if (
        type(choice) is ast.IfExp
        and sum(len(ast.unparse(x)) for x in (target, choice)) > _ROOM
    ):
        if same_tree(choice.orelse, target):
            return ast.If(choice.test, [ast.Assign([target], choice.body)], [])
        if same_tree(choice.body, target):
            step = ast.Assign([target], choice.orelse)
            return ast.If(negated(choice.test), [step], [])
    return None


def _size_read(statement: ast.stmt) -> tuple[str, int] | None:
    """The tensor and the axis in `n = x.shape[0]`."""
    match statement:
        case ast.Assign(
            targets=[ast.Name()],
            value=ast.Subscript(
                value=ast.Attribute(value=ast.Name(id=tensor), attr="shape"),
                slice=ast.Constant(value=int(axis)),
            ),
        ):
            return tensor, axis
    return None


def _unpacked_sizes(body: Body) -> Body:
    """Tracing reads `n, c = x.shape[:2]` one size at a time."""

    def run_of(item: tuple[int, ast.stmt]) -> object:
        read = _size_read(item[1])
        return (read[0], read[1] - item[0]) if read else item[0]

    done: Body = []
    for _, group in groupby(enumerate(body), run_of):
        run: list[Any] = [statement for _, statement in group]
        if len(run) > 1 and (read := _size_read(run[0])):
            axes = code(slice(read[1] or None, read[1] + len(run))).node
            targets = ast.Tuple([statement.targets[0] for statement in run])
            run = [ast.Assign([targets], ast.Subscript(run[0].value.value, axes))]
        done += run
    return done


def _returned_choice(body: Body) -> Body:
    """`if c: return True`, then `return False`."""
    if len(body) < 2 or not isinstance(branch := body[-2], ast.If) or branch.orelse:
        return body
    results = [
        getattr(s, "value", None)
        for s in (*branch.body, body[-1])
        if type(s) is ast.Return
    ]
    if len(branch.body) != 1 or len(results) != 2:
        return body
    if is_literal(results[0], True) and is_literal(results[1], False):
        return [*body[:-2], ast.Return(ast.Call(ast.Name("bool"), [branch.test], []))]
    if is_literal(results[0], False) and is_literal(results[1], True):
        opposite = ast.Call(ast.Name("bool"), [negated(branch.test)], [])
        return [*body[:-2], ast.Return(opposite)]
    return body
