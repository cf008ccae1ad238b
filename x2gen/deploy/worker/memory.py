"""A model's attributes while its graph is built: which are state, and what they hold.

State is what the code writes in any branch, and reads before it has surely written it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import paddle
from paddle.jit.dy2static import Ld

from x2gen.deploy.worker import attributes, sizes
from x2gen.deploy.worker.attributes import Place
from x2gen.deploy.worker.conditions import Guard
from x2gen.deploy.worker.flat import as_tensor
from x2gen.deploy.worker.layout import Fed, StateLayout, Unsteady, form
from x2gen.harness.values import leaves, mapped


class Memory:
    def __init__(
        self,
        model: paddle.nn.Layer,
        layout: StateLayout,
        guard: Guard,
        settled: Collection[Place],
    ) -> None:
        self.layout, self.guard = layout, guard
        self.settled = settled  # they hold what a first call stores
        self.checked: set[Place] = set()
        self.settled_lines: set[int] = set()  # where that depends on the inputs
        self.owners = attributes.owners(model)
        self.paths = {id(owner): path for path, owner in self.owners.items()}
        self.values = dict(attributes.values(self.owners))
        self.fresh = {place: mapped(v, lambda x: x) for place, v in self.values.items()}
        self.lines: dict[Place, int | None] = {}  # where each was first assigned
        self.read: set[Place] = set()
        self.replaced: set[Place] = set()
        self.varying: set[Place] = set()  # with numbers that were taken for constants
        self.dead_ends: list[int | None] = []  # the lines of branches that must fail

    @contextmanager
    def watching(self, names: Collection[str]) -> Iterator[None]:
        """Within it, the attributes with these names live here."""
        places = [p for p in self.values if p[1] in names or p in self.layout.held]
        kinds = {(type(self.owners[path]), name) for path, name in places}
        with ExitStack() as patches:
            for kind, name in kinds:
                watch = _Watch(self, name)
                patches.enter_context(mock.patch.object(kind, name, watch, create=True))
            for path, name in self.values:
                if (type(self.owners[path]), name) in kinds:
                    vars(self.owners[path]).pop(name, None)
            yield

    def load(self, owner: Any, name: str) -> Any:
        place = self.paths.get(id(owner), "?"), name
        if place not in self.values:
            raise AttributeError(name)
        if place not in self.replaced:
            self.read.add(place)
        return Ld(self.values[place])

    def store(self, owner: Any, name: str, value: Any) -> None:
        place = self.paths.get(id(owner), "?"), name
        if place not in self.values:
            setattr(owner, name, value)
            return
        if place in self.settled:
            self._check(value, self.values[place])
            self.checked.update(() if self.guard.deciders else [place])
            return
        if self.layout.forms.get(place) is float and form(value) == ("bool", 0):
            value = sizes.as_number(paddle.assign(value))  # such as `a and b` gives
        if (
            mapped(value, _identity) == mapped(self.values[place], _identity)
            and place in self.read
        ):
            return  # such as tensors that were cast to their own dtype
        self.values[place] = value
        self.lines.setdefault(place, self.guard.line())
        if not self.guard.deciders:
            self.replaced.add(place)

    def is_unchecked(self, owner: Any, names: list[str]) -> bool:
        places = ((self.paths.get(id(owner), "?"), name) for name in names)
        return any(p in self.settled and p not in self.checked for p in places)

    def _check(self, value: Any, settled: Any) -> None:
        """The graph fails if a first call would store anything else."""
        if attributes.is_own(value) and attributes.is_own(settled):
            return self._check(vars(value), vars(settled))
        shapes = [mapped(each, lambda _: None) for each in (value, settled)]
        if shapes[0] == shapes[1] and shapes[0] is not None:
            for pair in zip(leaves(value), leaves(settled)):
                self._check(*pair)
            return
        is_other = shapes[0] != shapes[1] or value != settled
        if paddle.is_tensor(is_other) or is_other:
            self.settled_lines.add(self.guard.line() or 0)
        if self.guard.rejects(is_other):
            raise TypeError("its first call stores a value that the graph does not")

    def changed(self) -> set[Place]:
        """Assigned, or a container whose items are others."""
        now = self.values | {
            (path, name): value
            for path, owner in self.owners.items()
            for name, value in vars(owner).items()
        }
        return (self.lines.keys() & self.read) | {
            place
            for place, value in self.fresh.items()
            if isinstance(value, list | dict) and place not in self.replaced
            if mapped(value, id) != mapped(now[place], id)
        }

    def holding(self, names: Collection[str]) -> set[Place]:
        """The places of the tensors with these names."""
        return {
            place
            for place, value in self.fresh.items()
            if any(paddle.is_tensor(x) and x.name in names for x in leaves(value))
        }

    def tensor_names(self) -> set[str]:
        return {x.name for x in leaves(self.fresh) if paddle.is_tensor(x)}

    def run(self, call: Callable[[], list[Any]], inputs: dict[str, Any]) -> list[Any]:
        """The results of `call`, and then the new state."""
        # A copy, since a write in place would reach the caller's tensor.
        copies: dict[int, Any] = {}

        def copy(x: Any) -> Any:
            if paddle.is_tensor(x) and id(x) not in copies:
                copies[id(x)] = paddle.assign(Ld(x))
            return copies.get(id(x), x)

        def fed(leaf: Any) -> Any:
            if not isinstance(leaf, Fed):
                return leaf
            given = copy(inputs[leaf.name])
            return sizes.as_number(given) if leaf.is_number else given

        def starting_from(state: Any, leaf: Callable[[Any], Any]) -> list[Any]:
            self.values = {p: mapped(v, lambda x: x) for p, v in self.fresh.items()}
            self.values |= {p: mapped(state[p], leaf) for p in self.layout.held}
            self.replaced.clear()
            self.checked.clear()
            self.guard.zero = None
            outputs = [*call(), *self._outputs()]
            return [self.guard.tied(outputs[0]), *outputs[1:]]

        if not self.layout.started:
            return starting_from(self.layout.held, fed)
        outputs = paddle.static.nn.cond(
            inputs[self.layout.started],
            lambda: starting_from(self.layout.held, fed),
            lambda: starting_from(self.fresh, copy),
        )
        return [*paddle.utils.flatten(outputs), paddle.full([], True, "bool")]

    def _outputs(self) -> list[Any]:
        found: dict[str, Any] = {}
        for place, leaf, value in self.layout.paired(self.state()):
            if isinstance(leaf, Fed) and leaf.is_number:
                found[leaf.name] = as_tensor(
                    value, self.layout.initial[leaf.name].dtype
                )
            elif isinstance(leaf, Fed):
                if found.setdefault(leaf.name, value) is not value:
                    raise Unsteady(place)
            elif paddle.is_tensor(value) or leaf != value:
                self.varying.add(place)
        return list(found.values())

    def state(self) -> dict[Place, Any]:
        """As it is now, writes in place included."""
        return {
            (path, name): mapped(
                vars(self.owners[path]).get(name, self.values[path, name]), Ld
            )
            for path, name in self.layout.held
        }

    def end_block(self, entry: dict[Place, Any]) -> set[Place]:
        """Returns what the block changed. It fails if the graph cannot carry that."""
        now = self.state()
        if any(
            form(v) not in (form(entry[p]), self.layout.forms[p])
            for p, v in now.items()
        ):
            self.guard.rejects(True)
            self.dead_ends.append(self.guard.line())
            self.values |= entry
            return set()
        return {
            p for p, value in now.items() if mapped(value, id) != mapped(entry[p], id)
        }


def _identity(leaf: Any) -> int:
    is_in_graph = paddle.is_tensor(leaf) and isinstance(Ld(leaf), paddle.pir.Value)
    return Ld(leaf).hash() if is_in_graph else id(leaf)


class _Watch:
    """A descriptor, so that Paddle's own layers are seen to read too."""

    def __init__(self, memory: Memory, name: str) -> None:
        self.memory, self.name = memory, name

    def __get__(self, owner: Any, kind: Any = None) -> Any:
        return self if owner is None else self.memory.load(owner, self.name)
