"""Parse `[NAME=]SHAPE[:DTYPE[:LOW..HIGH]]`, and literals for other arguments."""

from __future__ import annotations

import ast
import math
import re
from dataclasses import dataclass, replace
from typing import Any

from x2gen.errors import UsageError
from x2gen.ir import dtypes
from x2gen.ir.types import NONE, Type

FORM = "[NAME=]SHAPE[:DTYPE[:LOW..HIGH]], as in 1x3x224x224 or ids=2,16:int64:0..1000"
_MAX_ELEMENTS = 2**31
_NAME = re.compile(r"\s*([^\W\d][\w.]*)\s*=(.*)", re.DOTALL)
_BRACKETS = re.compile(r"(?i)(?:torch\.size)?\(\[(.*)\]\)|\[(.*)\]|\((.*)\)", re.DOTALL)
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
    names: tuple[str, ...] = ()  # if an axis has one: for each, "" or a sum such as P+T

    def __str__(self) -> str:
        axes = zip(self.shape, self.names or [""] * len(self.shape))
        texts = (name or "?" if size is None else str(size) for size, name in axes)
        sizes = ("," if self.names else "x").join(texts)
        bounds = self.bounds and "..".join(map(repr, self.bounds))
        return ":".join(filter(None, [sizes or "[]", self.dtype, bounds]))


def names_in(total: str) -> list[str]:
    return [term for term in total.split("+") if not term.isdecimal()]


def size_of(total: str, sizes: dict[str, int]) -> int:
    return sum(int(t) if t.isdecimal() else sizes[t] for t in total.split("+"))


def numbered(spec: TensorSpec, sizes: dict[str, int]) -> TensorSpec:
    """With a usual number for each name. `sizes` has those that were chosen before."""
    shape = list(spec.shape)
    for axis, total in enumerate(spec.names):
        if total:
            usual = 2 if not axis else 224 if len(shape) == 4 and spec.names[3] else 8
            sizes.update({name: sizes.get(name, usual) for name in names_in(total)})
            shape[axis] = size_of(total, sizes)
    return replace(spec, shape=tuple(shape), names=())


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
    shape, *rest = (part.strip() for part in text.split(":"))
    rest = [part.lower() for part in rest]
    if len(rest) > 2:
        raise _bad(text, "it has too many colons")
    dtype = _dtype(rest[0], text) if rest else None
    bounds = _bounds(rest[1], dtype, text) if rest[1:] else None
    axes = _axes(shape, text)
    sizes = tuple(int(size) if size.isdecimal() else None for size in axes)
    if math.prod(filter(None, sizes)) > _MAX_ELEMENTS:
        raise _bad(text, f"it has more than {_MAX_ELEMENTS:,} elements")
    names = tuple("" if _is_plain(size) else size for size in axes)
    return TensorSpec(sizes, dtype, bounds, names if any(names) else ())


def _is_plain(size: str) -> bool:
    return size.lower() in _FREE or bool(re.fullmatch("[0-9]{1,10}", size))


def _axes(shape: str, text: str) -> list[str]:
    if bracketed := _BRACKETS.fullmatch(shape):
        shape = "".join(filter(None, bracketed.groups())).strip()
        if not shape:
            return []
    has_commas, shape = "," in shape, shape.removesuffix(",").strip()
    if all(map(_is_plain, axes := re.split(r"\s*[,xX×*]\s*|\s+", shape))):
        return axes
    # Only between commas can a name hold an x.
    axes = re.split(r"\s*,\s*" if has_commas else r"\s*[x×*]\s*", shape)
    axes = [re.sub(r"\s*\+\s*", "+", size) for size in axes]
    name = r"(?!SHAPE$)" + (r"[A-Za-z_]\w*" if has_commas else r"[A-Z][A-Z0-9_]*")
    term = f"({name}|[0-9]{{1,6}})"
    for size in axes:
        is_sum = re.fullmatch(rf"{term}(\+{term})*", size) and names_in(size)
        if not (is_sum or _is_plain(size)):
            raise _bad(text, f"{size!r} is no size, nor a name or a sum such as P+T")
    return axes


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
