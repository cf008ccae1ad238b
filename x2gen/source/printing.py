"""Print an expression, where `ast.unparse` alone would be wrong or clumsy."""

from __future__ import annotations

import ast
import math
from fractions import Fraction
from typing import Any

from x2gen.emitters.expression import code, name
from x2gen.source.trees import transform

_NAMED = {math.inf: "inf", math.pi: "pi"}
_LARGEST_DENOMINATOR = 255


def expression_text(tree: ast.expr) -> str:
    return ast.unparse(transform(tree, _printed))


def _printed(node: Any) -> Any:
    """`ast.unparse` brackets a lone generator, a negative power, and a `not` after `or`."""
    if type(node) is ast.Call and [*map(type, node.args)] == [ast.GeneratorExp]:
        node.args = [ast.Name(ast.unparse(node.args[0])[1:-1])]
    elif type(node) is ast.BoolOp:
        node.values = [
            ast.Name(ast.unparse(v)) if type(v) in (ast.UnaryOp, ast.Compare) else v
            for v in node.values
        ]
    elif type(node) is ast.BinOp and type(node.op) is ast.Pow:
        if type(node.right) is ast.UnaryOp and type(node.right.op) is ast.USub:
            node.right = ast.Name(ast.unparse(node.right))
    elif type(node) is ast.Constant and type(node.value) is float:
        if (
            1e6 <= node.value < 1e16
            and float(short := f"{node.value:.0e}") == node.value
        ):
            return ast.Name(short.replace("+0", "").replace("+", ""))
    return spelled_number(node)


def as_formula(node: Any) -> Any:
    """`1 / 3` and `math.sqrt(512)`, where they give a long float to its last bit."""
    value = node.value if type(node) is ast.Constant else None
    if type(value) is not float or not 1e-3 < value < 1e3 or len(repr(value)) < 16:
        return spelled_number(node)
    ratio = Fraction(value).limit_denominator(_LARGEST_DENOMINATOR)
    square, inverse = round(value**2), round(value**-2)
    if float(ratio) == value:
        return (code(ratio.numerator) / ratio.denominator).node
    if math.sqrt(square) == value:
        return name("math").sqrt(square).node
    if inverse and 1 / math.sqrt(inverse) == value:
        return (1 / name("math").sqrt(inverse)).node
    if inverse and inverse**-0.5 == value:
        return (code(inverse) ** -code(0.5)).node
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
