"""Merge the code of several methods into one, with branches where it differs.

Each instance runs just its own statements on its own operands, in their order.
"""

from __future__ import annotations

import ast
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import count
from typing import Any

from x2gen.emitters.expression import assign, compare, node
from x2gen.emitters.members import SELF, Members
from x2gen.ir import types
from x2gen.ir.code import Code, Slot
from x2gen.ir.graph import (
    ENTER,
    EXIT,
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
from x2gen.ir.types import Facts, Type
from x2gen.optimizer.structure.literals import Place
from x2gen.optimizer.structure.variants import signatures
from x2gen.optimizer.structure.variants.conditions import (
    Cases,
    Distinction,
    Distinctions,
)
from x2gen.optimizer.structure.variants.signatures import CommonSignature, either
from x2gen.optimizer.structure.variants.steps import (
    Step,
    line_up,
    read_values,
    statements,
)
from x2gen.optimizer.structure.variants.trees import Part, Unlike, overlay

Choice = dict[Function, Any]  # a variable or a literal, for each method


@dataclass(eq=False)
class _Region:
    cases: Cases
    block: Block
    outer: _Region | None = None
    fork: _Fork | None = None

    def sees(self, other: _Region | None) -> bool:
        return other is self or bool(self.outer and self.outer.sees(other))

    def has(self, home: _Region, time: int) -> bool:
        """A branch that has ended does not see what was made after it."""
        is_late = self.fork and 0 < self.fork.end <= time
        return home is self or bool(
            self.outer and not is_late and self.outer.has(home, time)
        )


@dataclass(eq=False)
class _Fork:
    layer: Layer
    scope: _Region
    arms: list[_Region] = field(default_factory=list)
    end: int = 0


class Merged:
    """Raises Unlike. It changes none of the methods."""

    def __init__(self, methods: list[Function], members: Members) -> None:
        self.methods, self.members = methods, members
        self.conditions = Distinctions(methods)
        self.places: list[Place] = []
        self.steps: list[Step] = []
        self.forks: list[_Fork] = []
        self.values: dict[Value, Value] = {}  # the merged value for each of theirs
        self.homes: dict[Value, tuple[_Region, int]] = {}
        self.none_in: dict[Value, Cases] = {}
        self.joined: list[tuple[Choice, Value]] = []
        self.relies_on: set[int] = set()  # the parameters that must be None if absent
        self.clock = count(1)
        self.read = {value for method in methods for value in read_values(method.body)}
        self.body = Block(exit=methods[0].body.exit)
        self.returns = methods[0].returns
        if any(method.body.exit is not self.body.exit for method in methods):
            raise Unlike
        if any(l.kernel.endswith("Object") for m in methods for l in m.body.walk()):
            raise Unlike
        self.method(methods, _Region(frozenset(methods), self.body))
        for fork in self.forks:
            self.finish(fork)

    def method(self, methods: list[Function], scope: _Region) -> None:
        repacks = signatures.differ_in_results(methods)
        blocks = {method: statements(method.body, self.read) for method in methods}
        for method, layers in blocks.items():
            if repacks and (built := signatures.result_tuple(method)):
                layers.remove(built)
        steps = line_up(blocks)
        results = signatures.common_results(methods, steps) if repacks else []
        self.signature = CommonSignature(
            signatures.common_params(methods, steps), results
        )
        for slot in self.signature.params:
            self.body.params.append(param := self.define(slot, scope))
            if absent := scope.cases.difference(slot):
                if param.type.kind not in ("union", "none", "any"):
                    self.conditions.tests.append(Distinction(param, frozenset(slot)))
                param.type, self.none_in[param] = (
                    either([param.type, types.NONE]),
                    absent,
                )
        self.emit(steps, scope)
        if repacks:
            self.pack([self.operand(given, scope) for given in results])
        else:
            self.end({method: method.body for method in methods}, scope)

    def pack(self, items: list[Value]) -> None:
        self.returns = Type("tuple", tuple(item.type for item in items))
        built = prim("prim::TupleConstruct", [*items], Value(self.returns))
        built.code = Code([assign(Slot(built.output), tuple(map(Slot, items)))])
        self.body.layers.append(built)
        self.body.results, self.body.code = [built.output], Code([Slot(built.output)])

    def emit(self, steps: list[Step], scope: _Region) -> None:
        start = 0
        while start < len(steps):
            some, stop = frozenset(steps[start]), start + 1
            if some == scope.cases:
                self.place(steps[start], scope)
            else:
                for step in steps[stop:]:
                    if not (some.issuperset(step) or some.isdisjoint(step)):
                        break
                    stop += 1
                self.branch(some, steps[start:stop], scope)
            start = stop

    def place(self, step: Step, scope: _Region) -> None:
        layers = list(step.values())
        first = layers[0]
        columns = zip(*(layer.outputs for layer in layers))
        outputs = [self.like(dict(zip(step, column))) for column in columns]
        known = len(self.places)
        code, operands = self.code(step, scope)
        own_places = self.places[known:]
        args = [
            operands.get(a, UNDEFINED) if type(a) is Value else a for a in first.args
        ]
        blocks = []
        for same in zip(*(layer.blocks for layer in layers)):
            inner = _Region(scope.cases, Block(exit=same[0].exit), scope)
            params = zip(*(block.params for block in same))
            inner.block.params = [
                self.define(dict(zip(step, p)), inner) for p in params
            ]
            own = {m: statements(block, self.read) for m, block in zip(step, same)}
            self.emit(line_up(own), inner)
            self.end(dict(zip(step, same)), inner)
            blocks.append(inner.block)
        callees = {
            c: None for l in layers for c in l.callees if len(l.args) == len(args)
        }
        made = replace(first, args=args, outputs=outputs, blocks=blocks, code=code)
        made.callees, made.is_fixed = list(callees), False
        scope.block.layers.append(made)
        for place in own_places:
            place.parts[:1] = [made] if place.parts else []
        self.homes |= dict.fromkeys(outputs, (scope, next(self.clock)))
        self.steps.append(step)

    def end(self, blocks: dict[Function, Block], scope: _Region) -> None:
        first = next(iter(blocks.values()))
        trees = [[*map(ast.dump, block.code.trees)] for block in blocks.values()]
        is_plain = all(
            isinstance(t, Slot | ast.Constant)
            for b in blocks.values()
            for t in b.code.trees
        )
        if not is_plain and any(own != trees[0] for own in trees):
            raise Unlike
        scope.block.code, _ = self.code(blocks, scope)
        scope.block.results = [
            _as_operand(tree, own)
            for tree, own in zip(scope.block.code.trees, first.results)
        ]

    def code(
        self, parts: dict[Function, Any], scope: _Region
    ) -> tuple[Code, dict[Operand, Operand]]:
        """With the merged variable for each that the first part reads."""
        first: Part = next(iter(parts.values()))
        made = first.outputs if isinstance(first, Layer) else []
        operands: dict[Operand, Operand] = {}

        def fill(column: list[Any]) -> ast.expr:
            if any(column[0] is value for value in made):
                if len({self.values.get(item) for item in column}) > 1:
                    raise Unlike
                return Slot(self.values[column[0]])
            choice = _without_unread(dict(zip(parts, column)), parts)
            tree = self.tree(choice, scope, parts)
            if type(column[0]) is Value:
                operands[column[0]] = _as_operand(tree, UNDEFINED)
            return tree

        trees = overlay(list(parts.values()), fill)
        for value in first.args if isinstance(first, Layer) else ():
            cast = getattr(value, "producer", None)  # it may need no variable
            if cast and cast.args and not cast.code.trees and cast.args[0] in operands:
                operands.setdefault(value, operands[cast.args[0]])
        return Code(trees, max(part.code.effect for part in parts.values())), operands

    def tree(
        self, choice: Choice, scope: _Region, parts: dict[Function, Any]
    ) -> ast.expr:
        if any(type(item) is Value for item in choice.values()):
            return Slot(self.operand(choice, scope))
        if all(item is None for item in choice.values()):
            return node(None)
        slot = Slot(next(iter(choice.values())))
        self.places.append(Place(slot, choice, list(parts.values())))
        return slot

    def like(self, same: dict[Function, Value]) -> Value:
        values = list(same.values())
        names = [value.name for value in values if value.name]
        made = Value(either([value.type for value in values]), [*names, ""][0])
        made.facts = reduce(Facts.join, (value.facts for value in values))
        self.values |= dict.fromkeys(values, made)
        return made

    def define(self, same: dict[Function, Value], scope: _Region) -> Value:
        made = self.like(same)
        self.homes[made] = scope, next(self.clock)
        return made

    def branch(self, some: Cases, steps: list[Step], scope: _Region) -> None:
        sides = {
            cases: [step for step in steps if cases.issuperset(step)]
            for cases in (some, scope.cases - some)
        }
        arms = [(c, [next(iter(s.values())) for s in own]) for c, own in sides.items()]
        layers = [layer for _, own in arms for layer in own]
        if any(layer.kernel in (ENTER, EXIT) for layer in layers):
            raise Unlike
        near = [self.values.get(arg, arg) for layer in layers for arg in layer.args]  # type: ignore[arg-type]
        test = self.conditions.known(some, scope.cases, near)
        first = max(sides, key=lambda cases: len(sides[cases]))
        test = test or self.conditions.new_flag(arms)
        holds = test.holds & scope.cases
        fork = self.fork(test, holds if all(sides.values()) else first, scope)
        for arm in fork.arms:
            self.emit(sides[arm.cases], arm)
        fork.end = next(self.clock)

    def fork(self, test: Distinction, first: Cases, scope: _Region) -> _Fork:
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
        fork = _Fork(layer, scope)
        for cases, block in zip((first, scope.cases - first), layer.blocks):
            fork.arms.append(_Region(cases, block, scope, fork))
            block.code = Code()
        scope.block.layers.append(layer)
        self.forks.append(fork)
        return fork

    def finish(self, fork: _Fork) -> None:
        """One short statement in all is a conditional expression."""
        layer, (then, otherwise) = fork.layer, fork.layer.blocks
        for block in layer.blocks:
            for output, result in zip(layer.outputs, block.results):
                if result in self.none_in and result in self.body.params:
                    result.name = result.name or output.name
        inner = [*then.layers, *otherwise.layers]
        is_short = len(layer.outputs) == 1 and len(inner) < 2
        fills = not then.layers and then.results == layer.args  # `if x is None: x = y`
        layer.form = Form.PLAIN if is_short and not fills else Form.STATEMENT
        match layer.code.trees:
            case [ast.Compare(ops=[ast.IsNot()]) as test] if is_short or fills:
                layer.blocks, test.ops = [otherwise, then], [ast.Is()]

    def operand(self, choice: Choice, scope: _Region) -> Value:
        """A variable that is right for each method, at the end of `scope`."""
        if any(
            v is not None and not (type(v) is Value and v in self.values)
            for v in choice.values()
        ):
            raise Unlike
        return self.resolve({m: self.values.get(v) for m, v in choice.items()}, scope)

    def resolve(self, choice: Choice, scope: _Region) -> Value:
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
        for known, value in self.joined:
            if _includes(known, choice) and scope.has(*self.homes[value]):
                return value
        test = self.conditions.known(some, frozenset(choice), variables)
        if not test:
            raise Unlike
        fork = self.fork(test, test.holds & scope.cases, scope)
        fork.end = next(self.clock)
        return self.join(fork, choice)

    def hiding(self, value: Value, scope: _Region) -> _Fork | None:
        """The outermost branch that has the value inside it, and `scope` outside."""
        home: Any = self.homes[value][0]
        fork = None
        while not scope.sees(home):
            home, fork = home.outer, home.fork
            if not fork:
                raise Unlike
        return fork

    def join(self, fork: _Fork, choice: Choice) -> Value:
        for known, value in self.joined:
            if value.producer is fork.layer and _includes(known, choice):
                return value
        results: list[Operand] = []
        absent = frozenset[Function]()
        for arm in fork.arms:
            own = {m: item for m, item in choice.items() if m in arm.cases}
            if any(own.values()):
                value = self.resolve(own, arm)
                absent |= self.none_in.get(value, frozenset()) & arm.cases
                results.append(value)
            else:
                absent |= arm.cases
                results.append(const(None))
            arm.block.results = [*arm.block.results, results[-1]]
            arm.block.code = Code(
                Slot(r) if type(r) is Value else node(None) for r in arm.block.results
            )
        values = [result for result in results if isinstance(result, Value)]
        made = Value(either([result.type for result in results]), producer=fork.layer)
        made.name = next(filter(None, (v.name for v in reversed(values))), "")
        made.facts = reduce(Facts.join, (value.facts for value in values))
        fork.layer.outputs.append(made)
        self.homes[made], self.none_in[made] = (fork.scope, fork.end), absent
        self.joined.append((dict(choice), made))
        return made


def _without_unread(choice: Choice, parts: dict[Function, Any]) -> Choice:
    """Less the calls whose callee does not look at this argument."""
    for method, item in choice.items():
        call = parts[method]
        if type(item) is Value and getattr(call, "callees", ()) and item in call.args:
            places = [place for place, arg in enumerate(call.args) if arg is item]
            return {
                m: own
                for m, own in choice.items()
                if own is not None
                or any(parts[m].args[n : n + 1] != [UNDEFINED] for n in places)
            }
    return choice


def _includes(whole: Choice, part: Choice) -> bool:
    return all(m in whole and whole[m] is item for m, item in part.items())


def _as_operand(tree: ast.expr, otherwise: Operand) -> Operand:
    if isinstance(tree, Slot):
        return tree.content if type(tree.content) is Value else const(tree.content)
    if isinstance(tree, ast.Constant):
        return const(tree.value)
    return UNDEFINED if isinstance(otherwise, Value) else otherwise
