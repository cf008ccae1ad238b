"""Follow tensors of a kind that Paddle lacks through calls, containers and branches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator

from x2gen.analysis import effects
from x2gen.ir import edit
from x2gen.ir.graph import (
    IF,
    LOOP,
    Const,
    Exit,
    Function,
    Layer,
    Member,
    Operand,
    Value,
)
from x2gen.ir.program import Program

_SHARED = ("list", "dict", "object")
_ATTRIBUTES = ("prim::GetAttr", "prim::SetAttr")


class Origins:
    """Which layers may have made the tensors in each value.

    A layer that `makes` accepts gives a special tensor as its first output. One that
    `passes_on` accepts gives there the kind that its first argument is.
    """

    def __init__(
        self,
        program: Program,
        makes: Callable[[Layer], bool],
        passes_on: Callable[[Layer], bool],
    ) -> None:
        self._makes, self._passes_on = makes, passes_on
        self._found: dict[Hashable, set[Layer | None]] = defaultdict(set)
        self._next: dict[Hashable, list[Hashable]] = defaultdict(list)
        functions = program.functions()
        needed = any(makes(layer) for f in functions for layer in f.body.walk())
        self._functions = functions if needed else []
        for function in self._functions:
            if function.is_entry and function.owner is program.root:
                self._start(function.params, None)
            for block in function.body.blocks():
                if block.exit is Exit.RETURN:
                    self._connect(block.results, [function])
                for layer in block.layers:
                    self._layer(layer)
        self._spread()

    def makers(self, place: Operand | Function) -> set[Layer]:
        """The makers of the special tensors in a value, or in a function's result."""
        return {maker for maker in self._found.get(place, ()) if maker}

    def may_be_ordinary(self, place: Operand | Function) -> bool:
        return None in self._found.get(place, ())

    def meetings(self) -> Iterator[tuple[Function, Layer]]:
        """The tensor operators that may be given a special tensor."""
        for function in self._functions:
            for layer in function.body.walk():
                if not layer.schema.plain and any(map(self.makers, layer.args)):
                    yield function, layer

    def _layer(self, layer: Layer) -> None:
        args, outputs = layer.args, layer.outputs
        self._start([arg for arg in args if isinstance(arg, Member)], None)
        if layer.kernel == IF:
            for block in layer.blocks:
                if block.exit is Exit.YIELD:
                    self._pair(block.results, outputs)
        elif layer.kernel == LOOP:
            for given in (args[1:], *(b.results for b in edit.loop_exits(layer))):
                self._pair(given, layer.blocks[0].params[1:])
                self._pair(given, outputs)
        elif layer.callees:
            for callee in layer.callees:
                self._pair(args, callee.params)
                self._connect([callee], outputs)
        elif layer.kernel in _ATTRIBUTES:
            self._connect(args[1:], [layer.name])
            self._connect([layer.name], outputs)
            self._start(outputs, None)
        elif layer.schema.plain and layer.kernel != "prim::Constant":
            self._connect(args, [*outputs, *effects.written(layer)])
        else:
            if self._makes(layer):
                self._start(outputs[:1], layer)
            elif self._passes_on(layer):
                self._connect(args[:1], outputs[:1])
            else:
                self._start(outputs[:1], None)
            self._start(outputs[1:], None)

    def _start(self, places: Iterable[Operand], maker: Layer | None) -> None:
        for place in filter(_may_hold_tensors, places):
            self._found[place].add(maker)

    def _pair(self, sources: list[Operand], targets: list[Value]) -> None:
        for source, target in zip(sources, targets):
            self._connect([source], [target])

    def _connect(
        self, sources: Collection[Hashable], targets: Collection[Hashable]
    ) -> None:
        self._start([source for source in sources if isinstance(source, Member)], None)
        for source in filter(_may_hold_tensors, sources):
            for target in filter(_may_hold_tensors, targets):
                self._next[source].append(target)
                # What is put into a container is seen under each of its names.
                if _is_shared(source) and _is_shared(target):
                    self._next[target].append(source)

    def _spread(self) -> None:
        waiting = list(self._found)
        while waiting:
            source = waiting.pop()
            for target in self._next[source]:
                if not self._found[source] <= self._found[target]:
                    self._found[target] |= self._found[source]
                    waiting.append(target)


def _may_hold_tensors(place: Hashable) -> bool:
    if isinstance(place, Value | Member):
        return place.type.is_mutable
    return not isinstance(place, Const)


def _is_shared(place: Hashable) -> bool:
    return isinstance(place, Value | Member) and place.type.kind in _SHARED
