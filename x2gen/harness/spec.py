"""Parse `[NAME=]SHAPE[:DTYPE[:LOW..HIGH]]`, and literals for other arguments."""

from __future__ import annotations

import ast
import math
import re
from dataclasses import dataclass
from typing import Any

from x2gen.errors import UsageError
from x2gen.ir import dtypes
from x2gen.ir.types import NONE, Type

FORM = "[NAME=]SHAPE[:DTYPE[:LOW..HIGH]], as in 1x3x224x224 or ids=2,16:int64:0..1000"
_MAX_ELEMENTS = 2**31
_NAME = re.compile(r"\s*([^\W\d][\w.]*)\s*=(.*)", re.DOTALL)
_BRACKETS = re.compile(r"(?:torch\.size)?\(\[(.*)\]\)|\[(.*)\]|\((.*)\)", re.DOTALL)
_FREE = ("?", "-1", "none")
_DTYPES = {name: name for name in dtypes.BY_CODE.values()} | {
    alias: name
    for name, aliases in {
        "float32": "float fp32 f32",
        "float64": "double fp64 f64",
        "float16": "half fp16 f16",
        "bfloat16": "bf16",
        "int64": "long i64",
        "int32": "int i32",
        "int16": "short i16",
        "int8": "i8",
        "uint8": "byte u8",
        "complex64": "cfloat",
        "complex128": "cdouble",
    }.items()
    for alias in aliases.split()
}
_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "int": (int,),
    "dtype": (int,),
    "float": (int, float),
    "number": (bool, int, float, complex),
    "complex": (int, float, complex),
    "bool": (bool,),
    "str": (str,),
    "device": (str,),
    "none": (type(None),),
}


@dataclass(frozen=True)
class TensorSpec:
    """None in `shape` is a free dimension; elsewhere it leaves the choice open."""

    shape: tuple[int | None, ...]
    dtype: str | None = None
    bounds: tuple[float, float] | None = None

    def __str__(self) -> str:
        sizes = "x".join("?" if size is None else str(size) for size in self.shape)
        bounds = self.bounds and "..".join(map(repr, self.bounds))
        return ":".join(filter(None, [sizes or "[]", self.dtype, bounds]))


def split_name(text: str) -> tuple[str | None, str]:
    found = _NAME.fullmatch(text)
    return (found[1], found[2].strip()) if found else (None, text.strip())


def parse_spec(text: str, type_: Type) -> Any:
    """A TensorSpec if the declared type holds tensors, else the literal's value."""
    if text == "None" and NONE in (type_, *type_.args):
        return None
    if any(part.kind in ("tensor", "any") for part in type_.walk()):
        return parse_tensor(text)
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        value = {"true": True, "false": False}.get(text, text)
    if _fits(value, type_):
        return value
    if _fits(text, type_):  # the shell has taken the quotes away
        return text
    raise UsageError(f"{text!r} is no Python literal of the declared type, {type_}")


def parse_tensor(text: str) -> TensorSpec:
    shape, *rest = (part.strip() for part in text.lower().split(":"))
    if len(rest) > 2:
        raise _bad(text, "it has too many colons")
    dtype = _dtype(rest[0], text) if rest else None
    bounds = _bounds(rest[1], dtype, text) if rest[1:] else None
    return TensorSpec(_shape(shape, text), dtype, bounds)


def _shape(shape: str, text: str) -> tuple[int | None, ...]:
    if bracketed := _BRACKETS.fullmatch(shape):
        shape = "".join(filter(None, bracketed.groups())).strip()
        if not shape:
            return ()
    sizes: list[int | None] = []
    for size in re.split(r"\s*[,x×*]\s*|\s+", shape.removesuffix(",").strip()):
        if size not in _FREE and not re.fullmatch("[0-9]{1,10}", size):
            raise _bad(text, f"{size!r} is no size")
        sizes.append(None if size in _FREE else int(size))
    if math.prod(filter(None, sizes)) > _MAX_ELEMENTS:
        raise _bad(text, f"it has more than {_MAX_ELEMENTS:,} elements")
    return tuple(sizes)


def _dtype(name: str, text: str) -> str:
    name = re.sub(r"^(torch|paddle|numpy|np)\.", "", name)
    if name not in _DTYPES:
        known = ", ".join(dtypes.BY_CODE.values())
        raise _bad(text, f"{name!r} is no dtype, which is one of {known}")
    return _DTYPES[name]


def _bounds(bounds: str, dtype: str | None, text: str) -> tuple[float, float]:
    number = int if dtype in (*dtypes.INTEGERS, "bool") else float
    try:
        low, high = map(number, bounds.split(".."))
    except ValueError:
        raise _bad(text, f"{bounds!r} is no range of {dtype}") from None
    if not -(2**63) <= low <= high < 2**63:
        raise _bad(text, "LOW and HIGH must be finite, and in that order")
    return low, high


def _bad(text: str, cause: str) -> UsageError:
    return UsageError(f"cannot read the input {text!r}: {cause}. Write {FORM}")


def _fits(value: Any, type_: Type) -> bool:
    kind, inner = type_.kind, type_.args
    if kind == "union":
        return any(_fits(value, member) for member in inner)
    if kind == "list":
        return type(value) in (list, tuple) and all(_fits(v, inner[0]) for v in value)
    if kind == "tuple":
        is_whole = type(value) in (list, tuple) and len(value) == len(inner)
        return is_whole and all(map(_fits, value, inner))
    if kind == "dict":
        pairs = value.items() if type(value) is dict else [None]
        return all(_fits(pair, Type("tuple", inner)) for pair in pairs)
    return type(value) in _PYTHON_TYPES.get(kind, ())
