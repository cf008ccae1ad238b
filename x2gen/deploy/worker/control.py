"""Carry through a graph's branches and loops what `to_static` does not know of."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import paddle
from paddle.jit import dy2static
from paddle.jit.dy2static import convert_operators

from x2gen.deploy.worker import sizes
from x2gen.deploy.worker.memory import Memory
from x2gen.deploy.worker.operators import is_write, maker_of

_COND, _WHILE = convert_operators._run_paddle_cond, convert_operators._run_paddle_while
Part = Callable[[], Any]


class _Variables:
    """Those of one branch or loop, and then the guard's zero and the state."""

    def __init__(self, memory: Memory, get: Part, put: Callable[[Any], None]) -> None:
        self.memory, self.get_own, self.put_own = memory, get, put
        self.are_numbers: dict[tuple[int, int], bool] = {}

    def get(self) -> tuple[Any, ...]:
        carried = [self.memory.guard.zero, *self.memory.state().values()]
        values = *(self.get_own() or ()), carried
        return tuple(self._mapped(values, self._leaving))

    def put(self, values: Any) -> None:
        *own, (self.memory.guard.zero, *state) = self._mapped(values, self._arriving)
        self.memory.values.update(zip(self.memory.layout.held, state))
        if own:
            self.put_own(own)

    def _leaving(self, place: tuple[int, int], value: Any) -> Any:
        if sizes.is_number(value) or paddle.is_tensor(value):
            was_one = self.are_numbers.get(place, True)
            self.are_numbers[place] = was_one and sizes.is_number(value)
        return sizes.exact(value)

    def _arriving(self, place: tuple[int, int], value: Any) -> Any:
        return sizes.as_number(value) if self.are_numbers.get(place) else value

    @staticmethod
    def _mapped(values: Any, change: Callable[..., Any]) -> Iterator[Any]:
        """A container in which nothing changes stays the same object."""
        for index, value in enumerate(values):
            old = paddle.utils.flatten(value)
            new = [change((index, n), leaf) for n, leaf in enumerate(old)]
            is_same = all(a is b for a, b in zip(old, new))
            yield value if is_same else paddle.utils.pack_sequence_as(value, new)


def _writes_outside() -> bool:
    """Whether the current block writes into a tensor from before it."""
    if not paddle.framework.use_pir_api():
        return False
    ops = paddle.pir.get_current_insertion_point().block().ops
    own = {op.id() for op in ops}
    makers = (maker_of(op.operand_source(0)) for op in ops if is_write(op))
    return any(maker and maker.id() not in own for maker in makers)


@paddle.jit.not_to_static
def _while(test: Part, body: Part, *variables: Any, **options: Any) -> None:
    """Python runs the rounds until a tensor decides, as one does after `if ...: break`."""
    while not paddle.is_tensor(goes_on := test()):
        if not goes_on:
            return
        body()
    convert_operators.convert_while_loop(test, body, *variables, **options)


@contextmanager
def carrying(memory: Memory) -> Iterator[None]:
    guard = memory.guard
    changes: list[set[Any]] = []  # of the state, in each branch or loop that is open

    def build(own: Any, parts: Any, get: Any, put: Any, names: Any, grown: Any) -> Any:
        earlier, count, state = guard.zero, guard.count, memory.state()
        guard.zero = guard.current()
        changes.append(set())
        variables = _Variables(memory, get, put)
        # Paddle sorts the names, and this one comes last.
        own(*parts, variables.get, variables.put, (*(names or ()), "\U0010ffff"), grown)
        if guard.count == count:
            guard.zero = earlier
        changed = changes.pop()
        memory.values.update((p, v) for p, v in state.items() if p not in changed)

    def within(part: Part, decider: Part) -> Part:
        def run() -> None:
            guard.deciders.append(decider())
            entry = memory.state()
            part()
            if _writes_outside():  # Paddle drops a block whose results nothing reads
                guard.keep_block()
            changes[-1] |= memory.end_block(entry)
            guard.deciders.pop()

        return run

    def cond(test: Any, then: Part, otherwise: Part, *variables: Any) -> Any:
        result: list[Any] = [None]
        if variables[2:] == (None, None):  # an expression, so it gets a variable

            def put(values: Any) -> None:
                result[:] = values

            def keeping(arm: Part) -> Part:
                return lambda: put([arm()])

            then, otherwise = keeping(then), keeping(otherwise)
            variables = result.copy, put, ["value"], None
        arms = (within(arm, lambda: test) for arm in (then, otherwise))
        build(_COND, (test, *arms), *variables)
        return result[0]

    def loop(test: Part, body: Part, *variables: Any) -> None:
        build(_WHILE, (test, within(body, guard.current)), *variables)

    patches: Any = {"_run_paddle_cond": cond, "_run_paddle_while": loop}
    with mock.patch.multiple(convert_operators, **patches):
        with mock.patch.object(dy2static, "While", _while):
            yield
