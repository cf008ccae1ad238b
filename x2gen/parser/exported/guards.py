"""Check the inputs: the graph is right only for those that export allowed."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from typing import Any

import torch
from torch.export._unlift import _get_input_guards_for_graph
from torch.utils._pytree import MappingKey, SequenceKey

from x2gen.errors import ConversionError
from x2gen.ir import dtypes, edit, types
from x2gen.ir.code import map_children
from x2gen.ir.graph import Block, Const, Operand, const
from x2gen.ir.schema import Argument, Schema, made_schema
from x2gen.ir.source import Source
from x2gen.parser.exported import examples
from x2gen.parser.exported.builder import Builder, Unreadable
from x2gen.parser.exported.structures import Part

_CHECK_INPUT = Schema(
    "x2gen::check_input",
    arguments=(
        *map(Argument, ("self", "name", "shape")),
        Argument("dtype", types.DTYPE),
    ),
)
_REQUIRE = made_schema("x2gen::require", "condition", "text")
_FIXED_SIZE = re.compile(r"L\['flat_args'\]\[\d+\]\.size\(\)\[\d+\] == \d+")
# The values of a Paddle tensor do not depend on these.
_LAYOUT = re.compile(r"\.(stride|storage_offset)\(\)")
_TESTS = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.And: "__and__",
    ast.Or: "__or__",
    ast.Not: "__not__",
}
_MIRRORED: dict[type, type[ast.cmpop]] = {ast.Gt: ast.Lt, ast.GtE: ast.LtE}
_ARITHMETIC = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floordiv",
    ast.Mod: "remainder",
    ast.Pow: "pow",
    ast.USub: "neg",
    ast.BitAnd: "__and__",
    ast.BitOr: "__or__",
}
# Each with the type of its result, where that is not the type of its arguments.
_FUNCTIONS = {
    **dict.fromkeys(("max", "torch.sym_max"), ("prim::max", None)),
    **dict.fromkeys(("min", "torch.sym_min"), ("prim::min", None)),
    **dict.fromkeys(("int", "math.trunc", "torch.sym_int"), ("aten::Int", types.INT)),
    **dict.fromkeys(("float", "torch.sym_float"), ("aten::Float", types.FLOAT)),
    **dict.fromkeys(("math.sqrt", "torch._sym_sqrt"), ("aten::sqrt", types.FLOAT)),
    "abs": ("prim::abs", None),
    "round": ("aten::round", types.FLOAT),
    "math.floor": ("aten::floor", types.INT),
    "math.ceil": ("aten::ceil", types.INT),
}


def check_part(builder: Builder, part: Part) -> None:
    """A tensor's dtype and fixed sizes, a constant's value, or a dict's length."""
    value, example, text = part.value, part.example, part.text
    if isinstance(example, torch.Tensor):
        dtype = dtypes.name_of(example.dtype)
        if dtype not in dtypes.CODES or example.layout != torch.strided:
            kind = dtype if example.layout == torch.strided else example.layout
            raise ConversionError(f"{part.text} is a {kind} tensor: Paddle has none")
        shape = [n if isinstance(n, int) else None for n in examples.shape_of(example)]
        args = [const(part.text), const(shape), const(dtypes.CODES[dtype])]
        builder.add(_CHECK_INPUT, [value, *args])
    elif value.type.kind == "dict" or not (part.is_leaf or part.parts):
        length = builder.aten("len.t", value, gives=types.INT)
        count = len(part.parts)
        _require(builder, f"len({text}) == {count}", "aten::eq", length, count)
    elif part.is_leaf and example is None:
        # As an optional tensor, so that the test is not taken for granted.
        value.type = types.Type("union", (types.TENSOR, types.NONE))
        _require(builder, f"{text} is None", "aten::__is__", value, None)
    elif part.is_leaf and not isinstance(example, examples.SYMBOLS):
        if example != example:
            _require(builder, f"isnan({text})", "aten::isnan", value)
        else:
            _require(builder, f"{text} == {example!r}", "aten::eq", value, example)


