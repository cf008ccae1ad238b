"""Python syntax trees whose local variables have no names yet."""

from __future__ import annotations

import ast
import enum
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

Body = list[ast.stmt]
_Node = TypeVar("_Node", bound=ast.AST)


class Local(str):
    """The identifier of a variable, with what is known for naming it."""

    hint = ""  # its name in the source
    role = ""  # a name for what it holds, if the source gave none
    kind = "any"  # the kind of its IR type


class Effect(enum.IntEnum):
    """Two statements may swap while their effects add up to less than 4."""

    PURE = 0
    READS = 1
    STATEFUL = 2
    WRITES = 3

    def conflicts(self, other: Effect) -> bool:
        return self + other >= 4


def mark(node: _Node, **marks: Any) -> _Node:
    """Note something on a node. Copies keep it, and printing ignores it."""
    vars(node).update(marks)
    return node


def marked(node: ast.AST, name: str) -> Any:
    return vars(node).get(name)


def effect_of(statement: ast.stmt) -> Effect:
    return marked(statement, "effect") or Effect.PURE


def local_of(node: ast.AST | None) -> Local | None:
    return node.id if type(node) is ast.Name and type(node.id) is Local else None


def children(node: ast.AST) -> list[ast.AST]:
    found: list[ast.AST] = []
    for value in vars(node).values():
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST):
            found.append(value)
    return found


def walk(*roots: ast.AST) -> list[ast.AST]:
    found = list(roots)
    for node in found:
        found += children(node)
    return found


def locals_in(*roots: ast.AST) -> list[Local]:
    names = (node.id for node in walk(*roots) if type(node) is ast.Name)
    return [name for name in names if type(name) is Local]


def map_children(node: _Node, change: Callable[[Any], Any]) -> _Node:
    """A copy of `node` with `change` applied to each child."""
    copy = type(node).__new__(type(node))
    fields = vars(copy)
    for name, value in vars(node).items():
        if type(value) is list:
            value = [change(v) if isinstance(v, ast.AST) else v for v in value]
        elif isinstance(value, ast.AST):
            value = change(value)
        fields[name] = value
    return copy


def transform(node: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of the tree with `change` applied to each node, leaves first."""

    def visit(inner: Any) -> Any:
        return change(map_children(inner, visit))

    return visit(node)


def replace_locals(node: _Node, values: dict[Local, ast.expr]) -> _Node:
    def visit(inner: Any) -> Any:
        if type(inner) is ast.Name:
            return values.get(inner.id, inner)  # type: ignore[call-overload]
        return map_children(inner, visit)

    return visit(node)


def suites(statement: ast.stmt) -> list[Body]:
    if isinstance(statement, ast.If):
        return [statement.body, statement.orelse]
    if isinstance(statement, ast.For | ast.While | ast.With):
        return [statement.body]
    return []


def statements(body: Body) -> Iterator[ast.stmt]:
    """Every statement in source order, nested ones too."""
    for statement in body:
        yield statement
        for suite in suites(statement):
            yield from statements(suite)


def _targets(statement: ast.stmt) -> list[ast.expr]:
    if isinstance(statement, ast.Assign):
        pending = list(statement.targets)
    elif isinstance(statement, ast.For):
        pending = [statement.target]
    elif isinstance(statement, ast.With):
        pending = [item.optional_vars for item in statement.items if item.optional_vars]
    else:
        return []
    for target in pending:
        pending += target.elts if isinstance(target, ast.Tuple) else []
    return [target for target in pending if not isinstance(target, ast.Tuple)]


def stores(statement: ast.stmt) -> list[Local]:
    """The variables that the statement itself binds."""
    return [name for target in _targets(statement) if (name := local_of(target))]


def evaluated(statement: ast.stmt) -> list[ast.expr]:
    """The expressions that the statement itself evaluates, in order."""
    if isinstance(statement, ast.Assign):
        places = [t for t in _targets(statement) if not isinstance(t, ast.Name)]
        return [statement.value, *places]
    if isinstance(statement, ast.For):
        return [statement.iter]
    if isinstance(statement, ast.With):
        return [item.context_expr for item in statement.items]
    return [child for child in children(statement) if isinstance(child, ast.expr)]


def loads(statement: ast.stmt) -> list[Local]:
    """The variables that the statement itself reads, once for each read."""
    found = locals_in(*evaluated(statement))
    bound = marked(statement, "binds")  # by its comprehensions
    return [name for name in found if name not in bound] if bound else found


def sole_target(statement: ast.stmt) -> Local | None:
    return local_of(statement.targets[0]) if type(statement) is ast.Assign else None


def leaves(body: Body) -> bool:
    """Whether control never reaches the end of the suite."""
    last = body[-1] if body else None
    if isinstance(last, ast.If):
        return leaves(last.body) and leaves(last.orelse)
    return isinstance(last, ast.Return | ast.Raise | ast.Break | ast.Continue)


def calls(node: ast.AST | None, function: str) -> bool:
    callee = node.func if type(node) is ast.Call else None
    return type(callee) is ast.Name and callee.id == function


def is_literal(node: ast.AST | None, value: Any) -> bool:
    return type(node) is ast.Constant and repr(node.value) == repr(value)


def same_tree(a: ast.AST, b: ast.AST) -> bool:
    return ast.dump(a) == ast.dump(b)
