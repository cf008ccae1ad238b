"""From specs, real inputs and what the package knows, to the model's arguments."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from x2gen.deploy.shapes import Shapes
from x2gen.errors import UsageError
from x2gen.harness.drawing import draw
from x2gen.harness.slots import (
    Slot,
    as_declared,
    by_name,
    expected,
    find_slot,
    keys_given,
    required,
    spelled,
    with_specs,
)
from x2gen.harness.spec import TensorSpec, split_name
from x2gen.harness.values import Array, leaves
from x2gen.ir.types import Type

NEW = "new_"  # before the name of an output that would be an input's


@dataclass(frozen=True)
class InputRequest:
    """What the user says of a method's inputs, and what the package knows of them."""

    method: str = ""
    specs: Sequence[str] = ()
    values: Any = None  # real inputs, with Arrays
    known: list[str] = field(default_factory=list)
    example: list[str] = field(default_factory=list)
    also: list[Shapes] = field(default_factory=list)  # further sizes to check
    is_step: bool = False  # of a generator
    empty: dict[str, Array] = field(default_factory=dict)  # a generator's first cache


@dataclass
class Inputs:
    """`arguments` has an Array in the place of each of `tensors`, in their order."""

    method: str
    arguments: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, TensorSpec] = field(default_factory=dict)
    start: Shapes = field(default_factory=dict)  # those that the model is known to take
    real: dict[str, Array] = field(default_factory=dict)

    def drawn(self, shapes: Shapes, seed: int) -> dict[str, Array]:
        """Real inputs are cut or repeated to fit."""
        generator, found = np.random.default_rng(seed), {}
        for name, spec in self.tensors.items():
            found[name] = draw(spec, list(shapes[name]), generator)
            if name in self.real and (data := self.real[name].data).size:
                for axis, size in enumerate(shapes[name]):
                    data = data.take(range(size), axis, mode="wrap")
                found[name].data = np.asarray(data, found[name].data.dtype)
        return found


def unique(name: str, taken: Collection[str]) -> str:
    return unique(NEW + name, taken) if name in taken else name


def sizes(call: dict[str, Array]) -> str:
    shapes = ("x".join(map(str, array.data.shape)) or "[]" for array in call.values())
    return " ".join(f"{name}={shape}" for name, shape in zip(call, shapes))


def match_inputs(
    signature: InputRequest, types: dict[str, Type], optional: set[str], dtype: str
) -> Inputs:
    """`optional` names the arguments with defaults; `dtype` is the model's own."""
    inputs = Inputs(signature.method)
    given = _given(signature, types, optional, inputs)

    def value(slot: Slot, type_: Type, spec: TensorSpec | None) -> Any:
        found: Any = given.get(slot, spec)
        if slot in given and not isinstance(found, TensorSpec):
            return as_declared(found, type_)
        type_, name = required(type_), spelled(slot)
        keys = keys_given(given, slot)
        if not found and not keys or type_.kind == "dict" and not keys:
            part = ".KEY" * (type_.kind == "dict")
            raise UsageError(f"give --input {name}{part}=...: {expected(types)}")
        if type_.kind == "dict":
            inner = type_.args[1]
            return {k: value((*slot, k), inner, found) for k in dict.fromkeys(keys)}
        if type_.kind == "list":
            indices = range(max(keys, default=0) + 1)
            return [value((*slot, i), type_.args[0], found) for i in indices]
        if type_.kind == "tuple":
            items = [value((*slot, i), t, found) for i, t in enumerate(type_.args)]
            return as_declared(items, type_)
        if type_.kind not in ("tensor", "any"):
            raise UsageError(f"give --input {name}=VALUE: it is a {type_}")
        inputs.tensors[name] = replace(found, dtype=found.dtype or dtype)
        return Array(np.empty(0), "")

    for name, type_ in types.items():
        if name not in optional or any(slot[0] == name for slot in given):
            inputs.arguments[name] = value((name,), type_, None)
    if not inputs.tensors:
        raise UsageError(f"no input is a tensor: {expected(types)}")
    return inputs


def _given(
    signature: InputRequest, types: dict[str, Type], optional: set[str], inputs: Inputs
) -> dict[Slot, Any]:
    """Specs and literals. What the user leaves open comes from the package."""
    given = with_specs({}, signature.specs, types)
    values = {} if signature.values is None else by_name(signature.values, types)
    real = dict(
        part for k, v in values.items() for part in _parts(find_slot(k, types)[0], v)
    )
    named = {slot[0] for slot in given}
    filled = {slot[0] for slot in real}
    wanted = (
        types.keys() - optional | filled if named | filled else types.keys()
    ) - named
    known, example = (
        with_specs({}, [s for s in specs if _argument(s) in wanted], types)
        for specs in (signature.known, signature.example)
    )
    for slot, spec in known.items():
        if slot[0] not in filled:
            given[slot] = spec
        if isinstance(example.get(slot), TensorSpec) and not named | filled:
            inputs.start[spelled(slot)] = example[slot].shape
    for slot, value in real.items():
        if not isinstance(value, Array):
            given.setdefault(slot, value)
            continue
        name, shape = spelled(slot), value.data.shape
        own = [given[slot[:n]] for n in range(len(slot), 0, -1) if slot[:n] in given]
        if own and not _fits(own[0], shape):
            raise UsageError(f"--inputs has {name} as {value}, which is not {own[0]}")
        options: Any = *own, known.get(slot), TensorSpec(shape)
        spec = next(option for option in options if _fits(option, shape))
        given[slot] = replace(spec, dtype=spec.dtype or value.dtype)
        inputs.real[name], inputs.start[name] = value, shape
    return given


def _argument(spec: str) -> str:
    return (split_name(spec)[0] or "").split(".")[0]


def _parts(slot: Slot, value: Any) -> Iterator[tuple[Slot, Any]]:
    """A container without tensors is one part."""
    if isinstance(value, Array) or not any(type(x) is Array for x in leaves(value)):
        yield slot, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _parts((*slot, key), item)


def _fits(spec: Any, shape: tuple[int, ...]) -> bool:
    if not isinstance(spec, TensorSpec) or len(spec.shape) != len(shape):
        return False
    return all(wanted in (None, size) for wanted, size in zip(spec.shape, shape))
