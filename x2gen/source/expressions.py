"""Give one node of an expression the form that a person would write."""

from __future__ import annotations

import ast
import re
from typing import Any

from x2gen.source.idioms import assertion_message, negated
from x2gen.source.printing import as_formula
from x2gen.source.trees import calls, same_tree, walk

_COMPUTES = re.compile(r"(ops|paddle|F|math)\.[\w.]+|len|int|float|bool|list|range|zip")


def tidied(node: Any) -> Any:
    if isinstance(node, ast.IfExp) and isinstance(node.test, ast.Name | ast.Attribute):
        if same_tree(
            node.body, node.orelse
        ):  # as after `x.relu_() if inplace else ...`
            return node.body
    if isinstance(node, ast.If | ast.While | ast.IfExp | ast.Assert):
        node.test = _as_test(node.test)
    elif isinstance(node, ast.comprehension):
        node.ifs = [_as_test(test) for test in node.ifs]
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        operand = node.operand
        return negated(_as_test(operand) if calls(operand, "bool") else operand)
    elif isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice):
        node.value = _uncopied_shape(node.value)
    elif isinstance(node, ast.Compare) and (text := _tested_for_any(node)):
        return ast.Compare(text, [ast.NotEq()], [ast.Constant("")])
    elif isinstance(node, ast.Compare) and type(node.ops[0]) in (ast.Eq, ast.NotEq):
        sides = node.left, *node.comparators
        if all(_uncopied_shape(side) is not side for side in sides):
            node.left, *node.comparators = map(_uncopied_shape, sides)
    elif _takes_items(node, "len"):
        node.args = [_uncopied_shape(node.args[0])]
    elif _takes_items(node, "list", "dict") and calls(node.args[0], "list"):
        node.args = node.args[0].args
    elif isinstance(node, ast.Raise) and _takes_items(node.exc, "AssertionError"):
        error: Any = node.exc
        message = assertion_message(error.args[0])
        node.exc = ast.Call(error.func, [message], []) if message else error.func
    elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple):
        node.value = _uncopied_shape(node.value)
    elif isinstance(node, ast.Attribute) and node.attr in ("shape", "ndim", "dtype"):
        node.value = _attached(node.value)
    elif isinstance(node, ast.BinOp):
        return _sum(node)
    elif isinstance(node, ast.BoolOp):
        node.values = [
            part for value in node.values for part in _operands(value, node.op)
        ]
    elif isinstance(node, ast.ListComp | ast.DictComp):
        return _comprehension(node)
    elif _takes_items(node, "any", "all") and type(node.args[0]) is ast.ListComp:
        if _only_computes(listed := node.args[0]):
            node.args = [ast.GeneratorExp(listed.elt, listed.generators)]
    return as_formula(node)


def _takes_items(node: Any, *functions: str) -> bool:
    return any(calls(node, function) for function in functions) and len(node.args) == 1


def _only_computes(tree: ast.expr) -> bool:
    """Whether it calls nothing that could change a container."""
    called = (ast.unparse(n.func) for n in walk(tree) if isinstance(n, ast.Call))
    return all(map(_COMPUTES.fullmatch, called))


def _comprehension(node: ast.ListComp | ast.DictComp) -> ast.expr:
    source = node.generators[0]
    is_list = isinstance(node, ast.ListComp)
    item = (
        node.elt
        if isinstance(node, ast.ListComp)
        else ast.Tuple([node.key, node.value])
    )
    if _takes_items(source.iter, "list") and all(
        map(_only_computes, [item, *source.ifs])
    ):
        source.iter = source.iter.args[0]  # type: ignore[attr-defined]
    if not source.ifs and same_tree(item, source.target):
        return ast.Call(ast.Name("list" if is_list else "dict"), [source.iter], [])
    return node


def _tested_for_any(test: ast.Compare) -> ast.expr | None:
    """The text in `len(ops.utf8(text)) > 0`, which is how TorchScript tests one."""
    match test:
        case ast.Compare(
            left=ast.Call(
                func=ast.Name(id="len"),
                args=[ast.Call(func=ast.Attribute(attr="utf8"), args=[text])],
            ),
            ops=[ast.Gt()],
            comparators=[ast.Constant(value=0)],
        ):
            return text
    return None


def _uncopied_shape(value: ast.expr) -> ast.expr:
    """Reading the items of `list(x.shape)` needs no list."""
    if isinstance(value, ast.Subscript) and isinstance(value.slice, ast.Slice):
        whole = _uncopied_shape(value.value)
        return value if whole is value.value else ast.Subscript(whole, value.slice)
    inner = value.args if isinstance(value, ast.Call) and calls(value, "list") else []
    return inner[0] if inner and getattr(inner[0], "attr", "") == "shape" else value


def _sum(node: ast.BinOp) -> ast.expr:
    """`[a] + [b]` is `[a, b]`, and `x + -1` is `x - 1`."""
    match node:
        case ast.BinOp(ast.List(first), ast.Add(), ast.List(second)):
            return ast.List([*first, *second])
        case ast.BinOp(
            left,
            ast.Add() | ast.Sub() as op,
            ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) as size),
        ) if size.value:
            return ast.BinOp(
                left, ast.Sub() if type(op) is ast.Add else ast.Add(), size
            )
    return node


def _attached(tensor: ast.expr) -> ast.expr:
    match tensor:
        case ast.Call(ast.Attribute(inner, "detach"), [], []):
            return inner
    return tensor


def _operands(value: ast.expr, op: ast.boolop) -> list[ast.expr]:
    same = isinstance(value, ast.BoolOp) and type(value.op) is type(op)
    return value.values if same else [value]  # type: ignore[attr-defined]


def _as_test(test: ast.expr) -> ast.expr:
    """A test needs no `bool()`."""
    if isinstance(test, ast.Call) and calls(test, "bool"):
        return test.args[0]
    if isinstance(test, ast.BoolOp):
        return ast.BoolOp(test.op, [_as_test(value) for value in test.values])
    return test
