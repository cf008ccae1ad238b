"""Lists, tuples and dicts, and the iterables of `for`."""

from __future__ import annotations

import ast
import operator
from typing import Any

from x2gen.emitters.emitter import Unsupported
from x2gen.emitters.expression import (
    OMIT,
    Arg,
    Expr,
    assign,
    code,
    compare,
    equals,
    kind_of,
    name,
    node,
    ops,
    optional,
    statement,
)
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import plain_sizes, sizes
from x2gen.ir.graph import Const, Layer

_list = name("list")
_METHODS = "append extend insert clear reverse update remove"


def _method(layer: Layer, args: list[Arg]) -> Expr:
    return getattr(code(args[0]), layer.kernel.removeprefix("aten::"))(*args[1:])


def _unless_text(layer: Layer, args: list[Arg]) -> Any:
    return NotImplemented if kind_of(args[0]) == "str" else _method(layer, args)


pure.emit("prim::ListConstruct", lambda args: code(args), plain=True)
pure.emit("prim::ListUnpack prim::TupleUnpack", lambda args: code(args[0]), plain=True)
pure.emit("prim::unchecked_cast", lambda args: args[0], plain=True)
pure.emit(_METHODS, lambda layer, args: statement(_method(layer, args)), plain=True)
pure.emit("copy get setdefault count index", _unless_text, plain=True)
pure.emit(
    "keys values items", lambda layer, args: _list(_method(layer, args)), plain=True
)
pure.emit("add_", lambda args: statement(args[0].extend(args[1])), plain=True)
pure.emit("mul_", lambda args: assign(args[0][:], args[0] * args[1]), plain=True)
pure.emit("_set_item", lambda args: assign(args[0][args[1]], args[2]), plain=True)
pure.emit("Delete", lambda args: ast.Delete([args[0][args[1]].node]), plain=True)
pure.emit("__is__", lambda args: _identity(ast.Is, *args), plain=True)
pure.emit("__isnot__", lambda args: _identity(ast.IsNot, *args), plain=True)
pure.emit("Size", lambda sizes: _list(sizes), plain=True)
pure.emit("prim::rangelist", lambda n: _list(name("range")(n)), plain=True)
pure.emit("x2gen::tuple", lambda args: name("tuple")(*args), plain=True)
pure.emit("x2gen::zip", lambda args: name("zip")(*args), plain=True)
pure.emit("x2gen::enumerate", lambda args: name("enumerate")(*args), plain=True)
pure.emit("_unwrap_optional", lambda x: ops.required(x), plain=True)
pure.emit("popitem", lambda x: ops.pop_first(x), plain=True)
pure.emit("any all", lambda layer, x: name(layer.kernel[6:])(x), plain=True)
pure.emit("prim::id", lambda x: name("id")(x), plain=True)
pure.emit("prim::EnumName", lambda x: x.name, plain=True)
pure.emit("prim::EnumValue", lambda x: x.value, plain=True)
pure.emit(
    "_infer_size broadcast_shapes", lambda a, b: ops.common_shape(a, b), plain=True
)
pure.emit("dict", lambda args: name("dict")(*args) if args else code({}), plain=True)
pure.emit("dict.", lambda: code({}))


def _identity(op: type[ast.cmpop], a: Arg, b: Arg) -> Expr:
    a, b = (b, a) if a is None else (a, b)
    if not {kind_of(a), kind_of(b)}.isdisjoint(("int", "float", "str")):
        raise Unsupported("`is` on numbers or strings has no defined result")
    if isinstance(b, bool):
        return compare(a, ast.Eq if op is ast.Is else ast.NotEq, b)
    return compare(a, op, b)


@pure.emit("prim::DictConstruct", plain=True)
def _dict(layer: Layer, args: list[Arg]) -> Expr:
    if layer.output.type.args[0].kind == "tensor":
        raise Unsupported("Paddle's tensors compare by value, so they cannot be keys")
    if layer.name:  # a class of dict, whose keys are names
        keys = (key.value for key in layer.args[::2] if isinstance(key, Const))
        return getattr(ops, layer.name)(**dict(zip(keys, args[1::2], strict=True)))
    return Expr(ast.Dict([*map(node, args[::2])], [*map(node, args[1::2])]))


@pure.emit("pop", plain=True)
def _pop(args: list[Arg]) -> Expr:
    is_list = kind_of(args[0]) == "list"
    return args[0].pop(*([optional(args[1], -1)] if is_list else args[1:]))


@pure.emit("len", plain=True, tags=Tag.MEASURES, role="length", computes=len)
def _length(x: Arg) -> Any:
    return NotImplemented if kind_of(x) == "str" else name("len")(x)


@pure.emit("__getitem__ select", plain=True, computes=operator.getitem)
def _item(args: list[Arg]) -> Any:
    return NotImplemented if kind_of(args[0]) == "str" else code(args[0])[args[1]]


@pure.emit("__contains__", plain=True, computes=operator.contains)
def _contains(args: list[Arg]) -> Any:
    items, item = args
    return NotImplemented if kind_of(items) == "str" else compare(item, ast.In, items)


def python_slice(start: Arg, end: Arg, step: Arg) -> slice:
    """Older files give the ends of a whole slice as 0 and the largest integer."""
    is_forward = equals(step, 1)
    start = None if is_forward and equals(start, 0) else start
    end = None if equals(end, 2**63 - 1) else end
    start = None if equals(start, 2**63 - 1) and not is_forward else start
    return slice(start, end, None if is_forward else step)


pure.emit("slice.t", lambda args: code(args[0])[python_slice(*args[1:])], plain=True)
pure.emit("list.t", lambda x: _list(x), plain=True)


@pure.emit("sum", plain=True)
def _sum(layer: Layer, x: Arg) -> Expr:
    return name("sum")(
        x, {"float": 0.0, "complex": 0j}.get(layer.output.type.kind, OMIT)
    )


@pure.emit("sort", plain=True)
def _sort(layer: Layer, x: Arg, reverse: Arg) -> ast.stmt:
    return statement(x.sort(key=_order(layer), reverse=optional(reverse, False)))


pure.emit("sorted", lambda layer, x: name("sorted")(x, key=_order(layer)), plain=True)


def _order(layer: Layer) -> Arg:
    has_text = any(part.kind == "str" for part in layer.args[0].type.walk())
    return ops.byte_order if has_text else OMIT


@pure.emit("x2gen::range", plain=True)
def _range(args: list[Arg]) -> Expr:
    if len(args) == 3 and equals(args[2], 1):
        args = args[1:2] if equals(args[0], 0) else args[:2]
    return name("range")(*args)


for _names, _rule in {
    "prim::ListConstruct prim::TupleConstruct": plain_sizes.packed,
    "prim::DictConstruct": plain_sizes.keyed,
    "prim::ListUnpack prim::TupleUnpack": plain_sizes.unpacked,
    "prim::unchecked_cast _unwrap_optional list": plain_sizes.first,
    "__getitem__ prim::TupleIndex": plain_sizes.item,
    "slice": plain_sizes.part,
    "len": plain_sizes.length,
    "__is__ __isnot__ prim::isinstance format prim::RaiseException": sizes.ignored,
}.items():
    declare(_names, plain=True, sizes=_rule)
