"""Find inputs that the model takes, and what it gives for them in dygraph."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import paddle

from x2gen.deploy.inputs import Inputs
from x2gen.deploy.messages import Tensors
from x2gen.deploy.shapes import Shapes
from x2gen.deploy.worker import attributes
from x2gen.deploy.worker.attributes import Place
from x2gen.deploy.worker.flat import Flat
from x2gen.harness.values import mapped
from x2gen.harness.worker import packages

CALLS_IN_A_ROW = 3
State = dict[Place, Any]  # with Arrays for tensors


@dataclass
class EagerCall:
    inputs: Tensors
    results: Tensors
    state: State  # after the call


def called(
    flat: Flat, model: paddle.nn.Layer, inputs: Tensors, seed: int = 0
) -> Tensors:
    paddle.seed(seed)
    with paddle.no_grad():
        return packages.as_arrays(flat(model, packages.as_tensors([*inputs.values()])))


class Dygraph:
    """The package's model. Each use starts from the state that it is loaded in."""

    def __init__(self, load: Callable[[], Any], model: Any, inputs: Inputs) -> None:
        self.load, self.inputs, self.flat = load, inputs, Flat(inputs)
        self.model, self.start = model.eval(), attributes.fingerprint(model)
        self.changes = False  # whether a call has changed the model
        self.afterwards: list[State] = []  # its fingerprint after each first call

    def fresh(self) -> paddle.nn.Layer:
        if self.model is not None and attributes.fingerprint(self.model) != self.start:
            self.model, self.changes = None, True
        if self.model is None:
            self.model = self.load().eval()
            self.start = attributes.fingerprint(self.model)
        return self.model

    def first_that_runs(self, options: list[Shapes], seed: int) -> EagerCall:
        """If no shapes will do, the error is that of the first."""
        errors: list[Exception] = []
        for shapes in options:
            given = self.inputs.drawn(shapes, seed)
            try:
                results = called(self.flat, self.fresh(), given)
                self.afterwards.append(attributes.fingerprint(self.model))
                return EagerCall(given, results, {})
            except Exception as error:  # any operator may reject a size
                errors.append(error)
        raise errors[0] if errors else ValueError("there is no other size")

    def in_a_row(
        self, first: EagerCall, places: Collection[Place]
    ) -> Iterator[EagerCall]:
        """Calls of one model, with other values in each."""
        model, given = self.fresh(), first.inputs
        shapes = {name: array.data.shape for name, array in given.items()}
        for seed in range(CALLS_IN_A_ROW):
            results = called(self.flat, model, given)
            yield EagerCall(given, results, state_of(model, places))
            given = self.inputs.drawn(shapes, 10 + seed)


def state_of(model: paddle.nn.Layer, places: Collection[Place]) -> State:
    """A tensor that is held twice is one Array."""
    arrays: dict[int, Any] = {}

    def leaf(value: Any) -> Any:
        if not paddle.is_tensor(value):
            return value
        return arrays.setdefault(id(value), packages.as_arrays(value))

    held = attributes.values(attributes.owners(model))
    return {place: mapped(value, leaf) for place, value in held if place in places}
