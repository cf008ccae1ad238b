"""Python expressions that emitters build by writing them: `paddle.sin(x) * 2`."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any, NoReturn

from x2gen.ir.sizes import Resizable
from x2gen.ir.types import ANY, UNKNOWN, Facts, Type

# What an emitter receives: a Python constant, an `Expr`, or a list of either.
Arg = Any


class NotConstant(Exception):
    """An emitter looked at a value that is known only at run time."""


def _binary(op: type[ast.operator], swap: bool = False) -> Callable[..., Expr]:
    def build(self: Expr, other: Arg) -> Expr:
        left, right = (other, self) if swap else (self, other)
        return Expr(ast.BinOp(node(left), op(), node(right)))

    return build


def _comparison(op: type[ast.cmpop]) -> Callable[..., Any]:
    return lambda self, other: compare(self, op, other)


class Expr:
    """Code under construction. Attributes, calls and operators all build more code.

    `static_type` and `facts` describe an emitter's arguments, not what it builds.
    """

    __slots__ = ("facts", "node", "static_type")

    def __init__(
        self, tree: ast.expr, static_type: Type = ANY, facts: Facts = UNKNOWN
    ) -> None:
        self.node = tree
        self.static_type = static_type
        self.facts = facts

    def __getattr__(self, attribute: str) -> Expr:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return Expr(ast.Attribute(self.node, attribute))

    def __call__(self, *args: Arg, **keywords: Arg) -> Expr:
        given = [ast.keyword(k, node(v)) for k, v in keywords.items() if v is not OMIT]
        return Expr(
            ast.Call(self.node, [node(a) for a in args if a is not OMIT], given)
        )

    def __getitem__(self, index: Arg) -> Expr:
        return Expr(ast.Subscript(self.node, node(index)))

    def __neg__(self) -> Expr:
        return Expr(ast.UnaryOp(ast.USub(), self.node))

    def __invert__(self) -> Expr:
        return Expr(ast.UnaryOp(ast.Invert(), self.node))

    def __bool__(self) -> NoReturn:
        raise NotConstant

    __iter__ = __len__ = __index__ = __float__ = __bool__
    __add__, __radd__ = _binary(ast.Add), _binary(ast.Add, True)
    __sub__, __rsub__ = _binary(ast.Sub), _binary(ast.Sub, True)
    __mul__, __rmul__ = _binary(ast.Mult), _binary(ast.Mult, True)
    __truediv__, __rtruediv__ = _binary(ast.Div), _binary(ast.Div, True)
    __floordiv__, __rfloordiv__ = _binary(ast.FloorDiv), _binary(ast.FloorDiv, True)
    __mod__, __rmod__ = _binary(ast.Mod), _binary(ast.Mod, True)
    __pow__, __rpow__ = _binary(ast.Pow), _binary(ast.Pow, True)
    __matmul__ = _binary(ast.MatMult)
    __and__, __rand__ = _binary(ast.BitAnd), _binary(ast.BitAnd, True)
    __or__, __ror__ = _binary(ast.BitOr), _binary(ast.BitOr, True)
    __xor__, __rxor__ = _binary(ast.BitXor), _binary(ast.BitXor, True)
    __lshift__, __rlshift__ = _binary(ast.LShift), _binary(ast.LShift, True)
    __rshift__, __rrshift__ = _binary(ast.RShift), _binary(ast.RShift, True)
    __eq__, __ne__ = _comparison(ast.Eq), _comparison(ast.NotEq)
    __lt__, __le__ = _comparison(ast.Lt), _comparison(ast.LtE)
    __gt__, __ge__ = _comparison(ast.Gt), _comparison(ast.GtE)


# An argument that is left out of the call.
OMIT: Any = object()


def node(value: Arg) -> ast.expr:
    if isinstance(value, Expr):
        return value.node
    if isinstance(value, ast.expr):
        return value
    if isinstance(value, list):
        return ast.List([node(item) for item in value])
    if isinstance(value, tuple):
        return ast.Tuple([node(item) for item in value])
    if isinstance(value, dict):
        return ast.Dict([node(key) for key in value], [node(v) for v in value.values()])
    if isinstance(value, slice):
        parts = (value.start, value.stop, value.step)
        return ast.Slice(*(None if part is None else node(part) for part in parts))
    return ast.Constant(value)


def code(value: Arg) -> Expr:
    """Make a constant or a list build code too: `code(2) ** code(3)`."""
    return value if isinstance(value, Expr) else Expr(node(value))


def name(identifier: str) -> Expr:
    """A builtin or an imported module."""
    return Expr(ast.Name(identifier))


paddle, F, nn, ops, math, np = map(name, ("paddle", "F", "nn", "ops", "math", "np"))


def compare(left: Arg, op: type[ast.cmpop], right: Arg) -> Expr:
    return Expr(ast.Compare(node(left), [op()], [node(right)]))


def is_none(value: Arg) -> Expr:
    return compare(value, ast.Is, None)


def choose(condition: Arg, then: Arg, otherwise: Arg) -> Expr:
    return Expr(ast.IfExp(node(condition), node(then), node(otherwise)))


def starred(value: Arg) -> Expr:
    return Expr(ast.Starred(node(value)))


def assign(target: Arg, value: Arg) -> ast.stmt:
    return ast.Assign([node(target)], node(value))


def statement(call: Expr) -> ast.stmt:
    """A call made for its effect. The operator's result is its first argument."""
    return ast.Expr(call.node)


def is_constant(value: Arg) -> bool:
    if isinstance(value, list | tuple):
        return all(map(is_constant, value))
    return not isinstance(value, Expr)


def equals(value: Arg, constant: Any) -> bool:
    """Whether `value` is known to equal `constant`."""
    return is_constant(value) and bool(value == constant)


def optional(value: Arg, default: Any = None) -> Arg:
    """Leave an argument out of a call when it is at the callee's default."""
    return OMIT if equals(value, default) else value


def is_tensor(value: Arg) -> bool:
    return isinstance(value, Expr) and value.static_type.kind == "tensor"


def kind_of(value: Arg) -> str:
    """`"tensor"`, `"int"`, `"float"`, `"bool"`, `"number"`, `"list"` and so on."""
    if isinstance(value, Expr):
        return value.static_type.kind
    if isinstance(value, Resizable):
        return "int"
    return "none" if value is None else type(value).__name__


def dtype_of(value: Arg) -> str | None:
    """The dtype of a tensor, or of every tensor in a list, if it is known."""
    if isinstance(value, list):
        found = {dtype_of(item) for item in value}
        return found.pop() if len(found) == 1 else None
    return value.facts.dtype if isinstance(value, Expr) else None


def rank_of(value: Arg) -> int | None:
    return value.facts.rank if isinstance(value, Expr) else None


def has_axes(value: Arg) -> bool:
    """Whether a tensor is known not to be 0-dim."""
    return isinstance(value, Expr) and value.facts.min_rank > 0


def cast(value: Expr, dtype: Arg) -> Expr:
    """`value.astype(dtype)`, unless `dtype` is None or already its dtype."""
    if dtype is None or equals(dtype, dtype_of(value)):
        return value
    return value.astype(dtype)
