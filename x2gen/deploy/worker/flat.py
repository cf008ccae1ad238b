"""A model as a deployed one is called: with a list of tensors, for a list of tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import paddle

from x2gen.deploy.worker.sizes import scalar
from x2gen.harness.values import Array, mapped, placed_leaves

_NUMBERS = {bool: "bool", int: "int64", float: "float64"}


class Flat(paddle.nn.Layer):
    """`arguments` has an Array in the place of each input."""

    def __init__(self, model: paddle.nn.Layer, arguments: dict[str, Any]) -> None:
        super().__init__()
        self.model = model
        self.calling = Calling(arguments)
        self.eval()

    def forward(self, inputs: list[paddle.Tensor]) -> list[paddle.Tensor]:
        result = self.model(**self.calling.filled(inputs))
        return self.calling.outputs(result, inputs)


class Calling:
    """What `to_static` must leave as plain Python."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self.arguments = arguments
        self.guarded: Callable[..., Any] = lambda inputs, outputs: outputs
        self.places: list[str] = []  # where each output was in the last result
        self.twins: list[int] = []  # how many earlier outputs equalled each
        self.numbers: dict[str, str] = {}  # the dtype of those that were no tensors

    @paddle.jit.not_to_static
    def filled(self, inputs: list[paddle.Tensor]) -> dict[str, Any]:
        rest = iter(inputs)
        return mapped(self.arguments, lambda v: next(rest) if type(v) is Array else v)

    @paddle.jit.not_to_static
    def outputs(self, result: Any, inputs: list[Any]) -> list[paddle.Tensor]:
        found = {
            place: self._as_tensor(place, value)
            for place, value in placed_leaves(result, "result")
            if paddle.is_tensor(value) or type(value) in _NUMBERS
        }
        if paddle.in_dynamic_mode():
            self.places = list(found)
            data = [tensor.numpy().tobytes() for tensor in found.values()]
            self.twins = [data[:index].count(one) for index, one in enumerate(data)]
        elif list(found) != self.places:
            raise TypeError(f"the graph gives {list(found)}, and not {self.places}")
        outputs = self.guarded(inputs, list(found.values()))
        return list(map(_copied, outputs, self.twins))

    def _as_tensor(self, place: str, value: Any) -> paddle.Tensor:
        if not paddle.is_tensor(value):
            return paddle.full(
                [], value, self.numbers.setdefault(place, _NUMBERS[type(value)])
            )
        if place in self.numbers:  # a free size, or what follows from one
            value = scalar(value.astype(self.numbers[place]))
        return value


def _copied(tensor: paddle.Tensor, twins: int) -> paddle.Tensor:
    """`jit.save` takes a last `x + 1` for `x`; the predictor loses one of two twins."""
    for _ in range(1 + twins):
        tensor = paddle.assign(tensor)
    is_scalar = isinstance(tensor, paddle.pir.Value) and not tensor.ndim
    return scalar(tensor) if is_scalar else tensor
