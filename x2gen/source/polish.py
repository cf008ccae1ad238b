"""The last touches to statements whose variables have their names."""

from __future__ import annotations

import ast
import math
import re
from itertools import groupby
from typing import Any

from x2gen.emitters.expression import code
from x2gen.source.idioms import assertion_message, negated
from x2gen.source.trees import (
    Body,
    calls,
    is_literal,
    leaves,
    marked,
    suites,
    transform,
    walk,
)

_COMPUTES = re.compile(r"(ops|paddle|F|math)\.[\w.]+|len|int|float|bool|list|range|zip")
_NAMED = {math.inf: "inf", math.pi: "pi"}


def polish(body: Body) -> Body:
    body = _suite([transform(statement, _expression) for statement in body])
    last = body[-1] if body else None
    returns = [node for node in walk(*body) if isinstance(node, ast.Return)]
    if all(is_literal(node.value, None) for node in returns):
        for node in returns:
            node.value = None
        if isinstance(last, ast.Return):
            body.pop()
    return body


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
    return _constant(node)


def _constant(node: Any) -> Any:
    """`ast.unparse` prints `(-2) ** x` without its brackets, and infinity as 1e309."""
    value = node.value if type(node) is ast.Constant else None
    if type(value) is complex:
        parts = [_constant(ast.Constant(part)) for part in (value.real, value.imag)]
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
    if not source.ifs and _same(item, source.target):
        return ast.Call(ast.Name("list" if is_list else "dict"), [source.iter], [])
    return node


def _expression(node: Any) -> Any:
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
    elif _takes_items(node, "len"):
        node.args = [_uncopied_shape(node.args[0])]
    elif _takes_items(node, "list", "dict") and calls(node.args[0], "list"):
        node.args = node.args[0].args
    elif isinstance(node, ast.Raise) and _takes_items(node.exc, "AssertionError"):
        message = assertion_message(node.exc.args[0])
        node.exc = ast.Call(node.exc.func, [message], []) if message else node.exc.func
    elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple):
        node.value = _uncopied_shape(node.value)
    elif isinstance(node, ast.BoolOp):
        node.values = [
            part for value in node.values for part in _operands(value, node.op)
        ]
    elif isinstance(node, ast.ListComp | ast.DictComp):
        return _comprehension(node)
    elif _takes_items(node, "any", "all") and type(node.args[0]) is ast.ListComp:
        if _only_computes(listed := node.args[0]):
            node.args = [ast.GeneratorExp(listed.elt, listed.generators)]
    return _constant(node)


def _tested_for_any(test: ast.Compare) -> ast.expr | None:
    """The text in `len(text.encode()) > 0`, which is how TorchScript tests one."""
    match test:
        case ast.Compare(
            left=ast.Call(
                func=ast.Name(id="len"),
                args=[ast.Call(func=ast.Attribute(value=text, attr="encode"))],
            ),
            ops=[ast.Gt()],
            comparators=[ast.Constant(value=0)],
        ):
            return text
    return None


def _uncopied_shape(value: ast.expr) -> ast.expr:
    """Reading the items of `list(x.shape)` needs no list."""
    inner = value.args if isinstance(value, ast.Call) and calls(value, "list") else []
    return inner[0] if inner and getattr(inner[0], "attr", "") == "shape" else value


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


def _same(a: ast.AST, b: ast.AST) -> bool:
    return ast.dump(a) == ast.dump(b)


def _suite(body: Body, ends_loop: bool = False) -> Body:
    done: Body = []
    body = [part for s in _joined_copies(body) for part in _without_idle_copies(s)]
    if ends_loop and body and isinstance(body[-1], ast.Continue):
        body.pop()
    for statement in body:
        is_loop = isinstance(statement, ast.For | ast.While)
        is_last = ends_loop and statement is body[-1] and isinstance(statement, ast.If)
        for suite in suites(statement):
            suite[:] = _suite(suite, is_loop or is_last)
        if isinstance(statement, ast.If):
            done += _branch(statement)
        elif isinstance(statement, ast.While):
            done.append(_while(statement))
        elif isinstance(statement, ast.Assign):
            done.append(_augmented(statement))
        else:
            done.append(statement)
    return _returned_choice(_unpacked_sizes(done))


def _joined_copies(body: Body) -> Body:
    """`t = a + b`, then `a, b = b, t`: nothing runs between, so `t` is not needed."""
    done: Body = []
    for statement in body:
        last = done[-1] if done else None
        if marked(statement, "is_parallel") and isinstance(last, ast.Assign):
            values = statement.value.elts  # type: ignore[attr-defined]
            for index, value in enumerate(values):
                if marked(value, "is_single") and _same(value, last.targets[0]):
                    values[index] = last.value
                    done.pop()
                    break
        done.append(statement)
    return done


