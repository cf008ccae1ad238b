"""How a layer is written in Python, with a slot for each thing that may vary."""

from __future__ import annotations

import ast
import enum
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from x2gen.ir.sizes import Resizable

_Node = TypeVar("_Node", bound=ast.AST)


class Effect(enum.IntEnum):
    """Two statements may swap while their effects add up to less than 4."""

    PURE = 0
    READS = 1
    STATEFUL = 2
    WRITES = 3

    def conflicts(self, other: Effect) -> bool:
        return self + other >= 4


class Slot(ast.expr):
    """Holds a literal, a `Value`, the `Member` for a literal that instances differ in,
    or what gets a global name: a `Function`, a `Type`, a `Layer` left to the user."""

    def __init__(self, content: Any) -> None:
        self.content = content


class Code:
    """Statements; or for a branch, a loop or a block, the expressions that it reads."""

    def __init__(self, trees: Iterable[ast.AST] = (), effect: Effect = Effect.PURE):
        self.effect = effect
        self.slots: list[Slot] = []
        self.trees = [self._with_slots(tree, None) for tree in trees]

    def _with_slots(self, node: Any, parent: ast.AST | None) -> Any:
        is_literal = type(node) is ast.Constant and type(parent) is not ast.JoinedStr
        # A list anywhere else could be written, so each call needs a new one.
        is_list = type(node) is ast.List and type(parent) in (ast.Call, ast.keyword)
        if type(node) is Slot:
            self.slots.append(node)
        elif is_literal and node.value not in (None, ...):
            self.slots.append(Slot(node.value))
        elif is_list and all(map(_is_fixed, node.elts)):
            self.slots.append(Slot([item.value for item in node.elts]))
        else:
            return map_children(node, lambda child: self._with_slots(child, node))
        return self.slots[-1]

    def filled(self, spell: Callable[[Any], ast.expr]) -> list[Any]:
        def fill(node: Any) -> Any:
            return (
                spell(node.content) if type(node) is Slot else map_children(node, fill)
            )

        return [fill(tree) for tree in self.trees]


def _is_fixed(item: ast.expr) -> bool:
    return type(item) is ast.Constant and type(item.value) is not Resizable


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


UNSPELLED = Code()