def _require(builder: Builder, text: str, kernel: str, *args: Any) -> None:
    _assert(builder, builder.plain(kernel, list(args), types.BOOL), text)


def _assert(builder: Builder, condition: Operand, text: str) -> None:
    builder.add(_REQUIRE, [condition, const(text)])


def check_free_sizes(
    builder: Builder, exported: Any, inputs: list[Any], arguments: dict[str, Part]
) -> None:
    """Their ranges and relations, and the branches that the source took on them.

    `inputs` are the graph's nodes for the leaves of the arguments.
    """
    free = {
        (MappingKey("flat_args"), SequenceKey(index)): node
        for index, node in enumerate(inputs)
        if isinstance(node.meta.get("val"), torch.Tensor | torch.SymInt)
    }
    declared = _get_input_guards_for_graph(
        list(free.values()), exported.range_constraints, list(free)
    )
    texts = [text for text in declared if not _FIXED_SIZE.fullmatch(text)]
    check_conditions(builder, [*texts, *exported._guards_code], arguments)


def check_conditions(
    builder: Builder, texts: list[str], arguments: dict[str, Part]
) -> None:
    reader = _GuardReader(builder, arguments)
    seen: list[object] = []  # two texts can name one input in different ways
    trees: dict[str, Any] = {}
    for text in (text for text in texts if not _LAYOUT.search(text)):
        with suppress(SyntaxError):
            trees[text] = None
            trees[text] = _usual(ast.parse(text, mode="eval").body)
    known = {ast.unparse(tree) for tree in trees.values() if tree}
    for text, tree in trees.items():
        try:
            with builder.inside(Block()) as check:
                tree = _as_equation(tree, known)
                builder.source = Source(text)
                _assert(builder, reader.read(tree), ast.unparse(reader.shown(tree)))
        except (Unreadable, LookupError, ValueError):
            raise ConversionError(
                f"the model holds only for inputs with {text!r}, which x2gen cannot "
                "check: export it with fixed sizes"
            ) from None
        if (key := edit.structure(check.layers, {})) not in seen:
            seen.append(key)
            builder.layers += check.layers


def _as_equation(tree: Any, known: set[str]) -> Any:
    """`n <= m` beside `m <= n`."""
    match tree:
        case None:
            raise Unreadable
        case ast.Compare(left, [ast.LtE()] as order, [right]):
            if ast.unparse(ast.Compare(right, order, [left])) in known:
                left, right = sorted((left, right), key=ast.unparse)
                return ast.Compare(left, [ast.Eq()], [right])
    return tree


def _usual(tree: Any) -> Any:
    """`n - 1` and `n - m`, where sympy has `-1 + n` and `n + -1 * m`."""
    match tree := map_children(tree, _usual):
        case ast.BinOp(ast.UnaryOp(ast.USub(), ast.Constant(1)), ast.Mult(), factor):
            return ast.UnaryOp(ast.USub(), factor)
        case ast.BinOp(first, ast.Add(), ast.UnaryOp(ast.USub(), second)) | ast.BinOp(
            ast.UnaryOp(ast.USub(), second), ast.Add(), first
        ):
            return ast.BinOp(first, ast.Sub(), second)
        case ast.BinOp(ast.Constant() as number, ast.Add(), other):
            return ast.BinOp(other, ast.Add(), number)
        case ast.Compare(left, [op], [right]):
            return _comparison(left, op, right)
    return tree


def _comparison(left: ast.expr, op: ast.cmpop, right: ast.expr) -> ast.Compare:
    """`n <= m`, of which export has several forms, such as `max(n, m) == m`."""
    match left, op, right:
        case ast.BinOp(a, ast.Sub(), b), _, ast.Constant(0):
            return _comparison(a, op, b)
        case _, ast.Gt() | ast.GtE(), _ if not isinstance(right, ast.Constant):
            return _comparison(right, _MIRRORED[type(op)](), left)
        case ast.Call(function, [a, b]), ast.Eq() | ast.LtE(), _:
            others = [x for x in (a, b) if ast.dump(x) != ast.dump(right)]
            if ast.unparse(function).endswith("max") and len(others) == 1:
                return ast.Compare(others[0], [ast.LtE()], [right])
    return ast.Compare(left, [op], [right])


