"""Python syntax trees whose local variables have no names yet."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from x2gen.ir.code import Effect, map_children
from x2gen.ir.graph import Value
from x2gen.ir.source import Inlined

Body = list[ast.stmt]
_LEAVES = {ast.Name, ast.Constant}
_Node = TypeVar("_Node", bound=ast.AST)


class Local(str):
    """The identifier of a variable, with what is known for naming it."""

    hint = ""  # its name in the source
    role = ""  # a name for what it holds, if the source gave none
    value: Value | None = None  # that it stands for
    kind = "any"  # the kind of its IR type
    is_single = False  # once named: it is set once and read once


@dataclass(frozen=True)
class Notes:
    """What a statement's syntax does not show. Copies of the statement keep it."""

    effect: Effect = Effect.PURE
    binds: frozenset[Local] = frozenset()  # the variables of its comprehensions
    is_parallel: bool = False  # it assigns a tuple of copies, all at once
    was_expression: bool = False  # the source had a conditional or a comprehension
    is_while_test: bool = False
    is_counted: bool = False  # a loop over a range
    functions: tuple[Inlined, ...] = ()  # that it ran in, where they left no call


_NO_NOTES = Notes()


def noted(statement: _Node, notes: Notes) -> _Node:
    vars(statement)["notes"] = notes
    return statement


def notes_of(statement: ast.stmt) -> Notes:
    return vars(statement).get("notes", _NO_NOTES)


def effect_of(statement: ast.stmt) -> Effect:
    return notes_of(statement).effect


def standing_for(made: ast.stmt, parts: Body, *bound: Local) -> ast.stmt:
    """`made` does the work of `parts`, and binds `bound` in a comprehension too."""
    effect = max(map(effect_of, parts))
    binds = frozenset(bound).union(*(notes_of(part).binds for part in parts))
    return noted(made, replace(notes_of(made), effect=effect, binds=binds))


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
        if type(node) not in _LEAVES:
            found += children(node)
    return found


def locals_in(*roots: ast.AST) -> list[Local]:
    names = (node.id for node in walk(*roots) if type(node) is ast.Name)
    return [name for name in names if type(name) is Local]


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
    bound = notes_of(statement).binds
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
