"""A model as a deployed one is called: with a list of tensors, for a list of tensors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import paddle
from paddle.jit.dy2static import Call, Ld

from x2gen.deploy.inputs import Inputs
from x2gen.deploy.worker import sizes
from x2gen.harness.values import Array, mapped, placed_leaves

NUMBERS = {bool: "bool", int: "int64", float: "float64"}


class Flat:
    def __init__(self, inputs: Inputs) -> None:
        self.method, self.arguments = inputs.method, inputs.arguments
        self.names: dict[str, str] = {}  # of the outputs, by their place in the result
        self.numbers: dict[str, str] = {}  # the dtype of those that were no tensors

    def __call__(self, model: paddle.nn.Layer, inputs: list[Any]) -> dict[str, Any]:
        """The result's tensors and numbers, by their place in it."""
        rest = iter(inputs)
        given = mapped(self.arguments, lambda v: next(rest) if type(v) is Array else v)
        method = model if self.method == "forward" else getattr(model, self.method)
        result = (method if paddle.in_dynamic_mode() else Call(method))(**given)
        found = {}
        for (place, value), name in zip(
            placed_leaves(result, "result"), _names(result)
        ):
            if type(value) in NUMBERS:
                self.numbers.setdefault(place, NUMBERS[type(value)])
            elif not paddle.is_tensor(value):
                continue
            value = Ld(value)  # a container holds a tensor as it was before any write
            self.names.setdefault(place, name)
            is_number = place in self.numbers  # a free size is a tensor in a graph
            found[place] = as_tensor(value, self.numbers[place]) if is_number else value
        return found


def as_tensor(number: Any, dtype: str) -> Any:
    tensor = sizes.widened(number, dtype)
    return sizes.scalar(tensor) if tensor.ndim else tensor


def _names(value: Any, start: str = "") -> Iterator[str]:
    """For each leaf, its keys and fields. A result without any is the `output`."""
    if not isinstance(value, dict | list | tuple):
        yield start or "output"
        return
    fields = getattr(value, "_fields", range(len(value)))
    for key, item in value.items() if isinstance(value, dict) else zip(fields, value):
        is_named = not start and isinstance(key, str) and key.isidentifier()
        yield from _names(item, str(key) if is_named else f"{start or 'output'}.{key}")
