"""Merge the graphs of several cases into one, with branches where they differ.

The layers are lined up by the source line and the call that made them. Each case then
runs just its own layers on its own operands, so a poor alignment costs only length.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import reduce
from itertools import count

from x2gen.ir import edit, types
from x2gen.ir.graph import (
    IF,
    TRAINING,
    Block,
    Const,
    Form,
    Layer,
    Operand,
    Value,
    const,
    prim,
    producer,
)
from x2gen.ir.types import Facts
from x2gen.parser.exported.builder import Builder
from x2gen.parser.exported.modules import Stack, common_stack
from x2gen.parser.exported.recordings import CaseGraph, Flag

_VARYING = (types.BOOL, types.FLOAT)
_LONGEST_GAP = 12

Step = dict[CaseGraph, Layer]  # one layer, as each case that runs it has it
Choice = dict[CaseGraph, Operand]
# Gives the layers that test a flag of the cases, and their result. Where the flag is
# whether an argument is None, it may test the given stand-in for that argument.
Tester = Callable[[Flag, Stack, Operand | None], tuple[list[Layer], Operand]]


@dataclass(eq=False)
class _Region:
    cases: list[CaseGraph]
    outer: _Region | None = None
    fork: _Fork | None = None
    layers: list[Layer] = field(default_factory=list)

    def sees(self, other: _Region | None) -> bool:
        return other in (None, self) or bool(self.outer and self.outer.sees(other))


@dataclass(eq=False)
class _Fork:
    layer: Layer
    arms: list[_Region] = field(default_factory=list)
    end: int = 0
    joined: dict[object, Value] = field(default_factory=dict)


class Merger:
    """`parts` gives the argument that each item of an optional argument is of.

    `sizes` has what each read of an input's size gives in each case.
    """

    def __init__(
        self,
        builder: Builder,
        tester: Tester,
        parts: dict[Operand, str],
        sizes: dict[tuple[CaseGraph, Operand], object],
    ) -> None:
        self.builder, self.tester, self.parts = builder, tester, parts
        self.sizes = sizes
        self.merged: dict[tuple[CaseGraph, Operand], Value] = {}
        self.homes: dict[Operand, tuple[_Region, int]] = {}
        self.clock = count()
        self.forks: list[_Fork] = []

    def merge(self, *stages: dict[CaseGraph, Block]) -> list[Block]:
        """One block for each stage. A later one may read an earlier one's values."""
        blocks: list[Block] = []
        scope = None
        scopes = []
        for stage in stages:
            scope = _Region(list(stage), scope)
            scopes.append(scope)
            blocks.append(Block(results=self._fill(scope, stage, ())))
        for block, scope in zip(blocks, scopes):
            block.layers = scope.layers
        for fork in self.forks:
            for block, arm in zip(fork.layer.blocks, fork.arms):
                block.layers = arm.layers
        return blocks

    def _fill(
        self, scope: _Region, blocks: dict[CaseGraph, Block], stack: Stack
    ) -> list[Operand]:
        """Returns the blocks' results."""
        results = _columns({case: block.results for case, block in blocks.items()})
        steps = self._align({case: list(b.layers) for case, b in blocks.items()})
        for block in blocks.values():
            block.layers, block.results = [], []
        self._emit(scope, steps)
        return [self._resolve(choice, scope, stack) for choice in results]

    def _align(self, sequences: dict[CaseGraph, list[Layer]]) -> list[Step]:
        steps: list[Step] = []
        keys: list[Hashable] = []
        for case, layers in sequences.items():
            own = list(map(self._key, layers))
            lined: list[tuple[Step, Hashable]] = []
            for kind, start, end, first, last in _differences(keys, own):
                lined += zip(steps[start:end], keys[start:end])
                if kind == "equal":
                    for step, layer in zip(steps[start:end], layers[first:last]):
                        step[case] = layer
                else:
                    lined += (({case: layers[n]}, own[n]) for n in range(first, last))
            steps, keys = [pair[0] for pair in lined], [pair[1] for pair in lined]
        return steps

    def _key(self, layer: Layer) -> Hashable:
        """Flags and rates may differ, since every operator takes those at run time."""
        args = [
            arg if isinstance(arg, Const) and arg.type not in _VARYING else None
            for arg in layer.args
        ]
        kinds = [(v.type.kind, v.type.name, v.facts) for v in layer.outputs]
        blocks = [(len(b.params), len(b.results), b.exit) for b in layer.blocks]
        place = self.builder.stacks[layer], layer.source.raw.partition("\n")[0]
        code = [(f.name, _frozen(edit.body_structure(f.body))) for f in layer.callees]
        return id(layer.schema), layer.settings, *place, *args, *kinds, *blocks, *code

    def _emit(self, scope: _Region, steps: list[Step]) -> None:
        calls: dict[Stack, set[CaseGraph]] = {}
        for step in steps:
            stack = self._stack(step)
            for depth in range(len(stack)):
                calls.setdefault(stack[: depth + 1], set()).update(step)

        def level(step: Step) -> Stack:
            """The innermost call around it that every case makes."""
            stack = self._stack(step)
            for depth, call in enumerate(stack):
                name = ".".join(call.module.path)
                is_alike = len({case.calls[name] for case in scope.cases}) == 1
                if not is_alike and len(calls[stack[: depth + 1]]) < len(scope.cases):
                    return stack[:depth]
            return stack

        start = 0
        while start < len(steps):
            step, end = steps[start], start + 1
            if len(step) == len(scope.cases):
                self._place(scope, step)
            else:
                flag, stack = _flag(scope.cases, step), level(step)
                # A few shared layers between two branches read better in both arms.
                reach = 1 if flag == TRAINING else _LONGEST_GAP
                for later in range(end, len(steps)):
                    if later >= end + reach or level(steps[later]) != stack:
                        break
                    end = later + 1 if _is_sided(steps[later], flag) else end
                self._branch(scope, flag, stack, steps[start:end])
            start = end

    def _stack(self, step: Step) -> Stack:
        return self.builder.stacks[next(iter(step.values()))]

    def _place(self, scope: _Region, step: Step) -> None:
        layer, stack = next(iter(step.values())), self._stack(step)
        args = _columns({case: own.args for case, own in step.items()})
        layer.args = [self._resolve(choice, scope, stack) for choice in args]
        for index, block in enumerate(layer.blocks):
            inner = _Region(scope.cases, scope)
            blocks = {case: own.blocks[index] for case, own in step.items()}
            self._define(inner, {case: own.params for case, own in blocks.items()})
            block.results = self._fill(inner, blocks, stack)
            block.layers = inner.layers
        self._define(scope, {case: own.outputs for case, own in step.items()})
        scope.layers.append(layer)

    def _define(self, scope: _Region, values: dict[CaseGraph, list[Value]]) -> None:
        for choice in _columns(values):
            first = next(iter(choice.values()))
            assert isinstance(first, Value)
            self.merged.update(dict.fromkeys(choice.items(), first))
            self.homes[first] = scope, next(self.clock)
            describe_alike(self.builder, first, choice.values())

    def _fork(
        self, scope: _Region, flag: Flag, stack: Stack, witness: Operand | None = None
    ) -> tuple[list[Layer], _Fork]:
        layers, test = self.tester(flag, stack, witness)
        fork = _Fork(prim(IF, [test], blocks=[Block(), Block()]))
        for side in (True, False):
            cases = [case for case in scope.cases if case.case[flag] == side]
            fork.arms.append(_Region(cases, scope, fork))
        for layer in (*layers, fork.layer):
            self.builder.stacks[layer] = stack
        self.forks.append(fork)
        return [*layers, fork.layer], fork

    def _branch(
        self, scope: _Region, flag: Flag, stack: Stack, steps: list[Step]
    ) -> None:
        witness = self._witness(scope, flag, stack, steps) if stack else None
        layers, fork = self._fork(scope, flag, stack, witness)
        fork.layer.form = Form.STATEMENT
        for arm in fork.arms:
            own = ({c: step[c] for c in arm.cases if c in step} for step in steps)
            self._emit(arm, list(filter(None, own)))
        scope.layers += layers
        fork.end = next(self.clock)

    def _witness(
        self, scope: _Region, flag: Flag, stack: Stack, steps: list[Step]
    ) -> Operand | None:
        """An item of the argument, so that a child need not be passed the whole."""
        layers = (layer for step in steps for layer in step.values())
        for arg in (arg for layer in layers for arg in layer.args):
            if self.parts.get(arg) == flag and arg in self.homes:
                choice = {c: const(None) if c.case[flag] else arg for c in scope.cases}
                return self._resolve(choice, scope, stack)
        return None

    def _resolve(self, choice: Choice, scope: _Region, stack: Stack) -> Operand:
        """An operand that is right in each case, at the end of `scope`."""
        choice = {case: self.merged.get((case, op), op) for case, op in choice.items()}
        while forks := [f for op in choice.values() if (f := self._hiding(op, scope))]:
            fork = max(forks, key=lambda fork: fork.end)
            early = {c: op for c, op in choice.items() if self._time(op) < fork.end}
            choice |= dict.fromkeys(early, self._join(fork, early))
        if len(set(choice.values())) < 2:
            return next(iter(choice.values()), const(None))
        if all(pair in self.sizes for pair in choice.items()):
            for size in choice.values():  # one case may require two to be equal
                own = [self.sizes.get((case, size)) for case in choice]
                if own == [self.sizes[pair] for pair in choice.items()]:
                    return size
        return self._select(choice, scope, stack)

    def _time(self, operand: Operand) -> int:
        return self.homes[operand][1] if operand in self.homes else -1

    def _hiding(self, operand: Operand, scope: _Region) -> _Fork | None:
        """The outermost branch that has the operand inside it, and `scope` outside."""
        home: _Region | None = self.homes.get(operand, (None,))[0]
        fork = None
        while home and not scope.sees(home):
            fork = home.fork
            home = home.outer
        return fork

    def _join(self, fork: _Fork, choice: Choice) -> Value:
        key = frozenset(choice.items())
        if key not in fork.joined:
            stack, results = self.builder.stacks[fork.layer], []
            for arm in fork.arms:
                own = {case: choice[case] for case in arm.cases if case in choice}
                results.append(self._resolve(own, arm, stack) if own else const(None))
            value = self._joined(fork, results)
            fork.joined[key] = value
            assert fork.arms[0].outer
            self.homes[value] = fork.arms[0].outer, fork.end - 1
        return fork.joined[key]

    def _joined(self, fork: _Fork, results: list[Operand]) -> Value:
        for value, *others in zip(
            fork.layer.outputs, *(block.results for block in fork.layer.blocks)
        ):
            if others == results:
                return value
        given = [result for result in results if result != const(None)] or results
        value = Value(
            types.any_of(result.type for result in results), producer=fork.layer
        )
        value.name = next(filter(None, (getattr(r, "name", "") for r in given)), "")
        value.facts = reduce(Facts.join, (result.facts for result in given))
        describe_alike(self.builder, value, results)
        fork.layer.outputs.append(value)
        for block, result in zip(fork.layer.blocks, results):
            block.results = [*block.results, result]
        return value

    def _select(self, choice: Choice, scope: _Region, stack: Stack) -> Operand:
        """Between values it is made by the caller that has them, before the call."""
        first = next(iter(choice.values()))
        flag = _flag(choice, [case for case, op in choice.items() if op == first])
        position = len(scope.layers)
        if values := [op for op in choice.values() if isinstance(op, Value)]:
            latest = max(values, key=self._time).producer
            made_in = self.builder.stacks.get(latest, ()) if latest else ()
            depth = len(common_stack(stack, made_in)) if made_in and stack else 0
            while position and stack[depth:]:
                own = self.builder.stacks[scope.layers[position - 1]]
                if own[: depth + 1] != stack[: depth + 1]:
                    break
                position -= 1
            if position or not scope.fork:
                stack = stack[:depth]
        if all(op == const(case.case[flag]) for case, op in choice.items()):
            layers, test = self.tester(flag, stack, None)
            self.builder.stacks.update(dict.fromkeys(layers, stack))
            scope.layers += layers
            return test
        if all(op == const(not case.case[flag]) for case, op in choice.items()):
            if negation := producer(self.tester(flag, (), None)[1], "aten::__not__"):
                return negation.args[0]
        layers, fork = self._fork(scope, flag, stack)
        scope.layers[position:position] = layers
        fork.end = next(self.clock) + 1
        next(self.clock)
        return self._join(fork, choice)


