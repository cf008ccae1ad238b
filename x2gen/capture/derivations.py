"""Which settings a constructor computes each of its numbers from."""

from __future__ import annotations

import ast
import inspect
import math
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

_PLAIN_FUNCTIONS = ("int", "float", "min", "max", "round", "abs")
_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.IfExp, ast.BoolOp, ast.Compare)


def derivations(
    module: Any, holders: Collection[str], settings: Mapping[str, float]
) -> dict[str, list[float]]:
    """For each attribute that follows from literals and settings alone, those settings.

    `holders` are the names that a configuration may have.
    """
    found: dict[str, list[float]] = {}

    def leaves(node: ast.expr) -> Iterator[float]:
        """Raises LookupError for anything else, such as an argument."""
        parts: list[Any] = []
        match node:
            case ast.Constant():
                pass
            case ast.Attribute(ast.Name("self"), name):
                yield from found[name]
            case ast.Attribute(holder, name) if _name(holder) in holders:
                yield settings[name]
            case ast.Call(
                ast.Name("getattr"), [holder, ast.Constant(str(name)), other]
            ):
                if _name(holder) not in holders:
                    raise LookupError
                yield from [settings[name]] if name in settings else leaves(other)
            case ast.Call(ast.Attribute(ast.Name("math")), parts, []):
                pass
            case ast.Call(ast.Name(name), parts, []) if name in _PLAIN_FUNCTIONS:
                pass
            case _ if isinstance(node, _SYNTAX):
                parts = [
                    n for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr)
                ]
            case _:
                raise LookupError
        for part in parts:
            yield from leaves(part)

    numbers = {k: v for k, v in vars(module).items() if type(v) in (int, float)}
    for name, given in sole_assignments(type(module)).items() if numbers else ():
        if name in numbers:
            with suppress(LookupError):
                sources = list(leaves(given))
                # A parent may have set it again, or passed another configuration.
                if _evaluated(given, numbers, holders, settings) == numbers[name]:
                    found[name] = sources
    return found


def _name(node: ast.expr) -> str:
    """Of `config` and of `self.config`."""
    is_own = isinstance(node, ast.Attribute) and _name(node.value) == "self"
    return node.attr if is_own else getattr(node, "id", "")  # type: ignore[attr-defined]


def _evaluated(
    node: ast.expr,
    numbers: dict[str, float],
    holders: Collection[str],
    settings: Mapping[str, float],
) -> object:
    """It holds nothing but arithmetic on numbers, and has run once already."""
    configuration = SimpleNamespace(**settings)
    named = dict.fromkeys(holders, configuration)
    scope = named | {"self": SimpleNamespace(**numbers | named), "math": math}
    with suppress(ArithmeticError, AttributeError, TypeError, ValueError):
        return eval(compile(ast.Expression(node), "<constructor>", "eval"), scope)
    return None


@lru_cache(16)
def _constructors(text: str) -> dict[str, ast.FunctionDef]:
    """By the name of each class in a file. A decorator may hide the function itself."""
    return {
        kind.name: method
        for kind in ast.parse(text).body
        if isinstance(kind, ast.ClassDef)
        for method in kind.body
        if isinstance(method, ast.FunctionDef) and method.name == "__init__"
    }


def sole_assignments(kind: type) -> dict[str, ast.expr]:
    """What the constructor gives, outside any branch, to each attribute that it sets once."""
    kind = next(base for base in kind.__mro__ if "__init__" in vars(base))
    try:
        text = inspect.getsource(sys.modules[kind.__module__])
        tree = _constructors(text)[kind.__qualname__]
    except (OSError, LookupError, TypeError, SyntaxError):
        return {}
    stores = Counter(
        (_name(node.value), node.attr)
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    )
    found = {}
    for line in tree.body:
        match line:
            case ast.Assign([ast.Attribute(ast.Name("self"), name)], value):
                if stores["self", name] == 1:
                    found[name] = value
    return found
