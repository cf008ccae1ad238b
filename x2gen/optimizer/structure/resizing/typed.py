"""Whether the source's text shows that a number in the code is one that somebody typed.

`x * 3.0` shows that. `x * self.scale` does not, and the 2 in `x / (width // 2)` is no
operand of a tensor, whatever the quotient is.
"""

from __future__ import annotations

import ast
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from x2gen.ir.graph import Const, Function, Layer, Value
from x2gen.ir.program import Module
from x2gen.ir.source import Inlined

_MEASURES = frozenset("shape size dim ndim numel item".split())
_LIBRARIES = frozenset(("torch", "F", "nn"))
_ARITHMETIC: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Any] = {"sqrt": math.sqrt, "log": math.log, "float": float}
# A line may be part of a statement.
_COMPLETIONS = (
    "{}",
    "{} pass",
    "torch{}",
    "{})",
    "{}))",
    "({}",
    "(({}",
    "f({})",
    "f({}",
)


class TypedNumbers:
    """Of one function."""

    def __init__(self, function: Function) -> None:
        owner = function.owner
        self.module = owner if isinstance(owner, Module) else None
        self.named: dict[str, float] = {}  # the numbers that a line's names stand for
        self.values = {param.name for param in function.params} - {"self"}
        self.layers: dict[tuple[str, ...], list[Layer]] = defaultdict(list)
        runs: set[Inlined] = set()
        for layer in function.body.walk():
            self.values.update(value.name for value in layer.outputs)
            runs.update(layer.source.inlined)
            if any(isinstance(arg, Const) for arg in layer.args):
                self.layers[_lines(layer)].append(layer)
        bindings = (pair for run in runs for pair in run.bindings.items())
        self.values.update(b.name for held, b in bindings if isinstance(held, Value))

    def settings_for(self, layer: Layer, number: float) -> list[float] | None:
        """Those that it is or follows from: none for a literal. None if nothing shows that."""
        lines = _lines(layer)
        trees = [tree for line in lines if (tree := _parsed(line))]
        is_script = not layer.source.own_line
        self.named = (self.module.typed if self.module else {}) | dict(
            layer.source.own_sizes
        )
        operands = [n for tree in trees for n in self.operands(tree, is_script)]
        known = [(self.number(node), node) for node in operands]
        equal = [node for value, node in known if value == number]
        if not equal:
            return self.by_argument(layer, number)
        # Another operand on the line may have the same value.
        if any(value is None for value, _ in known):
            used = Counter(n for other in self.layers[lines] for n in _numbers(other))
            if used[number] > len(equal):
                return None
        names = [name for node in equal for name in _names(node)]
        derived = self.module.derived if self.module else {}
        sources = [source for name in names for source in derived.get(name, ())]
        return [number, *map(self.named.__getitem__, names), *sources] if names else []

    def by_argument(self, layer: Layer, number: float) -> list[float] | None:
        """A call may go on past its line, as `scale=scaling` does."""
        own = self.module
        if (
            own
            and type(number) is float
            and layer.source.own_line.rstrip().endswith("(")
        ):
            stems = tuple(k[:4] for k, value in layer.attrs.items() if value == number)
            for name, sources in own.derived.items():
                if name.startswith(stems) and own.typed[name] == number:
                    return [number, *sources]
        return None

    def operands(self, node: ast.AST, is_script: bool) -> Iterator[ast.AST]:
        """The parts that meet a run-time value, and are none themselves."""
        parts = list(_parts(node))
        meets = is_script or self.is_computed(node)
        for part in parts:
            if not isinstance(part, ast.expr) or self.is_computed(part):
                yield from self.operands(part, is_script)
            elif is_script and self.number(part) is None and not _last_name(part):
                yield from self.operands(part, is_script)
            elif meets:
                yield part

    def is_computed(self, node: ast.AST) -> bool:
        """Whether the graph holds it, and not the number that it came to."""
        match node:
            case ast.Name(name):
                return name in self.values
            case ast.Attribute(ast.Name("self"), name):
                own = self.module
                return bool(own and (name in own.weights or name in own.children))
            case ast.Attribute(_, name) if name in _MEASURES:
                return False
            case ast.Call(ast.Attribute(ast.Name(name))) if name in _LIBRARIES:
                return True
            case ast.Call(ast.Name("len" | "int" | "float")):
                return False
            case ast.Call(ast.Attribute(_, name)) if name in _MEASURES:
                return False
        is_expression = isinstance(node, ast.expr)
        return is_expression and any(map(self.is_computed, ast.iter_child_nodes(node)))

    def number(self, node: ast.AST) -> float | None:
        with suppress(ArithmeticError, ValueError, TypeError, KeyError):
            match node:
                case ast.Constant(value):
                    return value if isinstance(value, int | float) else math.nan
                case ast.UnaryOp(sign, operand):
                    return _ARITHMETIC[type(sign)](self.number(operand))
                case ast.BinOp(left, sign, right):
                    return _ARITHMETIC[type(sign)](*map(self.number, (left, right)))
                case ast.Call(function, [given]) if not _has_names(given):
                    return float(_FUNCTIONS[_last_name(function)](self.number(given)))
                case ast.Name() | ast.Attribute():
                    return self.named[_last_name(node)]
        return None


def _parts(node: ast.AST) -> Iterator[ast.AST]:
    """Its operands, also those inside brackets."""
    for part in ast.iter_child_nodes(node):
        is_target = isinstance(getattr(part, "ctx", None), ast.Store)
        if isinstance(part, ast.Tuple | ast.List | ast.Slice | ast.keyword):
            yield from _parts(part)
        elif part is getattr(node, "func", None):
            if isinstance(part, ast.Attribute) and not _last_name(part.value):
                yield part.value
        elif not (is_target and _last_name(part)):
            yield part


def _names(node: ast.AST) -> Iterator[str]:
    """The settings in a number's formula."""
    if name := _last_name(node):
        yield name
    elif not isinstance(node, ast.Call):
        for part in ast.iter_child_nodes(node):
            yield from _names(part)


def _has_names(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Name) for part in ast.walk(node))


def _last_name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _lines(layer: Layer) -> tuple[str, ...]:
    source = layer.source
    if source.own_line or source.is_traced:
        return (source.own_line,)
    return tuple(source.lines)


def _parsed(line: str) -> ast.AST | None:
    for completion in _COMPLETIONS:
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            tree = ast.parse(completion.format(line.partition("#")[0].strip()))
            for node in ast.walk(tree):
                if isinstance(node, ast.AugAssign):
                    target = ast.parse(ast.unparse(node.target), mode="eval").body
                    return ast.BinOp(target, node.op, node.value)
            return tree
    return None


def _numbers(layer: Layer) -> Iterator[Any]:
    for value in (arg.value for arg in layer.args if isinstance(arg, Const)):
        for item in value if isinstance(value, list | tuple) else [value]:
            if type(item) in (int, float):
                yield item
