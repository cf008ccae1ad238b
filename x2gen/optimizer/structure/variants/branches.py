"""The branches of a merged method, and the variables that come out of them."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from functools import reduce
from itertools import count
from typing import Any

from x2gen.emitters.expression import compare, node
from x2gen.emitters.members import SELF, Members
from x2gen.ir import types
from x2gen.ir.code import Code, Slot
from x2gen.ir.graph import (
    IF,
    UNDEFINED,
    Block,
    Form,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    const,
    prim,
)
from x2gen.ir.types import Facts
from x2gen.optimizer.structure.literals import Place
from x2gen.optimizer.structure.variants.conditions import (
    Cases,
    Distinction,
    Distinctions,
)
from x2gen.optimizer.structure.variants.measuring import measure_afterwards
from x2gen.optimizer.structure.variants.trees import Unlike

Choice = dict[Function, Any]  # a variable or a literal, for each method


@dataclass(eq=False)
class Region:
    cases: Cases
    block: Block
    outer: Region | None = None
    fork: Fork | None = None

    def sees(self, other: Region | None) -> bool:
        return other is self or bool(self.outer and self.outer.sees(other))

    def has(self, home: Region, time: int) -> bool:
        """A branch that has ended does not see what was made after it."""
        is_late = self.fork and 0 < self.fork.end <= time
        return home is self or bool(
            self.outer and not is_late and self.outer.has(home, time)
        )


@dataclass(eq=False)
class Fork:
    layer: Layer
    scope: Region
    arms: list[Region] = field(default_factory=list)
    end: int = 0


class Branches:
    def __init__(self, methods: list[Function], members: Members) -> None:
        self.methods, self.members = methods, members
        self.body = Block(exit=methods[0].body.exit)
        self.conditions = Distinctions(methods)
        self.places: list[Place] = []
        self.forks: list[Fork] = []
        self.values: dict[Value, Value] = {}  # the merged value for each of theirs
        self.homes: dict[Value, tuple[Region, int]] = {}
        self.none_in: dict[Value, Cases] = {}
        self.joined: dict[Value, Choice] = {}
        self.relies_on: set[int] = set()  # the parameters that must be None if absent
        self.clock = count(1)

    def fork(self, test: Distinction, first: Cases, scope: Region) -> Fork:
        subject, is_negated = test.subject, first != test.holds & scope.cases
        tree: ast.expr
        if isinstance(subject, str):
            settings = {method: method in test.holds for method in self.methods}
            tree = Slot(self.methods[0] in test.holds)
            self.places.append(Place(tree, settings, [], subject))
            tree = ast.UnaryOp(ast.Not(), tree) if is_negated else tree
        else:
            given: Any = Slot(subject)
            if isinstance(subject, Value):
                self.relies_on.add(self.body.params.index(subject))
            if isinstance(subject, Member):
                owner = next(m.owner for m in self.methods if m in test.holds)
                given = self.members.access(SELF, owner, subject.path)
            tree = compare(given, ast.Is if is_negated else ast.IsNot, None).node
        flag = Member((subject,), types.BOOL, None) if type(subject) is str else subject
        layer = prim(IF, [flag])  # type: ignore[list-item]
        layer.blocks, layer.code = [Block(), Block()], Code([tree])
        fork = Fork(layer, scope)
        for cases, block in zip((first, scope.cases - first), layer.blocks):
            fork.arms.append(Region(cases, block, scope, fork))
            block.code = Code()
        scope.block.layers.append(layer)
        self.forks.append(fork)
        return fork

    def finish(self, fork: Fork) -> None:
        """One short statement in all is a conditional expression."""
        layer, (then, otherwise) = fork.layer, fork.layer.blocks
        measure_afterwards(layer)
        for block in layer.blocks:
            for output, result in zip(layer.outputs, block.results):
                if type(result) is Value and result in self.none_in:
                    result.name = result.name or output.name
        inner = [*then.layers, *otherwise.layers]
        is_short = len(layer.outputs) == 1 and len(inner) < 2
        fills = not then.layers and then.results == layer.args  # `if x is None: x = y`
        if fills and isinstance(param := layer.args[0], Value):
            layer.output.name = param.name
        layer.form = Form.PLAIN if is_short and not fills else Form.STATEMENT
        match layer.code.trees:
            case [ast.Compare(ops=[ast.IsNot()]) as test] if is_short or fills:
                layer.blocks, test.ops = [otherwise, then], [ast.Is()]

    def operand(self, choice: Choice, scope: Region) -> Value:
        """A variable that is right for each method, at the end of `scope`."""
        if any(
            v is not None and not (type(v) is Value and v in self.values)
            for v in choice.values()
        ):
            raise Unlike
        return self.resolve({m: self.values.get(v) for m, v in choice.items()}, scope)

    def resolve(self, choice: Choice, scope: Region) -> Value:
        variables = {item: None for item in choice.values() if type(item) is Value}
        for method, item in choice.items():
            if item is None:
                same = (v for v in variables if method in self.none_in.get(v, ()))
                choice[method] = next(same, None)
                if choice[method]:
                    self.relies_on.update(range(len(self.body.params)))
        if hiding := [fork for v in variables if (fork := self.hiding(v, scope))]:
            fork = max(hiding, key=lambda fork: fork.end)
            early = {
                method: item
                for method, item in choice.items()
                if type(item) is not Value or self.homes[item][1] < fork.end
            }
            return self.resolve(
                choice | dict.fromkeys(early, self.join(fork, early)), scope
            )
        first = next(iter(variables))
        some = frozenset(method for method, item in choice.items() if item is first)
        if len(some) == len(choice):
            return first
        for value in self.joined:
            if self.serves(value, choice) and scope.has(*self.homes[value]):
                return value
        made = max(self.homes[value][1] for value in variables)
        for fork in reversed(self.forks):
            sides = [arm.cases & choice.keys() for arm in fork.arms]
            if fork.scope is scope and made < fork.end and some in sides:
                return self.join(fork, choice)
        test = self.conditions.known(some, frozenset(choice), variables)
        if not test:
            raise Unlike
        fork = self.fork(test, test.holds & scope.cases, scope)
        fork.end = next(self.clock)
        return self.join(fork, choice)

    def hiding(self, value: Value, scope: Region) -> Fork | None:
        """The outermost branch that has the value inside it, and `scope` outside."""
        home: Any = self.homes[value][0]
        fork = None
        while not scope.sees(home):
            home, fork = home.outer, home.fork
            if not fork:
                raise Unlike
        return fork

    def join(self, fork: Fork, choice: Choice) -> Value:
        for value in fork.layer.outputs:
            if self.serves(value, choice):
                return value
        owns = {a: {m: choice[m] for m in choice if m in a.cases} for a in fork.arms}
        given = {
            a: self.resolve(own, a) for a, own in owns.items() if any(own.values())
        }
        first = next(iter(given.values()))
        results: list[Operand] = []
        absent = frozenset[Function]()
        for arm, own in owns.items():
            found = given.get(arm) if own else self.replaced(first, fork)
            absent |= self.none_in.get(found, set()) & arm.cases if found else arm.cases
            results.append(found or const(None))
            arm.block.results = [*arm.block.results, results[-1]]
            arm.block.code = Code(
                Slot(r) if type(r) is Value else node(None) for r in arm.block.results
            )
        values = [result for result in results if isinstance(result, Value)]
        made = Value(
            types.any_of([result.type for result in results]), producer=fork.layer
        )
        made.name = next(filter(None, (v.name for v in reversed(values))), "")
        made.facts = reduce(Facts.join, (value.facts for value in values))
        fork.layer.outputs.append(made)
        self.homes[made], self.none_in[made] = (fork.scope, fork.end), absent
        self.joined[made] = {
            method: self.item(result if isinstance(result, Value) else None, method)
            for arm, result in zip(fork.arms, results)
            for method in arm.cases
        }
        return made

    def replaced(self, value: Value, fork: Fork) -> Value | None:
        """The `x` before `if ...: x = f(x)`, for the methods that do not ask yet."""
        earlier: Operand = value
        while isinstance(earlier, Value) and earlier in self.homes:
            if fork.scope.sees(self.homes[earlier][0]):
                is_same = earlier.name == value.name or not value.name
                return earlier if is_same and earlier.type == value.type else None
            made = earlier.producer
            read = (a for a in (made.args if made else ()) if type(a) is Value)
            earlier = next(read, UNDEFINED)
        return None

    def item(self, given: Any, method: Function) -> Any:
        """What a variable that comes out of a branch is for one method."""
        is_joined = type(given) is Value and given in self.joined
        return self.joined[given].get(method) if is_joined else given

    def serves(self, value: Value, choice: Choice) -> bool:
        known = self.joined[value]
        return all(
            m in known and known[m] is self.item(v, m) for m, v in choice.items()
        )
