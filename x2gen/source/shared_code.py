"""Write one class's methods for a whole group: what differs is read from attributes."""

from __future__ import annotations

import ast
from typing import Any

from x2gen.emitters.expression import Expr, choose, is_none
from x2gen.source.lowering import Draft
from x2gen.source.members import Members
from x2gen.source.sharing import Group, applied_child, hole_value
from x2gen.source.trees import (
    Body,
    children,
    effect_of,
    map_children,
    mark,
    statements,
    transform,
)

_OPERAND_ROLES = {
    ast.Mult: "scale",
    ast.Div: "divisor",
    ast.Add: "offset",
    ast.Pow: "power",
}
_ARGUMENT_ROLES = {
    "reshape": "size",
    "transpose": "axes",
    "pad": "padding",
    "split": "sections",
}


def varying_constants(group: Group) -> dict[int, str]:
    """The holes that differ between instances, each with a name for its role."""
    columns = zip(*(instance.holes for instance in group.instances))
    varying = {i for i, column in enumerate(columns) if len({*map(repr, column)}) > 1}
    roles: list[str] = []

    def visit(node: ast.AST, parent: ast.AST, role: str) -> None:
        if any(True for _ in hole_value(node, parent)):
            roles.append(role)
            return
        for child in _ordered_children(node):
            visit(child, node, _role(node, role))

    for draft in group.first.drafts if varying else ():
        for statement in draft.body:
            visit(statement, statement, "constant")
    return {index: roles[index] for index in sorted(varying)}


def _ordered_children(node: ast.AST) -> list[ast.AST]:
    values = (getattr(node, name, None) for name in node._fields)
    items = (
        item for value in values for item in (value if type(value) is list else [value])
    )
    return [item for item in items if isinstance(item, ast.AST)]


def _role(node: ast.AST, outer: str) -> str:
    if isinstance(node, ast.keyword):
        return node.arg or outer
    if isinstance(node, ast.BinOp):
        return _OPERAND_ROLES.get(type(node.op), "size")
    if isinstance(node, ast.Call):
        called = getattr(node.func, "attr", "") or getattr(node.func, "id", "")
        return _ARGUMENT_ROLES.get(called, f"{called}_arg" if called else outer)
    return "index" if isinstance(node, ast.Subscript) else outer


def shared_drafts(
    group: Group, attributes: dict[int, Expr], members: Members
) -> list[Draft]:
    """The code of the class: holes filled by attributes, missing children skipped."""
    first = group.first
    if len(group.instances) == 1:
        return first.drafts
    names = members.names(first.module)
    optional = {
        names[child]
        for instance in group.instances
        for child in first.module.children.keys() - instance.module.children.keys()
        if child in names
    }
    _take_strongest_effects(group)
    numbers = iter(range(len(first.holes)))

    def visit(node: Any, parent: ast.AST) -> Any:
        if any(True for _ in hole_value(node, parent)):
            index = next(numbers)
            return attributes[index].node if index in attributes else node
        copies = {id(child): [] for child in children(node)}  # type: ignore[var-annotated]
        for child in _ordered_children(node):
            copies[id(child)].append(visit(child, node))
        return map_children(node, lambda child: copies[id(child)].pop(0))

    return [
        Draft(d.function, d.params, _guarded([visit(s, s) for s in d.body], optional))
        for d in first.drafts
    ]


def _take_strongest_effects(group: Group) -> None:
    """A child may be harmless in one instance and write in another."""
    strongest = map(max, zip(*(instance.effects for instance in group.instances)))
    applied: dict[str, Any] = {}
    for instance in group.instances:
        for statement in statements([s for d in instance.drafts for s in d.body]):
            if call := applied_child(statement):
                applied[call[0]] = max(effect_of(statement), applied.get(call[0], 0))
    for statement in statements([s for d in group.first.drafts for s in d.body]):
        call = applied_child(statement)
        mark(statement, effect=applied[call[0]] if call else next(strongest))


def _guarded(body: Body, optional: set[str]) -> Body:
    def guard(node: Any) -> Any:
        applied = applied_child(node) if isinstance(node, ast.stmt) else None
        if applied and applied[0] in optional:
            node.value = choose(
                is_none(Expr(node.value.func)), applied[1], node.value
            ).node
        return node

    return [transform(statement, guard) for statement in body] if optional else body
