"""Print an expression, where `ast.unparse` alone would be wrong or clumsy."""

from __future__ import annotations

import ast
import math
from typing import Any

from x2gen.source.trees import (
    transform,
)

_NAMED = {math.inf: "inf", math.pi: "pi"}


def expression_text(tree: ast.expr) -> str:
    return ast.unparse(transform(tree, _printed))


def _printed(node: Any) -> Any:
    """`ast.unparse` brackets a lone generator, and a `not` after `and` or `or`."""
    if type(node) is ast.Call and [*map(type, node.args)] == [ast.GeneratorExp]:
        node.args = [ast.Name(ast.unparse(node.args[0])[1:-1])]
    elif type(node) is ast.BoolOp:
        node.values = [
            ast.Name(ast.unparse(v)) if type(v) in (ast.UnaryOp, ast.Compare) else v
            for v in node.values
        ]
    return spelled_number(node)


def spelled_number(node: Any) -> Any:
    """`ast.unparse` prints `(-2) ** x` without its brackets, and infinity as 1e309."""
    value = node.value if type(node) is ast.Constant else None
    if type(value) is complex:
        parts = [
            spelled_number(ast.Constant(part)) for part in (value.real, value.imag)
        ]
        # A static graph drops the second argument of `complex`; a sum loses -0.0.
        if 0 < abs(value.imag) < float("inf") and repr(value.real) != "-0.0":
            sign = ast.Add() if value.imag > 0 else ast.Sub()
            return ast.BinOp(parts[0], sign, ast.Constant(abs(value.imag) * 1j))
        return ast.Call(ast.Name("complex"), parts, [])
    if not (type(value) is int or type(value) is float):
        return node
    if value != value:
        return ast.Attribute(ast.Name("math"), "nan")
    size: ast.expr = ast.Constant(abs(value))
    if abs(value) in _NAMED:
        size = ast.Attribute(ast.Name("math"), _NAMED[abs(value)])
    is_negative = value < 0 or (value == 0 and math.copysign(1, value) < 0)
    return ast.UnaryOp(ast.USub(), size) if is_negative else size
