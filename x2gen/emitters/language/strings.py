"""Strings. TorchScript's are bytes: it counts those, and knows the case of ASCII only."""

from __future__ import annotations

import ast
from typing import Any

from x2gen.emitters.expression import (
    Arg,
    Expr,
    code,
    equals,
    is_constant,
    kind_of,
    name,
    node,
    ops,
    optional,
    statement,
)
from x2gen.emitters.language.collections import python_slice
from x2gen.emitters.registry import emit, pure
from x2gen.emitters.rules.effects import ACTS
from x2gen.ir.graph import Layer

_WHITESPACE = " \n\t\f\v"
_SHOWN_ALIKE = ("int", "bool", "str", "none", "device")


def _bytes(text: Arg) -> Arg:
    return text.encode() if isinstance(text, str) else code(text).encode()


def _on_bytes(layer: Layer, args: list[Arg]) -> Expr:
    first, *rest = (_bytes(arg) if kind_of(arg) == "str" else arg for arg in args)
    result = getattr(code(first), layer.kernel.removeprefix("aten::"))(*rest)
    return result.decode() if layer.output.type.kind == "str" else result


def _method(layer: Layer, args: list[Arg]) -> Expr:
    return getattr(code(args[0]), layer.kernel.removeprefix("aten::"))(*args[1:])


pure.emit("upper lower swapcase ljust rjust center", _on_bytes, plain=True)
pure.emit("isalnum isalpha isdigit isspace islower isupper", _on_bytes, plain=True)
pure.emit("isdecimal isnumeric", lambda x: code(_bytes(x)).isdigit(), plain=True)
pure.emit("join partition rpartition", _method, plain=True)
pure.emit("len.str", lambda x: name("len")(_bytes(x)), plain=True)
pure.emit("ord", lambda x: name("ord")(x), plain=True)
pure.emit("chr", lambda x: name("chr")(x), plain=True)
pure.emit("list.", lambda x: ops.characters(x), plain=True)
pure.emit(
    "__getitem__.str prim::StringIndex", lambda args: ops.character(*args), plain=True
)
pure.emit(
    "replace",
    lambda x, old, new, max: code(x).replace(old, new, optional(max, -1)),
    plain=True,
)
pure.emit("title istitle capitalize expandtabs", _on_bytes, plain=True)
pure.emit(
    "zfill", lambda x, width: code(_bytes(x)).rjust(width, b"0").decode(), plain=True
)
pure.emit(
    "isprintable isidentifier",
    lambda layer, x: code(x).isascii() & _method(layer, [x]),
    plain=True,
)
pure.emit("splitlines", lambda x, keepends: ops.split_lines(x, keepends), plain=True)


@pure.emit("slice.str", plain=True)
def _slice(args: list[Arg]) -> Expr:
    return code(_bytes(args[0]))[python_slice(*args[1:])].decode()


@pure.emit("strip lstrip rstrip", plain=True)
def _strip(layer: Layer, x: Arg, chars: Arg) -> Expr:
    return _method(layer, [x, chars])


@pure.emit("split.str rsplit", plain=True)
def _split(layer: Layer, x: Arg, separator: Arg, max: Arg) -> Expr:
    if separator is None:
        return ops.split_words(x)
    return _method(layer, [x, separator, optional(max, -1)])


@pure.emit("startswith endswith find rfind index.str rindex count.", plain=True)
def _search(layer: Layer, x: Arg, substr: Arg, start: Arg, end: Arg) -> Expr:
    method = layer.kernel.removeprefix("aten::")
    if equals(start, 0) and equals(end, -1):
        counts_bytes = layer.output.type.kind == "int" and method != "count"
        return (_on_bytes if counts_bytes else _method)(layer, [x, substr])
    return ops.search_text(method, x, substr, start, end)


def _shown(value: Arg) -> Arg:
    """Something whose `str` is what TorchScript prints."""
    return value if kind_of(value) in _SHOWN_ALIKE else ops.as_text(value)


@pure.emit("str", plain=True)
def _str(x: Arg) -> Arg:
    if kind_of(x) == "str":
        return x
    return name("str")(x) if kind_of(x) in _SHOWN_ALIKE else ops.as_text(x)


@pure.emit("format", plain=True)
def _format(args: list[Arg]) -> Any:
    template, *values = args
    if not is_constant(template) or template.count("{}") > len(values):
        return ops.fill_braces(template, *values)
    first, *texts = template.split("{}")
    parts: list[Any] = [first]
    for value, text in zip(values, texts):
        if isinstance(value, str | int):
            parts[-1] += f"{value}{text}"
        else:
            parts += [ast.FormattedValue(node(_shown(value)), -1, None), text]
    if len(parts) == 1:
        return code(parts[0])
    if any(
        isinstance(n, ast.Constant) and isinstance(n.value, str)
        for p in parts[1::2]
        for n in ast.walk(p)
    ):
        return ops.fill_braces(template, *values)
    return Expr(ast.JoinedStr([node(part) for part in parts if part != ""]))


pure.emit("percentFormat", lambda args: ops.fill_percents(*args), plain=True)
emit(
    "prim::Print",
    lambda args: name("print")(*map(_shown, args)),
    plain=True,
    effects=ACTS,
)
emit("_print", lambda s: name("print")(s), plain=True, effects=ACTS)


@emit("warn", plain=True, ignores="stacklevel", effects=ACTS)
def _warn(message: Arg) -> ast.stmt:
    return statement(name("warnings").warn(message, stacklevel=2))
