"""Find the `if` statements of model.py that set attributes up in a first call.

Such a statement tests only the attributes that it assigns, nothing else assigns them, and
they are read only after it. So a first call differs from later ones in nothing but the
values that it stores.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

_REPORTS = ("warnings.warn", "print")


@dataclass
class Setup:
    node: ast.If
    names: set[str]
    uses: list[ast.Attribute]  # of those attributes, which it accounts for


def setups_in(tree: ast.Module) -> list[Setup]:
    found = []
    for kind in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        own = [each for method in kind.body for each in _in_method(method)]
        counts = Counter(name for each in own for name in each.names)
        found += [each for each in own if all(counts[n] == 1 for n in each.names)]
    known = {id(use) for each in found for use in each.uses}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == "__init__":
            known.update(map(id, _attributes(node)))
    stray = {use.attr for use in _attributes(tree) if id(use) not in known}
    return [each for each in found if not each.names & stray]


def repeat_setups(tree: ast.Module) -> None:
    """Have a graph run them, so that it can check what they store."""
    for each in setups_in(tree):
        call = ast.parse(f"_adapters.sets_up(self, {sorted(each.names)})", mode="eval")
        each.node.test = ast.BoolOp(ast.Or(), [call.body, each.node.test])


def _in_method(method: ast.stmt) -> Iterator[Setup]:
    for parent in ast.walk(method):
        for body in (getattr(parent, part, []) for part in ("body", "orelse")):
            for index, node in enumerate(body) if isinstance(body, list) else ():
                if isinstance(node, ast.If) and not node.orelse:
                    if each := _setup(
                        method, node, body[:index][-1:], body[index + 1 :]
                    ):
                        yield each


def _setup(
    method: ast.stmt, node: ast.If, before: list[ast.stmt], after: list[ast.stmt]
) -> Setup | None:
    """`before` may be `name = self.name`, as scripted code reads an optional one."""
    if not all(map(_only_computes, node.body)):
        return None
    names = {use.attr for use in _attributes(*node.body) if _is_store(use)}
    aliases = {}
    match before, node.body[-1]:
        case [
            [ast.Assign([ast.Name(local)], ast.Attribute(ast.Name("self"), read))],
            ast.Assign([ast.Attribute(ast.Name("self"), stored)], ast.Name(source)),
        ] if (local, read) == (source, stored):
            aliases[local] = read
    tested = _attributes(node.test)
    variables = {name.id for name in _names(node.test)} - {"self", *aliases}
    if not names or variables or {use.attr for use in tested} - names:
        return None
    inner = _names(node)
    bound = {name.id for name in inner if _is_store(name)} - aliases.keys()
    if any(name.id in bound for name in _names(method) if name not in inner):
        return None
    uses = [
        *_attributes(node.test, *before[: len(aliases)]),
        *filter(_is_store, _attributes(*node.body)),
        *(use for use in _attributes(*after) if not _is_store(use)),
    ]
    own = [u for u in uses if u.attr in names and ast.unparse(u.value) == "self"]
    return Setup(node, names, own)


def _only_computes(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return ast.unparse(statement.value.func) in _REPORTS
    nodes = list(ast.walk(statement))
    called = (node.func for node in nodes if isinstance(node, ast.Call))
    return (
        isinstance(statement, ast.Assign)
        and not any(isinstance(n, ast.Subscript) and _is_store(n) for n in nodes)
        and all(name.id != "self" for name in _names(*called))
    )


def _is_store(node: ast.Name | ast.Attribute | ast.Subscript) -> bool:
    return not isinstance(node.ctx, ast.Load)


def _attributes(*trees: ast.AST) -> list[ast.Attribute]:
    return [n for tree in trees for n in ast.walk(tree) if isinstance(n, ast.Attribute)]


def _names(*trees: ast.AST) -> list[ast.Name]:
    return [n for tree in trees for n in ast.walk(tree) if isinstance(n, ast.Name)]
