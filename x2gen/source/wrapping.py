"""Take a statement apart that its names have made too long for a line.

Black would break it inside its last call, as in `x.astype(` and then `"float32"`.
"""

from __future__ import annotations

import ast
import copy

from x2gen.source.trees import Body, Local, local_of, suites, walk


def unwrapped(body: Body, room: int) -> Body:
    done: Body = []
    for statement in body:
        for suite in suites(statement):
            suite[:] = unwrapped(suite, room - 4)
        done += _in_two(statement, room) or [statement]
    return done


def _in_two(statement: ast.stmt, room: int) -> Body:
    """`y = a(x).b()` becomes `y = a(x)` and `y = y.b()`, if each fits."""
    if type(statement) is ast.Return:
        name = Local("out")
    elif type(statement) is ast.Assign and (target := local_of(statement.targets[0])):
        name = target
    else:
        return []
    parts = _parted(statement.value, ast.Name(name))
    is_tensor = type(statement) is ast.Return or name.kind == "tensor"
    if not (parts and is_tensor) or _length(name, statement) <= room:
        return []
    first, second = ast.Assign([ast.Name(name)], parts[0]), copy.copy(statement)
    second.value = parts[1]
    if [getattr(node, "id", "") for node in walk(parts[1])].count(name) > 1:
        return []
    fits = max(_length(name, first), _length(name, second)) <= room
    return [first, second] if fits else []


def _parted(value: ast.expr | None, name: ast.Name) -> tuple[ast.expr, ast.expr] | None:
    """What is computed first, and the rest with `name` in its place."""
    match value:
        case ast.BinOp(left, op, right) if _is_step(left):
            return left, ast.BinOp(name, op, right)
        case ast.Call(ast.Attribute(first, method), args, keywords) if _is_step(first):
            return first, ast.Call(ast.Attribute(name, method), args, keywords)
    return None


def _is_step(node: ast.expr) -> bool:
    is_call = type(node) is ast.Call and type(node.func) is not ast.Name
    return is_call or type(node) is ast.BinOp


def _length(name: str, statement: ast.Assign | ast.Return) -> int:
    lead = "return " if type(statement) is ast.Return else f"{name} = "
    return len(lead) + len(ast.unparse(statement.value))  # type: ignore[arg-type]
