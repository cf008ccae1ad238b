"""Adapt a copy of a package's code to free sizes, which are tensors in a static graph.

The package itself keeps the plain Python that reads best.
"""

from __future__ import annotations

import ast
from itertools import takewhile
from pathlib import Path
from typing import Any, cast

from x2gen.deploy.worker import adapters
from x2gen.deploy.worker.branches import FixBranches
from x2gen.deploy.worker.setups import repeat_setups

_ON_NUMBERS = ("min", "max", "divmod", "len", "round", "math", "np")
_METHODS = ("unbind", "masked_fill")
_COMPARISONS = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)


def rewrite(
    source: Path, target: Path, module: str, assigned: set[str]
) -> dict[int, int]:
    """Returns the line of `source` for each line of `target`.

    `assigned` gets the names of the attributes that the code assigns to.
    """
    tree = ast.parse(source.read_bytes())
    is_model = source.stem == "model"
    if is_model:
        repeat_setups(tree)
        tree = FixBranches().visit(tree)
        tree.body.extend(ast.parse("isinstance = _adapters.is_instance").body)
    # No helper has a comprehension over a free length.
    loops = [_UseLoops()] if is_model else []
    for change in (
        _KeepChecks(is_model),
        _SeeStores(assigned),
        _FindGlobals(module),
        *loops,
        _TakeTensors(),
    ):
        tree = ast.fix_missing_locations(change.visit(tree))
    text = ast.unparse(tree)
    target.write_text(text, encoding="utf-8")
    pairs = zip(_statements(ast.parse(text)), _statements(tree), strict=True)
    return {new.lineno: old.lineno for new, old in pairs}


def _statements(tree: ast.AST) -> list[ast.stmt]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _imported(module: str) -> str:
    return f"__import__('sys').modules[{module!r}]"


class _KeepChecks(ast.NodeTransformer):
    """`to_static` would take every `raise`, and `jit.save` would drop every `assert`."""

    def __init__(self, is_model: bool) -> None:
        self.is_model = is_model

    def generic_visit(self, node: ast.AST) -> ast.AST:
        for body in (getattr(node, part, []) for part in ("body", "orelse")):
            for index in reversed(range(len(body))) if type(body) is list else ():
                last, rest = body[index], body[index + 1 :]
                if _may_return(last) and rest and self._raises(rest):
                    last.orelse += rest
                    del body[index + 1 :]
        return super().generic_visit(node)

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        error = ast.Call(ast.Name("AssertionError"), [node.msg] if node.msg else [], [])
        raising = ast.copy_location(ast.Raise(error), node)
        return self._check(ast.UnaryOp(ast.Not(), node.test), [raising], node)

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        for test, raising, other in [
            (node.test, node.body, node.orelse),
            (ast.UnaryOp(ast.Not(), node.test), node.orelse, node.body),
        ]:
            if self._raises(raising):
                kept = cast(ast.Module, self.generic_visit(ast.Module(other, [])))
                return [self._check(test, raising, node), *kept.body]
        return self.generic_visit(node)

    def _check(self, test: ast.expr, raising: list[ast.stmt], at: ast.stmt) -> ast.If:
        asking = ast.Call(_expression("_adapters.rejects"), [test], [])
        return ast.copy_location(ast.If(asking, raising, []), at)

    def _raises(self, body: list[ast.stmt]) -> bool:
        """A helper's NotImplementedError marks what must not get into a graph."""
        exits = (ast.Return, ast.Break, ast.Continue)
        inner = _statements(ast.Module(body, []))
        if not body or any(isinstance(node, exits) for node in inner):
            return False
        if isinstance(last := body[-1], ast.If):
            return self._raises(last.body) and self._raises(last.orelse)
        is_rejection = self.is_model or "NotImplementedError" not in ast.unparse(last)
        return isinstance(last, ast.Raise) and is_rejection


def _may_return(node: ast.stmt) -> bool:
    """Whether it is an `if` whose first arm returns."""
    return isinstance(node, ast.If) and isinstance(node.body[-1], ast.Return)


