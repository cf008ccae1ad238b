"""Lay the code of several layers over each other, where only its operands differ."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from x2gen.emitters.registry import current
from x2gen.ir.code import Slot, map_children
from x2gen.ir.graph import Block, Const, Function, Layer, Value
from x2gen.ir.types import Type
from x2gen.ir.windows import compact, spread
from x2gen.optimizer.structure.setting_names import named_arguments

Part = Layer | Block
Filler = Callable[[list[Any]], ast.expr]  # one operand for those that each part has
_GLOBAL = Function | Type | Layer


class Unlike(Exception):
    """They cannot be written as one."""


def outline(tree: Any) -> Hashable:
    """Equal for trees that may fit: it lacks operands, and keywords that hold one."""
    if isinstance(tree, list):
        kept = (t for t in tree if not _is_operand(getattr(t, "arg", 0) and t.value))
        return tuple(map(outline, kept))
    if _is_operand(tree):
        return isinstance(tree, Slot) and not isinstance(tree.content, Value)
    if isinstance(tree, Slot):
        content = tree.content
        return str(content.schema) if isinstance(content, Layer) else content
    if isinstance(tree, ast.List) and (count := _variables(tree)):
        return ast.List, outline(tree.elts[:count])
    if isinstance(tree, ast.AST):
        return type(tree), *(outline(getattr(tree, f, None)) for f in tree._fields)
    return repr(tree)


def overlay(parts: Sequence[Part], fill: Filler) -> list[Any]:
    """The trees of their code, whose outlines are equal."""

    def visit(nodes: Sequence[Any]) -> Any:
        first = nodes[0]
        if _is_operand(first):
            return fill([getattr(node, "content", None) for node in nodes])
        if isinstance(first, Slot):
            return Slot(first.content)
        if isinstance(first, ast.Call):
            args = [visit(column) for column in zip(*(node.args for node in nodes))]
            keywords = [ast.keyword(k, visit(c)) for k, c in _keywords(nodes, parts)]
            return ast.Call(visit([node.func for node in nodes]), args, keywords)
        if isinstance(first, ast.List) and len({len(node.elts) for node in nodes}) > 1:
            count = _variables(first)
            head = map(visit, zip(*(node.elts[:count] for node in nodes)))
            rests = [[slot.content for slot in node.elts[count:]] for node in nodes]
            return ast.List([*head, ast.Starred(fill(rests))])
        columns = zip(*map(_children, nodes))
        return map_children(first, lambda _: visit(next(columns)))

    return [visit(column) for column in zip(*(part.code.trees for part in parts))]


def _variables(items: ast.List) -> int:
    """How many come before its last plain numbers, as in `[batch, 1, 1]`; 0 if none do."""
    count = len(items.elts)
    while count and type(getattr(items.elts[count - 1], "content", None)) is int:
        count -= 1
    return count if count < len(items.elts) else 0


def _children(node: ast.AST) -> list[ast.AST]:
    found: list[ast.AST] = []
    map_children(node, found.append)
    return found


def _is_operand(node: Any) -> bool:
    if isinstance(node, Slot):
        return not isinstance(node.content, _GLOBAL)
    return isinstance(node, ast.Constant) and node.value is None


def _keywords(
    calls: Sequence[ast.Call], parts: Sequence[Part]
) -> list[tuple[Any, list[Any]]]:
    given = [{keyword.arg: keyword.value for keyword in c.keywords} for c in calls]
    found = []
    for name in dict.fromkeys(
        key for own in sorted(given, key=len)[::-1] for key in own
    ):
        column: list[Any] = [own.get(name) for own in given]
        if None in column:
            column = _with_omitted(calls[0].func, name or "", column, parts)
        found.append((name, column))
    return found


def _with_omitted(
    callee: ast.expr, name: str, column: list[Any], parts: Sequence[Part]
) -> list[Slot]:
    """A keyword that hands on the operator's own argument can hand on its default."""
    slots = []
    for node, part in zip(column, parts):
        argument = named_arguments(part).get(name) if isinstance(part, Layer) else None
        given = getattr(node, "content", None)
        if isinstance(argument, Const):
            value = argument.value
            short = (
                compact(spread(value, 1)) if type(value) is list and value else value
            )
            if node is None and value is None:
                fits = isinstance(callee, Slot) or _takes_none(callee, name)
            elif node is None:
                fits, given = isinstance(short, int | float | str), short
                given = value if isinstance(callee, Slot) else given
            else:
                fits = _is_operand(node) and given in (value, short)
        else:
            fits = argument is not None and isinstance(given, Value)
        if not fits:
            raise Unlike
        slots.append(Slot(given))
    return slots


def _takes_none(callee: ast.expr, name: str) -> bool:
    """Whether it is a helper with that default."""
    match callee:
        case ast.Attribute(ast.Name("ops"), called) if called in current().helpers:
            tree = current().helpers[called].tree
            if isinstance(tree, ast.FunctionDef):
                pairs = zip(reversed(tree.args.args), reversed(tree.args.defaults))
                return any(arg.arg == name and _is_operand(d) for arg, d in pairs)
    return False
