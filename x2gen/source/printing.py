"""Print an expression, where `ast.unparse` alone would be wrong or clumsy."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from x2gen.emitters.expression import Expr, code, name
from x2gen.source.trees import transform

_NAMED = {math.inf: "inf", math.pi: "pi"}
_LARGEST_DENOMINATOR = 255
_LARGEST_FLOAT32 = 3.4028234663852886e38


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
    elif type(node) is ast.BinOp and type(node.op) is ast.MatMult:
        if type(node.left) is ast.BinOp and type(node.left.op) in (ast.Mult, ast.Div):
            node.left = ast.Name(f"({ast.unparse(node.left)})")  # for the reader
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
    if type(value) is not float or len(repr(abs(value))) < 16:
        return spelled_number(node)
    if abs(value) == _LARGEST_FLOAT32:
        limits = name("paddle").finfo(name("paddle").float32)
        return (limits.max if value > 0 else limits.min).node
    formulas = _formulas(abs(value)) if 1e-3 < abs(value) < 1e3 else ()
    for result, formula in formulas:
        if result == abs(value):
            return (formula if value > 0 else _negative(formula.node)).node
    return spelled_number(node)


def _negative(formula: ast.expr) -> Expr:
    """`-1 / 3`, not `-(1 / 3)`."""
    if isinstance(formula, ast.BinOp) and not isinstance(formula.op, ast.Pow):
        return Expr(ast.BinOp(_negative(formula.left).node, formula.op, formula.right))
    return -Expr(formula)


def _formulas(value: float) -> Iterator[tuple[float, Expr]]:
    """Those that come near the value."""
    library = name("math")
    ratio = Fraction(value).limit_denominator(_LARGEST_DENOMINATOR)
    yield float(ratio), code(ratio.numerator) / ratio.denominator
    yield math.sqrt(square := round(value**2)), library.sqrt(square)
    if inverse := round(value**-2):
        yield 1 / math.sqrt(inverse), 1 / library.sqrt(inverse)
        yield inverse**-0.5, code(inverse) ** -code(0.5)
    if (turns := round(value / math.pi)) > 1:
        yield turns * math.pi, turns * library.pi
    if (parts := round(math.pi / value)) > 1:
        yield math.pi / parts, library.pi / parts
    yield math.sqrt(2 / math.pi), library.sqrt(2 / library.pi)
    if value < 20:
        yield math.log(power := round(math.exp(value))), library.log(power)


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