class _SeeStores(ast.NodeTransformer):
    """`to_static` follows an attribute out of a branch, but not out of a call there."""

    def __init__(self, assigned: set[str]) -> None:
        self.assigned = assigned

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node if node.name == "__init__" else self.generic_visit(node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if not isinstance(node.target, ast.Attribute):
            return self.generic_visit(node)
        value = ast.BinOp(_expression(ast.unparse(node.target)), node.op, node.value)
        return self.visit(ast.copy_location(ast.Assign([node.target], value), node))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if not isinstance(node.ctx, ast.Store):
            return self.generic_visit(node)
        self.assigned.add(node.attr)
        owner = ast.Call(_expression("_adapters.attributes"), [node.value], [])
        return ast.Subscript(owner, ast.Constant(node.attr), ast.Store())


class _FindGlobals(ast.NodeTransformer):
    """`to_static` has no globals for defaults, nor for a function that calls itself."""

    def __init__(self, module: str) -> None:
        self.module = module

    def visit_Module(self, node: ast.Module) -> ast.AST:
        self.functions = [n for n in node.body if isinstance(n, ast.FunctionDef)]
        names = {getattr(n, "name", "") for n in node.body} | {"math", "ops"}
        names |= {ast.unparse(n.targets[0]) for n in node.body if type(n) is ast.Assign}
        self.in_defaults = {n: f"{_imported(self.module)}.{n}" for n in names}
        self.spellings: dict[str, str] = {}
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer, self.spellings = self.spellings, self.in_defaults
        node.args.defaults = list(map(self.visit, node.args.defaults))
        node.args.kw_defaults = [d and self.visit(d) for d in node.args.kw_defaults]
        if not (own := node.args).vararg:  # it takes keyword-only ones for unset locals
            own.defaults += [each or ast.Constant(None) for each in own.kw_defaults]
            own.args, own.kwonlyargs, own.kw_defaults = (
                own.args + own.kwonlyargs,
                [],
                [],
            )
        itself = {node.name: f"globals()[{node.name!r}]"}
        self.spellings = itself if node in self.functions else outer
        node.body = list(map(self.visit, node.body))
        self.spellings = outer
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        # Elsewhere in a body, the function's name may be a local variable's too.
        node.func = self._found(node.func)
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._found(node) if self.spellings is self.in_defaults else node

    def _found(self, node: ast.expr) -> ast.expr:
        spelling = self.spellings.get(getattr(node, "id", ""))
        return _expression(spelling) if spelling else node


class _UseLoops(ast.NodeTransformer):
    """A comprehension over a free length would never end; a `for` becomes a loop."""

    def visit_Return(self, node: ast.Return | ast.Assign) -> list[ast.stmt]:
        self.loops: list[ast.stmt] = []
        node.value = node.value and self._without_comprehensions(node.value)
        return [*self.loops, node]

    visit_Assign = visit_Return

    def _without_comprehensions(self, node: Any) -> Any:
        if isinstance(node, ast.ListComp) and len(node.generators) == 1:
            return self._as_loop(node, *node.generators)
        if isinstance(node, ast.Call) and node.args:
            node.args[0] = self._without_comprehensions(node.args[0])
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            node.func.value = self._without_comprehensions(node.func.value)
        return node

    def _as_loop(self, node: ast.ListComp, each: ast.comprehension) -> ast.expr:
        name = f"_loop_{node.lineno}_{node.col_offset}"
        item, target, source = map(ast.unparse, (node.elt, each.target, each.iter))
        test = " and ".join(f"({ast.unparse(test)})" for test in each.ifs)
        step = f"if {test}: " * bool(test) + f"_items.append({item})"
        lines = (
            "_items = []",
            f"for {target} in ({source}):",
            f" {step}",
            "return _items",
        )
        (function,) = ast.parse("\n ".join([f"def {name}():", *lines])).body
        for statement in _statements(function):
            ast.copy_location(statement, node)
        self.loops.append(function)
        return _expression(f"{name}()")


class _TakeTensors(ast.NodeTransformer):
    """Send what Python can do only to numbers through `adapters`."""

    def visit_Module(self, node: ast.Module) -> ast.AST:
        self.generic_visit(node)
        heads = (ast.Expr, ast.Import, ast.ImportFrom)
        start = len(list(takewhile(lambda n: isinstance(n, heads), node.body)))
        node.body[start:start] = ast.parse(
            f"_adapters = {_imported(adapters.__name__)}"
        ).body
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        owner = node.func.value if isinstance(node.func, ast.Attribute) else node.func
        if isinstance(owner, ast.Name) and owner.id in _ON_NUMBERS:
            node.args.insert(0, node.func)
            node.func = _expression("_adapters.call")
        elif isinstance(node.func, ast.Attribute) and node.func.attr in _METHODS:
            node.args[:0] = [] if ast.unparse(owner) == "paddle" else [owner]
            node.func = _expression(f"_adapters.{node.func.attr}")
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        self.generic_visit(node)
        names = getattr(node.targets[0], "elts", None)
        if names and len(node.targets) == 1 and ast.Starred not in map(type, names):
            args = [node.value, ast.Constant(len(names))]
            node.value = ast.Call(_expression("_adapters.unpacked"), args, [])
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) > 1 or not isinstance(node.ops[0], _COMPARISONS):
            return node
        kind = ast.Constant(type(node.ops[0]).__name__)
        args = [kind, node.left, *node.comparators]
        return ast.Call(_expression("_adapters.compare"), args, [])
