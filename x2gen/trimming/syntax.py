"""What the text of a function says, whatever it is called with."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

_MUTATORS = set("""
    append clear extend insert pop popitem remove reverse setdefault sort update
    """.split())
_NOT_FOLLOWED = (
    *(ast.Try, ast.Match, ast.Delete, ast.Global, ast.Nonlocal, ast.NamedExpr),
    *(ast.Yield, ast.YieldFrom, ast.Import, ast.ImportFrom, ast.ClassDef),
)


@lru_cache(2**14)
def nodes_in(tree: ast.AST) -> tuple[ast.AST, ...]:
    """As `ast.walk`. A pruned tree shares most of its statements with the original."""
    found = [tree]
    for node in (pending := list(ast.iter_child_nodes(tree))):
        if isinstance(node, ast.stmt):
            found += nodes_in(node)
        elif not isinstance(node, ast.expr_context):
            found.append(node)
            pending += ast.iter_child_nodes(node)
    return tuple(found)


def parameters(formals: ast.arguments) -> list[tuple[ast.arg, ast.expr | None]]:
    """Each that has a name of its own, with its default."""
    places = [*formals.posonlyargs, *formals.args]
    defaults = [*[None] * (len(places) - len(formals.defaults)), *formals.defaults]
    return [*zip(places, defaults), *zip(formals.kwonlyargs, formals.kw_defaults)]


@cache
def is_followed(function: ast.AST) -> bool:
    """Whether it keeps to the part of Python that `running` knows."""
    for node in nodes_in(function):
        is_loop = isinstance(node, ast.For | ast.While)
        if isinstance(node, _NOT_FOLLOWED) or (is_loop and node.orelse):  # type: ignore[attr-defined]
            return False
        if getattr(node, "decorator_list", None) or getattr(
            node, "optional_vars", None
        ):
            return False
    return True


@cache
def own_names(function: ast.AST) -> frozenset[str]:
    """Its local variables."""
    found, pending = set(), list(ast.iter_child_nodes(function))
    for node in pending:
        if isinstance(node, ast.FunctionDef):
            found.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found.add(node.id)
        elif not isinstance(node, ast.Lambda | ast.comprehension):
            pending += ast.iter_child_nodes(node)
    return frozenset(found)


def changed_by(node: Any) -> ast.expr | None:
    """What the node changes in place."""
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        return node.value
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        is_change = node.func.attr in _MUTATORS or node.func.attr.endswith("_")
        return node.func.value if is_change else None
    return node.target if isinstance(node, ast.AugAssign) else None


@cache
def changed_in_place(function: ast.AST) -> frozenset[str]:
    found = set()
    for node in filter(None, map(changed_by, nodes_in(function))):
        while isinstance(node, ast.Subscript):
            node = node.value
        found.add(getattr(node, "id", ""))
    return frozenset(found)


def counted(body: Iterable[ast.AST]) -> tuple[Counter[str], Counter[str]]:
    """How often each name is read, and how often it is bound."""
    reads, binds = Counter[str](), Counter[str]()
    for node in (node for part in body for node in nodes_in(part)):
        if type(node) is ast.Name:
            (binds if isinstance(node.ctx, ast.Store) else reads)[node.id] += 1
        elif type(node) is ast.arg:
            binds[node.arg] += 1
        elif type(node) is ast.FunctionDef:
            binds[node.name] += 1
        elif type(node) is ast.AugAssign:
            reads[getattr(node.target, "id", "")] += 1
    return reads, binds
