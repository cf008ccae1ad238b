"""Take `forward`'s nested arguments apart, and put its nested result together."""

from __future__ import annotations

import dataclasses
from collections import defaultdict, namedtuple
from collections.abc import Iterator
from typing import Any

from x2gen.errors import ConversionError
from x2gen.ir import types
from x2gen.ir.graph import Operand, Value, const
from x2gen.ir.schema import made_schema
from x2gen.ir.types import Type
from x2gen.parser.exported.builder import Builder
from x2gen.parser.exported.stand_ins import Fields


@dataclasses.dataclass
class Part:
    """An argument, or something inside one. `text` is how Python code reaches it."""

    value: Value
    text: str
    parts: dict[Any, Part]  # by index or key
    example: Any = None  # only a leaf has one

    @property
    def is_leaf(self) -> bool:
        return self.value.type.kind not in ("tuple", "list", "dict")

    def walk(self) -> Iterator[Part]:
        yield self
        for part in self.parts.values():
            yield from part.walk()


def argument(spec: Any, text: str, leaves: Iterator[tuple[Value, Any]]) -> Part:
    """`leaves` gives the value and the example of each input of the graph."""
    if spec.is_leaf():
        value, example = next(leaves)
        return Part(value, text, {}, example)
    parts = {
        key: argument(child, f"{text}[{key!r}]", leaves)
        for key, child in zip(_keys(spec), spec.children())
    }
    inner = [part.value.type for part in parts.values()]
    return Part(Value(_type(spec, inner)), text, parts)


def unpack(builder: Builder, whole: Part) -> None:
    """One level of it."""
    kind, values = whole.value.type.kind, [p.value for p in whole.parts.values()]
    if kind == "dict":
        schema = made_schema("aten::__getitem__", "self&", "key", plain=True)
        for key, value in zip(whole.parts, values):
            value.name = key if isinstance(key, str) else ""
            builder.add(schema, [whole.value, const(key)], value)
    elif values:
        numbered = (f"{whole.value.name or 'item'}_{key}" for key in whole.parts)
        for value, name in zip(values, whole.value.type.fields or numbered):
            value.name = name
        schema = made_schema(f"prim::{kind.title()}Unpack", plain=True)
        builder.add(schema, [whole.value], *values)


def result(builder: Builder, spec: Any, leaves: Iterator[Any]) -> Operand:
    if spec.is_leaf():
        return builder.operand(next(leaves))
    items = [result(builder, child, leaves) for child in spec.children()]
    items += [const(None)] * len(_fields(spec)[len(items) :])
    type_ = _type(spec, [item.type for item in items])
    if type_.kind == "dict":
        items = [x for pair in zip(map(const, _keys(spec)), items) for x in pair]
    return builder.plain(f"prim::{type_.kind.title()}Construct", items, type_)


def as_plain(spec: Any, leaves: Iterator[Any]) -> Any:
    """The leaves in the containers that the package has in place of the source's."""
    if spec.is_leaf():
        return next(leaves)
    items = [as_plain(child, leaves) for child in spec.children()]
    if fields := _fields(spec):
        named = namedtuple("Result", fields)  # type: ignore[misc]
        return named(*items, *[None] * len(fields[len(items) :]))
    if issubclass(spec.type, dict):
        return dict(zip(_keys(spec), items))
    return items if issubclass(spec.type, list) else tuple(items)


def leaves_of(spec: Any, value: Any) -> Iterator[Any]:
    if spec.is_leaf():
        yield value
    for index, (key, child) in enumerate(zip(_keys(spec), spec.children())):
        is_object = not isinstance(value, dict | list | tuple)
        item = getattr(value, _fields(spec)[index]) if is_object else value[key]
        yield from leaves_of(child, item)


def _type(spec: Any, inner: list[Type]) -> Type:
    if fields := _fields(spec):
        owner = spec.context if spec.type is namedtuple else spec.type
        short = "Result" if owner is Fields else owner.__name__
        name = f"{'.'.join(fields)}.{short[:1].upper()}{short[1:]}"
        return Type("tuple", tuple(inner), name, fields[: len(inner)])
    if issubclass(spec.type, tuple):
        return Type("tuple", tuple(inner))
    if issubclass(spec.type, list):
        return types.list_of(types.any_of(inner))
    keys = _keys(spec)
    if issubclass(spec.type, dict) and all(type(key) in (str, int) for key in keys):
        return Type(
            "dict", (types.any_of(map(types.type_of, keys)), types.any_of(inner))
        )
    raise ConversionError(
        f"forward takes or returns a {spec.type.__name__}, which Paddle code cannot "
        "build: export a wrapper that uses tuples, lists and dicts with plain keys"
    )


def _keys(spec: Any) -> list[Any]:
    if spec.type is defaultdict:
        return list(spec.context[1])
    is_dict = isinstance(spec.type, type) and issubclass(spec.type, dict)
    return list(spec.context if is_dict else range(spec.num_children))


def _fields(spec: Any) -> tuple[str, ...]:
    """Those of a named tuple or a dataclass, whose unset ones come last."""
    if spec.type is namedtuple:
        return tuple(spec.context._fields)
    if issubclass(spec.type, dict):
        return ()
    if spec.type is Fields or dataclasses.is_dataclass(spec.type):
        return tuple(name for names in spec.context for name in names)
    return (
        getattr(spec.type, "__match_args__", ()) if issubclass(spec.type, tuple) else ()
    )
