"""Follow a property of tensors through a whole program, whoever calls a function."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from operator import attrgetter

from x2gen.analysis import effects
from x2gen.analysis.flow import Flow, State, merges, returned
from x2gen.analysis.lookups import looked_up
from x2gen.ir.graph import Function, Layer, Member, Operand, Value
from x2gen.ir.types import Type

ATTRIBUTES = ("prim::GetAttr", "prim::SetAttr")
_KIND = attrgetter("type.kind")


def only_moves(layer: Layer) -> bool:
    """Whether it takes tensors only to put them into containers, or take them out."""
    if layer.schema.plain:
        return not layer.weight
    return "dict" in map(_KIND, (*layer.args, *layer.outputs))


class Spread(Flow[State]):
    """A container has the joined state of all its tensors, under each of its names.

    `step` is left to the client for the operators on tensors, as `compute`.
    """

    def __init__(self, nothing: State, foreign: State) -> None:
        super().__init__(nothing)
        self.foreign = foreign  # of a stored tensor, or one that the user passes
        self._same: dict[Hashable, Hashable] = {}
        self._lookups: dict[Layer, list[Operand]] = {}
        self._walked: dict[Function, list[State]] = {}

    def compute(self, layer: Layer, args: list[State]) -> Iterable[State]:
        raise NotImplementedError

    def solve(self, functions: list[Function], entries: Iterable[Function]) -> None:
        for a, b in _same_containers(functions):
            if (a := self._cell(a)) != (b := self._cell(b)):
                self._same[b] = a
        for function in functions:
            self._lookups |= looked_up(function)
        for param in (param for entry in entries for param in entry.params):
            self.define(param, self.foreign)

        def walk() -> None:
            self._walked.clear()
            for function in reversed(functions):
                self._walk(function)

        self.settle(walk)

    def get(self, operand: Operand) -> State:
        if type(operand) is Value:
            return self.load(self._cell(operand))
        if type(operand) is Member and operand.type.holds_tensors:
            return self.join(self.load(self._cell(operand)), self.foreign)
        return self.nothing

    def define(self, value: Operand, state: State) -> None:
        if value.type.holds_tensors:
            self.store(self._cell(value), state)

    def enter(self, callee: Function, call: Layer, args: list[State]) -> State:
        for param, state in zip(callee.params, args):
            self.define(param, state)
        self._walk(callee)
        return self.load(callee)

    def step(self, layer: Layer, args: list[State]) -> Iterable[State]:
        if not only_moves(layer):
            return self.compute(layer, args)
        state = self.joined(map(self.get, self._lookups.get(layer, layer.args)))
        if layer.kernel in ATTRIBUTES:
            self.store(self._cell(layer.name), self.joined(args[1:]))
            state = self.join(self.load(self._cell(layer.name)), self.foreign)
        for container in effects.written(layer):
            self.define(container, state)
        return [state] * len(layer.outputs)

    def _walk(self, function: Function) -> None:
        args = list(map(self.get, function.params))
        if self._walked.get(function) != args:
            self._walked[function] = args
            self.store(function, self.run(function, args))

    def _cell(self, name: Hashable) -> Hashable:
        same = self._same
        while name in same:
            same[name] = same.get(same[name], same[name])  # halves a long chain
            name = same[name]
        return name


def _same_containers(functions: list[Function]) -> Iterator[tuple[Hashable, Hashable]]:
    """Pairs of names for what may be one list, dict or object, or lie in one."""
    results = {function: returned(function) for function in functions}
    for layer in (layer for f in functions for layer in f.body.walk()):
        links: list[tuple[Value, list[Operand]]] = list(merges(layer))
        for callee in layer.callees:
            links += [(param, [arg]) for param, arg in zip(callee.params, layer.args)]
            links += [(output, results[callee]) for output in layer.outputs]
        groups = [[value, *given] for value, given in links]
        if layer.kernel in ATTRIBUTES:
            held = (*layer.args[1:], *layer.outputs)
            yield from ((layer.name, v) for v in held if _is_shared(v.type))
        elif only_moves(layer) and not (layer.blocks or layer.callees):
            groups.append([*layer.args, *layer.outputs])
        for group in groups:
            shared = [operand for operand in group if _is_shared(operand.type)]
            names = [name for name in shared if isinstance(name, Value | Member)]
            yield from zip(names, names[1:])


def _is_shared(type_: Type) -> bool:
    return type_.holds_tensors and type_.has_containers