class _GuardReader:
    """A guard is Python text, as in `L['x'].size()[0] % 2 == 0`. It is never run."""

    def __init__(self, builder: Builder, arguments: dict[str, Part]) -> None:
        self.builder, self.arguments = builder, arguments

    def read(self, tree: ast.expr) -> Operand:
        match tree:
            case ast.Constant(int() | float() as number):
                return const(number)
            case ast.Subscript(ast.Call(ast.Attribute(tensor, "size")), axis):
                args = self.input(tensor).value, ast.literal_eval(axis)
                return self.builder.size(*args)
            case ast.Subscript() | ast.Attribute():
                return self.input(tree).value
            case ast.Compare(left, [op], [right]) | ast.BinOp(left, op, right):
                return self.operation(op, left, right)
            case ast.UnaryOp(op, operand):
                return self.operation(op, operand)
            case ast.BoolOp(op, [first, *others]):
                rest = ast.BoolOp(op, others) if others[1:] else others[0]
                return self.operation(op, first, rest)
            case ast.Call(function, operands, []):
                kernel, type_ = _FUNCTIONS[ast.unparse(function)]
                return self.apply(kernel, operands, type_)
        raise Unreadable

    def operation(self, op: Any, *operands: ast.expr) -> Operand:
        if type(op) in _TESTS:
            return self.apply(f"aten::{_TESTS[type(op)]}", operands, types.BOOL)
        type_ = types.FLOAT if isinstance(op, ast.Div) else None
        return self.apply(f"aten::{_ARITHMETIC[type(op)]}", operands, type_)

    def apply(self, kernel: str, trees: Any, type_: types.Type | None) -> Operand:
        args = [self.read(tree) for tree in trees]
        has_floats = any(arg.type == types.FLOAT for arg in args)
        type_ = type_ or (types.FLOAT if has_floats else types.INT)
        if kernel == "aten::neg" and isinstance(args[0], Const):
            return const(-args[0].value)
        return self.builder.plain(kernel, args, type_)

    def shown(self, tree: Any) -> Any:
        """With each input as the caller would write it."""
        match tree:
            case ast.Subscript(ast.Call(ast.Attribute(tensor, "size")), axis):
                return ast.Name(f"{self.input(tensor).text}.shape[{ast.unparse(axis)}]")
            case ast.Subscript() | ast.Attribute():
                return ast.Name(self.input(tree).text)
            case ast.Call(function, operands):
                name = ast.unparse(function).rpartition(".")[2].removeprefix("sym_")
                return ast.Call(ast.Name(name), list(map(self.shown, operands)), [])
        return map_children(tree, self.shown)

    def input(self, tree: ast.expr) -> Part:
        keys: list[Any] = []
        while isinstance(tree, ast.Subscript | ast.Attribute):
            if isinstance(tree, ast.Attribute):
                keys.insert(0, tree.attr)
            else:
                keys.insert(0, ast.literal_eval(tree.slice))
            tree = tree.value
        part = self.argument(keys)
        for key in keys:
            fields = part.value.type.fields
            part = part.parts[fields.index(key) if key in fields else key]
        return part

    def argument(self, keys: list[Any]) -> Part:
        """Takes the keys that name it off `keys`."""
        arguments, name = self.arguments, keys.pop(0)
        if name in arguments:
            return arguments[name]
        key = keys.pop(0)
        if name == "flat_args":
            parts = (part for whole in arguments.values() for part in whole.walk())
            return [part for part in parts if part.is_leaf][key]
        # An item of `*args` or of `**kwargs`.
        if isinstance(key, str):
            return arguments[key]
        return arguments.get(f"{name}_{key}") or list(arguments.values())[key]