def _frozen(key: object) -> Hashable:
    return tuple(map(_frozen, key)) if isinstance(key, list) else key


def _differences(
    first: list[Hashable], second: list[Hashable]
) -> Iterable[tuple[str, int, int, int, int]]:
    if first == second:
        return [("equal", 0, len(first), 0, len(second))]
    return SequenceMatcher(None, first, second, autojunk=False).get_opcodes()


def _columns(
    rows: dict[CaseGraph, list[Operand]] | dict[CaseGraph, list[Value]],
) -> list[Choice]:
    return [dict(zip(rows, column)) for column in zip(*rows.values())]


def _is_sided(cases: Collection[CaseGraph], flag: Flag) -> bool:
    return len({case.case[flag] for case in cases}) == 1


def _flag(cases: Collection[CaseGraph], some: Collection[CaseGraph]) -> Flag:
    """The flag that best tells `some` from the other cases."""
    first = next(iter(some))

    def misfit(flag: Flag) -> tuple[bool, int]:
        alike = sum(case.case[flag] == first.case[flag] for case in cases)
        return not _is_sided(some, flag), alike

    return min((flag for flag in first.case if not _is_sided(cases, flag)), key=misfit)


def describe_alike(builder: Builder, value: Value, sources: Iterable[Operand]) -> None:
    """Keep of a value's sizes and its expression what holds in every case, and the
    names that it has in any."""
    sources = list(sources)
    for source in sources:
        builder.name_alike(value, source)
    shapes = [builder.shapes.get(source) for source in sources]
    builder.shapes.pop(value, None)
    if all(
        shape is not None and len(shape) == len(shapes[0] or ()) for shape in shapes
    ):
        sizes = enumerate(zip(*filter(None, shapes)))
        builder.shapes[value] = tuple(
            own[0] if len(set(own)) == 1 else f"{id(value)}[{axis}]"
            for axis, own in sizes
        )
    expressions = {builder.expressions.get(source) for source in sources}
    builder.expressions.pop(value, None)
    if len(expressions) == 1 and (expression := expressions.pop()):
        builder.expressions[value] = expression
