"""Match `--input` specs to arguments and their parts, without importing torch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from x2gen.errors import UsageError
from x2gen.harness.spec import parse_spec, split_name
from x2gen.harness.values import named_tuple
from x2gen.ir.types import NONE, Type

# An argument's name, then an index or key for each container that leads to a part.
Slot = tuple[Any, ...]


def required(type_: Type) -> Type:
    """What an optional holds when it is not None."""
    is_union = type_.kind == "union"
    return next(arg for arg in type_.args if arg != NONE) if is_union else type_


def with_specs(
    values: dict[Slot, Any], specs: Sequence[str], types: dict[str, Type]
) -> dict[Slot, Any]:
    """Add TensorSpecs and literals. One without a name takes the next free argument."""
    values = dict(values)
    parts = list(map(split_name, specs))
    taken = {slot[0] for slot in values} | {n.split(".")[0] for n, _ in parts if n}
    unnamed = (name for name in types if name not in taken)
    repeated: dict[Slot, list[Any]] = {}
    for name, text in parts:
        name = name or next(unnamed, None)
        if name is None:
            raise UsageError(f"too many inputs: {expected(types)}")
        slot, type_ = find_slot(name, types)
        repeated.setdefault(slot, []).append(parse_spec(text, type_))
        if repeated[slot][1:] and required(type_).kind not in ("list", "tuple"):
            raise UsageError(f"the input {name} is given twice")
    for slot, items in repeated.items():
        values.pop(slot, None)
        several = {(*slot, index): item for index, item in enumerate(items)}
        values |= several if items[1:] else {slot: items[0]}
    return values


def by_name(inputs: Any, types: dict[str, Type]) -> dict[Any, Any]:
    """A container holds the arguments, unless it fits the first one itself."""
    kinds = [required(type_).kind for type_ in types.values()] or ["none"]
    if isinstance(inputs, dict):
        names = {str(key).split(".")[0] for key in inputs}
        if kinds[0] != "dict" or names <= types.keys():
            return inputs
    is_sequence = isinstance(inputs, tuple | list)
    is_first = is_sequence and kinds[0] in ("list", "tuple")
    if not is_sequence or (is_first and not isinstance([*inputs, 0][0], tuple | list)):
        inputs = [inputs]
    if len(inputs) > len(types):
        raise UsageError(f"too many inputs: {expected(types)}")
    return dict(zip(types, inputs))


def expected(types: dict[str, Type]) -> str:
    listed = ", ".join(f"{name}: {type_}" for name, type_ in types.items())
    return f"the model takes ({listed})"


def find_slot(name: Any, types: dict[str, Type]) -> tuple[Slot, Type]:
    """Read `x`, `state.0` or `batch.image`."""
    first, *steps = str(name).split(".")
    if first not in types:
        raise UsageError(f"there is no argument {first!r}: {expected(types)}")
    slot: Slot = (first,)
    type_ = types[first]
    for step in steps:
        outer = required(type_)
        key: Any = int(step) if step.isdecimal() else step
        key = outer.fields.index(key) if key in outer.fields else key
        if outer.kind == "dict":
            key = step if outer.args[0].kind == "str" else key
        elif not isinstance(key, int) or outer.kind not in ("list", "tuple"):
            raise UsageError(f"{name} names no part of a {type_}")
        elif outer.kind == "tuple" and key >= len(outer.args):
            raise UsageError(f"{name} is past the end of a {type_}")
        slot += (key,)
        type_ = outer.args[key if outer.kind == "tuple" else -1]
    return slot, type_


def spelled(slot: Slot) -> str:
    return ".".join(map(str, slot))


def keys_given(given: dict[Slot, Any], slot: Slot) -> list[Any]:
    """Of the parts of `slot`."""
    return [part[len(slot)] for part in given if part[:-1][: len(slot)] == slot]


def as_declared(value: Any, type_: Type) -> Any:
    """Convert as TorchScript would on a call, since Python will not."""
    members = [member for member in type_.args if member != NONE]
    if type_.kind == "union" and len(members) == 1:
        return as_declared(value, members[0])
    if type_.kind in ("int", "float", "bool") and hasattr(value, "numel"):
        value = value.item() if value.numel() == 1 else value
    if type_.kind == "float" and isinstance(value, int):
        return float(value)
    if type_.kind == "list" and isinstance(value, list | tuple):
        return [as_declared(item, type_.args[0]) for item in value]
    if type_.kind == "tuple" and isinstance(value, list | tuple):
        if len(value) == len(type_.args):
            items = tuple(map(as_declared, value, type_.args))
            return named_tuple(type_.fields, items) if type_.fields else items
    return value
