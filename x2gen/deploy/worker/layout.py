"""Which inputs and outputs stand for a model's state, from what dygraph showed of it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import paddle

from x2gen.deploy.inputs import unique
from x2gen.deploy.messages import Tensors
from x2gen.deploy.worker.attributes import Place, spelled
from x2gen.deploy.worker.dygraph import State
from x2gen.deploy.worker.sizes import is_number
from x2gen.harness.spec import TensorSpec
from x2gen.harness.values import Array, leaves, mapped


class Unsteady(Exception):
    """An attribute that no fixed set of tensors can stand for."""

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.place = place


@dataclass(frozen=True)
class Fed:
    """A tensor or a number that is an input."""

    name: str
    is_number: bool


@dataclass
class StateLayout:
    held: State = field(default_factory=dict)  # with a Fed for each leaf that changes
    forms: State = field(default_factory=dict)
    specs: dict[str, TensorSpec] = field(default_factory=dict)
    initial: Tensors = field(default_factory=dict)
    # The name of a flag, if the first call finds the state in another form.
    started: str = ""

    def outputs(self, state: State) -> Tensors:
        """What the graph must give where dygraph has `state`."""
        found = {self.started: Array.of(True)} if self.started else {}
        for _, leaf, value in self.paired(state):
            if isinstance(leaf, Fed):
                found[leaf.name] = _as_array(value)
        return found

    def paired(self, state: State) -> Iterator[tuple[Place, Any, Any]]:
        for place, held in self.held.items():
            if form(state[place]) != self.forms[place]:
                raise Unsteady(place)
            yield from ((place, *p) for p in zip(leaves(held), leaves(state[place])))


def form(value: Any) -> Any:
    """What no branch can change: containers, dtypes and ranks."""

    def leaf(item: Any) -> Any:
        if is_number(item):
            return float
        if isinstance(item, Array):
            return item.dtype, item.data.ndim
        if paddle.is_tensor(item):
            found = paddle.base.data_feeder.convert_dtype(item.dtype), item.ndim
            return found[0].replace("uint16", "bfloat16"), found[1]
        return item

    return mapped(value, leaf)


def lay_out(
    fresh: State, later: list[State], varying: Collection[Place], taken: Collection[str]
) -> StateLayout:
    """A number that is the same after each call is a constant, unless it is `varying`."""
    layout = StateLayout(
        forms={place: form(value) for place, value in later[0].items()}
    )
    for place, own in layout.forms.items():
        if any(form(state[place]) != own for state in later):
            raise Unsteady(place)
    is_like = all(form(fresh[place]) == own for place, own in layout.forms.items())
    seen = [fresh, *later] if is_like else later
    fed: dict[tuple[int, ...], Fed] = {}
    for place in layout.forms:
        columns = list(zip(*(leaves(state[place]) for state in seen)))
        parts = []
        for index, column in enumerate(columns):
            first = column[0]
            if isinstance(first, Array):
                key = tuple(map(id, column))
            elif is_number(first) and (place in varying or len({*column}) > 1):
                key = (len(fed),)
            else:
                parts.append(first)
                continue
            if key not in fed:
                name = f"state.{spelled(place)}" + f".{index}" * (len(columns) > 1)
                fed[key] = Fed(unique(name, taken), not isinstance(first, Array))
                _add(layout, fed[key].name, list(map(_as_array, column)), is_like)
            parts.append(fed[key])
        layout.held[place] = refilled(later[0][place], parts)
    if not is_like:
        layout.started = unique("state.started", [*taken, *layout.specs])
        _add(layout, layout.started, [Array.of(False)], True)
    return layout


def refilled(value: Any, parts: Any) -> Any:
    rest = iter(parts)
    return mapped(value, lambda _: next(rest))


def _add(layout: StateLayout, name: str, seen: list[Array], starts: bool) -> None:
    sizes = zip(*(array.data.shape for array in seen))
    shape = tuple(own[0] if len({*own}) == 1 else None for own in sizes)
    layout.specs[name] = TensorSpec(shape, seen[-1].dtype)
    zeros = np.zeros([1 if n is None else n for n in shape], seen[-1].data.dtype)
    first = seen[0].data.astype(zeros.dtype) if starts else zeros
    layout.initial[name] = Array(first, seen[-1].dtype)


def _as_array(value: Any) -> Array:
    return value if isinstance(value, Array) else Array.of(value)