def _without_idle_copies(statement: ast.stmt) -> Body:
    if not isinstance(statement, ast.Assign):
        return [statement]
    pairs = [(statement.targets[0], statement.value)]
    if marked(statement, "is_parallel"):
        pairs = list(zip(pairs[0][0].elts, pairs[0][1].elts))  # type: ignore[attr-defined]
    pairs = [(t, v) for t, v in pairs if not _is_idle(t, v, len(pairs) > 1)]
    if any(
        _is_read(t, [v for _, v in pairs[i + 1 :]]) for i, (t, _) in enumerate(pairs)
    ):
        targets, values = zip(*pairs)
        return [ast.Assign([ast.Tuple(list(targets))], ast.Tuple(list(values)))]
    return [ast.Assign([target], value) for target, value in pairs]


def _is_read(target: ast.expr, values: list[ast.expr]) -> bool:
    names = (node.id for node in walk(*values) if isinstance(node, ast.Name))
    return getattr(target, "id", "") in names


def _is_idle(target: ast.expr, value: ast.expr, is_copy: bool) -> bool:
    if not isinstance(target, ast.Name):
        return False
    is_unused = is_copy and target.id == "_" and not isinstance(value, ast.Call)
    return target.id == getattr(value, "id", None) or is_unused


def _branch(branch: ast.If) -> Body:
    if not branch.body and branch.orelse:
        branch.test, branch.body, branch.orelse = (
            negated(branch.test),
            branch.orelse,
            [],
        )
    inner = branch.body[0] if len(branch.body) == 1 and not branch.orelse else None
    if isinstance(inner, ast.If) and not inner.orelse:
        both = ast.BoolOp(ast.And(), [branch.test, inner.test])
        branch.test, branch.body = _expression(both), inner.body
    other = branch.orelse[0] if len(branch.orelse) == 1 else None
    if isinstance(other, ast.If) and _same_suite(branch.body, other.body):
        branch.test = _expression(ast.BoolOp(ast.Or(), [branch.test, other.test]))
        branch.orelse = other.orelse
    if leaves(branch.body):
        rest, branch.orelse = branch.orelse, []
        return [branch, *rest]
    return [branch]


def _same_suite(a: Body, b: Body) -> bool:
    return len(a) == len(b) and all(map(_same, a, b))


def _while(loop: ast.While) -> ast.stmt:
    first = loop.body[0] if loop.body and is_literal(loop.test, True) else None
    if isinstance(first, ast.If) and marked(first, "style") == "while":
        if not first.orelse and isinstance(first.body[0], ast.Break):
            loop.test, loop.body = negated(first.test), loop.body[1:]
    return loop


def _augmented(statement: ast.Assign) -> ast.stmt:
    """Only numbers: on a list, `+=` would write in place."""
    target, value = statement.targets[0], statement.value
    if isinstance(target, ast.Name) and marked(target, "kind") in ("int", "float"):
        if isinstance(value, ast.BinOp) and _same(value.left, target):
            return ast.AugAssign(target, value.op, value.right)
    if isinstance(target, ast.Attribute) and isinstance(value, ast.BinOp):
        is_count = type(getattr(value.right, "value", None)) is int
        if is_count and isinstance(value.op, ast.Add | ast.Sub):
            if _same(value.left, target):
                return ast.AugAssign(target, value.op, value.right)
    return statement


def _size_read(statement: ast.stmt) -> tuple[str, int] | None:
    """The tensor and the axis in `n = x.shape[0]`."""
    match statement:
        case ast.Assign(
            targets=[ast.Name()],
            value=ast.Subscript(
                value=ast.Attribute(value=ast.Name(id=tensor), attr="shape"),
                slice=ast.Constant(value=int(axis)),
            ),
        ):
            return tensor, axis
    return None


def _unpacked_sizes(body: Body) -> Body:
    """Tracing reads `n, c = x.shape[:2]` one size at a time."""

    def run_of(item: tuple[int, ast.stmt]) -> object:
        read = _size_read(item[1])
        return (read[0], read[1] - item[0]) if read else item[0]

    done: Body = []
    for _, group in groupby(enumerate(body), run_of):
        run: list[Any] = [statement for _, statement in group]
        if len(run) > 1 and (read := _size_read(run[0])):
            axes = code(slice(read[1] or None, read[1] + len(run))).node
            targets = ast.Tuple([statement.targets[0] for statement in run])
            run = [ast.Assign([targets], ast.Subscript(run[0].value.value, axes))]
        done += run
    return done


def _returned_choice(body: Body) -> Body:
    """`if c: return True`, then `return False`."""
    if len(body) < 2 or not isinstance(branch := body[-2], ast.If) or branch.orelse:
        return body
    results = [
        getattr(s, "value", None)
        for s in (*branch.body, body[-1])
        if type(s) is ast.Return
    ]
    if len(branch.body) != 1 or len(results) != 2:
        return body
    if is_literal(results[0], True) and is_literal(results[1], False):
        return [*body[:-2], ast.Return(ast.Call(ast.Name("bool"), [branch.test], []))]
    if is_literal(results[0], False) and is_literal(results[1], True):
        opposite = ast.Call(ast.Name("bool"), [negated(branch.test)], [])
        return [*body[:-2], ast.Return(opposite)]
    return body
