"""How values flow through branches, loops and calls. Every analysis is a client.

A client says what one operator does to a *state*, and how two states join. The solver
walks the code in order and settles each loop before it goes on, so a walk is linear.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Generic, TypeVar

from x2gen.ir import edit
from x2gen.ir.graph import LOOP, Block, Exit, Function, Layer, Operand, Value

State = TypeVar("State")
_EXITS = tuple(Exit)


def merges(layer: Layer) -> Iterator[tuple[Value, list[Operand]]]:
    """Each value that a branch or a loop defines, with the operands that it may be."""
    given: list[list[Operand]]
    if layer.kernel == LOOP:
        given = [layer.args[1:], *(end.results for end in edit.loop_exits(layer))]
        yield from zip(layer.blocks[0].params[1:], map(list, zip(*given)))
    else:
        given = [block.results for block in layer.blocks if block.exit is Exit.YIELD]
    yield from zip(layer.outputs, map(list, zip(*given)))


def returned(function: Function) -> list[Operand]:
    return [b.results[0] for b in function.body.blocks() if b.exit is Exit.RETURN]


class Flow(Generic[State]):
    """Finds a state for each value, from the states of what it is made of.

    What is changed under one name and read under another, such as the items of a list,
    goes through a *cell*, whose state only grows.
    """

    def __init__(self, nothing: State) -> None:
        self.nothing = nothing  # of a path that was not reached
        self.states: dict[Operand, State] = {}
        self.cells: dict[Hashable, State] = {}
        self._loaded: set[Hashable] = set()
        self._is_stale = False

    def join(self, a: State, b: State) -> State:
        raise NotImplementedError

    def step(self, layer: Layer, args: list[State]) -> Iterable[State]:
        """The states of an operator's outputs."""
        raise NotImplementedError

    def enter(self, callee: Function, call: Layer, args: list[State]) -> State:
        """The state of a call's result. By default, as if the callee stood here."""
        return self.run(callee, args)

    def may_run(self, branch: Block, layer: Layer, args: list[State]) -> bool:
        """A branch that cannot is walked too, but nothing comes out of it."""
        return True

    def get(self, operand: Operand) -> State:
        return self.states.get(operand, self.nothing)

    def define(self, value: Value, state: State) -> None:
        self.states[value] = state

    def joined(self, states: Iterable[State]) -> State:
        return reduce(self.join, states, self.nothing)

    def load(self, cell: Hashable) -> State:
        self._loaded.add(cell)
        return self.cells.get(cell, self.nothing)

    def store(self, cell: Hashable, state: State) -> None:
        old = self.cells.get(cell, self.nothing)
        if (new := self.join(old, state)) != old:
            self.cells[cell] = new
            self._is_stale |= cell in self._loaded

    def settle(self, walk: Callable[[], object]) -> None:
        """Repeat `walk` until no cell grows after it was read."""
        self._is_stale = True
        while self._is_stale:
            self._is_stale, self._loaded = False, set()
            walk()

    def run(self, function: Function, args: Sequence[State]) -> State:
        """Walk the function once. Returns the state of its result."""
        self._define_all(function.params, args)
        ends: dict[Exit, list[list[State]]] = {exit_: [] for exit_ in _EXITS}
        self._block(function.body, ends, {})
        return self.joined(results[0] for results in ends[Exit.RETURN])

    def _define_all(self, values: Sequence[Value], states: Iterable[State]) -> None:
        given = iter(states)
        for value in values:
            self.define(value, next(given, self.nothing))

    def _block(
        self,
        block: Block,
        ends: dict[Exit, list[list[State]]],
        carried: dict[Layer, list[State]],
    ) -> None:
        """`ends` gathers what each kind of exit gives, for whatever it leads to."""
        for layer in block.layers:
            args = list(map(self.get, layer.args))
            outputs: Iterable[State]
            if layer.kernel == LOOP:
                outputs = self._loop(layer, args[1:], ends, carried)
            elif layer.blocks:
                yielded: list[list[State]] = []
                for branch in layer.blocks:
                    own = ends | {Exit.YIELD: yielded}
                    if not self.may_run(branch, layer, args):
                        own = {exit_: [] for exit_ in _EXITS}
                    self._block(branch, own, carried)
                outputs = map(self.joined, zip(*yielded))
            elif layer.callees:
                results = [self.enter(callee, layer, args) for callee in layer.callees]
                outputs = [self.joined(results)] * len(layer.outputs)
            else:
                outputs = self.step(layer, args)
            self._define_all(layer.outputs, outputs)
        ends[block.exit].append(list(map(self.get, block.results)))

    def _loop(
        self,
        loop: Layer,
        initial: list[State],
        ends: dict[Exit, list[list[State]]],
        carried: dict[Layer, list[State]],
    ) -> list[State]:
        # An inner loop goes on from where it was, or nesting would cost exponentially.
        states = list(map(self.join, carried.get(loop, initial), initial))
        body = loop.blocks[0]
        while True:
            carried[loop] = states
            given: list[list[State]] = []
            self._define_all(body.params, [self.nothing, *states])
            self._block(body, ends | {Exit.BREAK: given, Exit.CONTINUE: given}, carried)
            states = list(map(self.joined, zip(states, *given)))
            if states == carried[loop]:
                return states


class BackFlow(Generic[State]):
    """Finds a state for each point of a function, from those of what may follow it."""

    def __init__(self, nothing: State) -> None:
        self.nothing = nothing
        self._at_start: dict[Layer, State] = {}  # of each loop's body

    def join(self, a: State, b: State) -> State:
        raise NotImplementedError

    def step(
        self, state: State, defined: Sequence[Value], read: Sequence[Operand]
    ) -> State:
        """The state before code that reads some values and then defines others."""
        raise NotImplementedError

    def visit(self, layer: Layer, state: State, exits: dict[Exit, State]) -> None:
        """Is told the state after each layer, and where each kind of exit leads."""

    def run(self, block: Block, exits: dict[Exit, State]) -> State:
        state = self.step(exits.get(block.exit, self.nothing), (), block.results)
        for layer in reversed(block.layers):
            state = self.step(state, layer.outputs, ())
            self.visit(layer, state, exits)
            if layer.kernel == LOOP:
                state = self._loop(layer, state)
            elif layer.blocks:
                inner = exits | {Exit.YIELD: state}
                state = reduce(self.join, [self.run(b, inner) for b in layer.blocks])
            state = self.step(state, (), layer.args)
        return self.step(state, block.params, ())

    def _loop(self, loop: Layer, after: State) -> State:
        state = self.join(after, self._at_start.get(loop, after))
        while True:
            self._at_start[loop] = state
            exits = {Exit.BREAK: after, Exit.CONTINUE: state}
            state = self.join(state, self.run(loop.blocks[0], exits))
            if state == self._at_start[loop]:
                return state
