"""Match what the user gives to a method's arguments."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from x2gen.errors import UsageError
from x2gen.ir.graph import Function
from x2gen.ir.types import NONE, Type
from x2gen.verify.input_files import read_inputs
from x2gen.verify.spec import parse_spec, split_name

# An argument's name, then an index or key for each container that leads to a part.
Slot = tuple[Any, ...]


def arguments_of(method: Function) -> dict[str, Type]:
    return {param.name: param.type for param in method.params[1:]}


def required(type_: Type) -> Type:
    """What an optional holds when it is not None."""
    is_union = type_.kind == "union"
    return next(arg for arg in type_.args if arg != NONE) if is_union else type_


def given_arguments(
    method: Function, specs: Sequence[str], inputs: Any
) -> dict[Slot, Any]:
    """Values and TensorSpecs. A spec wins over `inputs`."""
    types = arguments_of(method)
    if isinstance(inputs, str | os.PathLike):
        inputs = read_inputs(Path(inputs))
    found = {} if inputs is None else _by_name(_as_torch(inputs), types)
    values = {_slot(name, types)[0]: value for name, value in found.items()}
    parts = list(map(split_name, specs))
    taken = {slot[0] for slot in values} | {n.split(".")[0] for n, _ in parts if n}
    unnamed = (name for name in types if name not in taken)
    repeated: dict[Slot, list[Any]] = {}
    for name, text in parts:
        name = name or next(unnamed, None)
        if name is None:
            raise UsageError(f"too many inputs: {_expected(types)}")
        slot, type_ = _slot(name, types)
        repeated.setdefault(slot, []).append(parse_spec(text, type_))
        if repeated[slot][1:] and required(type_).kind not in ("list", "tuple"):
            raise UsageError(f"the input {name} is given twice")
    for slot, items in repeated.items():
        values.pop(slot, None)
        several = {(*slot, index): item for index, item in enumerate(items)}
        values |= several if items[1:] else {slot: items[0]}
    return values


def _expected(types: dict[str, Type]) -> str:
    listed = ", ".join(f"{name}: {type_}" for name, type_ in types.items())
    return f"the model takes ({listed})"


def _slot(name: Any, types: dict[str, Type]) -> tuple[Slot, Type]:
    """Read `x`, `state.0` or `batch.image`."""
    first, *steps = str(name).split(".")
    if first not in types:
        raise UsageError(f"there is no argument {first!r}: {_expected(types)}")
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


def _by_name(inputs: Any, types: dict[str, Type]) -> dict[Any, Any]:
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
        raise UsageError(f"too many inputs: {_expected(types)}")
    return dict(zip(types, inputs))


def _as_torch(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_torch(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_as_torch, value))
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biufc":
            raise UsageError(f"an input of dtype {value.dtype} is no tensor")
        return torch.from_numpy(value.astype(value.dtype.newbyteorder("="), "C"))
    return value.detach().cpu() if isinstance(value, torch.Tensor) else value
