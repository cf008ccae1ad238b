"""From `--input` specs to the model's arguments, and to the sizes that are tried."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from x2gen.errors import UsageError
from x2gen.harness.slots import (
    Slot,
    as_declared,
    expected,
    keys_given,
    required,
    spelled,
    with_specs,
)
from x2gen.harness.spec import TensorSpec
from x2gen.harness.values import Array
from x2gen.ir.types import Type

Shapes = list[list[int]]  # one for each input
# For a free axis that is not the first. The small ones would not suit an image.
_LENGTHS = (8, 16, 64, 512, 1024, 4096, 16000)
_SIDES = (64, 96, 128, 160, 224, 256, 32, 512)
_MAX_ELEMENTS = 2**24


@dataclass
class Inputs:
    """`arguments` has an Array in the place of each of `tensors`, in their order."""

    arguments: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, TensorSpec] = field(default_factory=dict)

    def is_resized(self, shapes: Shapes, taken: Shapes) -> bool:
        """Whether every free axis has another size."""
        axes = zip(self.tensors.values(), shapes, taken)
        found = (size for spec, *both in axes for size in zip(spec.shape, *both))
        return all(new != old for given, new, old in found if given is None)

    def shapes(self, batches: Sequence[int]) -> list[Shapes]:
        """To be tried in turn. Last come those where a first axis is no batch."""
        specs = self.tensors.values()
        usual = _SIDES if any(len(spec.shape) > 3 for spec in specs) else _LENGTHS
        found: list[Shapes] = []
        for first, other in [*itertools.product(batches, usual), *zip(usual, usual)]:
            shapes = [list(_sized(spec, first, other)) for spec in specs]
            is_small = max(map(math.prod, shapes)) <= _MAX_ELEMENTS or other < 100
            if shapes not in found and is_small:
                found.append(shapes)
        return found


def sizes(call: dict[str, Array]) -> str:
    shapes = ("x".join(map(str, array.data.shape)) or "[]" for array in call.values())
    return " ".join(f"{name}={shape}" for name, shape in zip(call, shapes))


def _sized(spec: TensorSpec, first: int, other: int) -> Iterator[int]:
    for axis, size in enumerate(spec.shape):
        yield size if size is not None else other if axis else first


def match_inputs(
    specs: Sequence[str], types: dict[str, Type], optional: set[str], dtype: str
) -> Inputs:
    """`optional` names the arguments with defaults; `dtype` is the model's own."""
    given = with_specs({}, specs, types)
    inputs = Inputs()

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
