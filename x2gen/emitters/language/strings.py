"""Strings. TorchScript's are bytes: it counts those, and knows the case of ASCII only.

A string that is known only at run time may be cut through a letter. Python's own
operation still serves where a constant keeps such pieces from matching or joining.
"""

from __future__ import annotations

import ast
import operator
import re
from functools import partial
from typing import Any

from x2gen.emitters.expression import (
    Arg,
    Expr,
    code,
    compare,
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
from x2gen.ir.graph import Layer, producer

_SHOWN_ALIKE = ("int", "bool", "str", "none", "device")


def _is_whole(text: Arg) -> bool:
    """Whether it is known to be one or more whole letters."""
    return isinstance(text, str) and bool(re.fullmatch("[^\udc80-\udcff]+", text))


def _is_ascii(text: Arg) -> bool:
    return isinstance(text, str) and text.isascii()


def _name(layer: Layer) -> str:
    return layer.kernel.removeprefix("aten::")


def _on_bytes(layer: Layer, args: list[Arg]) -> Expr:
    return ops.on_bytes(_name(layer), *args)


def _method(layer: Layer, args: list[Arg], is_safe: bool) -> Expr:
    if not is_safe:
        return _on_bytes(layer, args)
    return getattr(code(args[0]), _name(layer))(*args[1:])


_emit = partial(pure.emit, plain=True)
_emit(
    "upper lower swapcase title capitalize ljust rjust center expandtabs "
    "isalnum isalpha isdigit isspace islower isupper istitle",
    _on_bytes,
)
_emit("isdecimal isnumeric", lambda x: ops.utf8(x).isdigit())
_emit("len.str", lambda x: name("len")(ops.utf8(x)))
_emit("ord", lambda x: name("ord")(ops.utf8(x)))
_emit("chr", lambda x: ops.from_byte(x))
_emit("list.", lambda x: ops.characters(x))
_emit("__getitem__.str prim::StringIndex", lambda args: ops.character(*args))
_emit("zfill", lambda x, width: ops.on_bytes("rjust", x, width, "0"))
_emit("isprintable", lambda x: code(x).isascii() & code(x).isprintable())
_emit("isidentifier", lambda x: ops.utf8(x).isalnum() & ops.utf8(x)[:1].isalpha())
_emit("splitlines", lambda x, keepends: ops.split_lines(x, keepends))
_emit(
    "partition rpartition", lambda layer, args: _method(layer, args, _is_whole(args[1]))
)
_emit(
    "strip lstrip rstrip", lambda layer, args: _method(layer, args, _is_ascii(args[1]))
)


@_emit("slice.str")
def _slice(args: list[Arg]) -> Expr:
    return ops.from_utf8(ops.utf8(args[0])[python_slice(*args[1:])])


@_emit("add.str")
def _concatenate(layer: Layer, a: Arg, b: Arg) -> Expr:
    shown = filter(None, (producer(arg, "aten::str") for arg in layer.args))
    is_number = any(made.args[0].type.kind in ("int", "float") for made in shown)
    is_apart = is_number or _is_whole(a) or _is_whole(b)
    return code(a) + b if is_apart else ops.rejoined(code(a) + b)


@_emit("join")
def _join(x: Arg, values: Arg) -> Expr:
    joined = code(x).join(values)
    return joined if _is_whole(x) else ops.rejoined(joined)


@_emit("lt.str le.str gt.str ge.str")
def _order(layer: Layer, args: list[Arg]) -> Expr:
    a, b = map(code if any(map(_is_ascii, args)) else ops.utf8, args)
    return getattr(operator, _name(layer))(a, b)


@_emit("__contains__")
def _contains(args: list[Arg]) -> Any:
    if kind_of(args[0]) != "str":
        return NotImplemented
    text, part = args if _is_whole(args[1]) else map(ops.utf8, args)
    return compare(part, ast.In, text)


@_emit("replace")
def _replace(layer: Layer, x: Arg, old: Arg, new: Arg, max: Arg) -> Expr:
    args = [x, old, new, optional(max, -1)]
    return _method(layer, args, _is_whole(old) and _is_whole(new))


@_emit("split.str rsplit")
def _split(layer: Layer, x: Arg, separator: Arg, max: Arg) -> Expr:
    if separator is None:
        return ops.split_words(x)
    return _method(layer, [x, separator, optional(max, -1)], _is_whole(separator))


@_emit("startswith endswith find rfind index.str rindex count.")
def _search(layer: Layer, x: Arg, substr: Arg, start: Arg, end: Arg) -> Expr:
    if equals(start, 0) and equals(end, -1):
        counts_bytes = layer.output.type.kind == "int" and _name(layer) != "count"
        return _method(layer, [x, substr], _is_whole(substr) and not counts_bytes)
    return ops.search_text(_name(layer), x, substr, start, end)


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
    text = Expr(ast.JoinedStr([node(part) for part in parts if part != ""]))
    may_join = not all(map(_is_whole, parts[2:-1:2])) and "str" in map(kind_of, values)
    return ops.rejoined(text) if may_join else text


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
