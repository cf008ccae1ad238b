"""Merge the code of several methods into one, with branches where it differs.

Each instance runs just its own statements on its own operands, in their order.
"""

from __future__ import annotations

import ast
from dataclasses import replace
from functools import reduce
from typing import Any

from x2gen.emitters.expression import assign, node
from x2gen.emitters.members import Members
from x2gen.ir import types
from x2gen.ir.code import Code, Slot
from x2gen.ir.graph import (
    ENTER,
    EXIT,
    UNDEFINED,
    Block,
    Function,
    Layer,
    Operand,
    Value,
    const,
    prim,
)
from x2gen.ir.types import Facts, Type
from x2gen.optimizer.structure.literals import Place
from x2gen.optimizer.structure.variants import signatures
from x2gen.optimizer.structure.variants.branches import Branches, Choice, Region
from x2gen.optimizer.structure.variants.conditions import Cases, Distinction
from x2gen.optimizer.structure.variants.signatures import CommonSignature
from x2gen.optimizer.structure.variants.steps import (
    Step,
    line_up,
    read_values,
    statements,
)
from x2gen.optimizer.structure.variants.trees import Part, Unlike, overlay


class Merged(Branches):
    """Raises Unlike. It changes none of the methods."""

    def __init__(self, methods: list[Function], members: Members) -> None:
        super().__init__(methods, members)
        self.steps: list[Step] = []
        self.read = {value for method in methods for value in read_values(method.body)}
        self.returns = methods[0].returns
        if any(method.body.exit is not self.body.exit for method in methods):
            raise Unlike
        if any(l.kernel.endswith("Object") for m in methods for l in m.body.walk()):
            raise Unlike
        self.method(methods, Region(frozenset(methods), self.body))
        for fork in self.forks:
            self.finish(fork)

    def method(self, methods: list[Function], scope: Region) -> None:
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
                    types.any_of([param.type, types.NONE]),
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

    def emit(self, steps: list[Step], scope: Region) -> None:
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

    def place(self, step: Step, scope: Region) -> None:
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
            inner = Region(scope.cases, Block(exit=same[0].exit), scope)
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
        for run in first.source.functions:  # whose names go with the merged values
            for old, new in zip((*first.args, *first.outputs), (*args, *outputs)):
                if old in run.bindings and type(new) is Value:
                    run.bindings[new] = run.bindings[old]
        for place in own_places:
            place.parts[:1] = [made] if place.parts else []
        self.homes |= dict.fromkeys(outputs, (scope, next(self.clock)))
        self.steps.append(step)

    def end(self, blocks: dict[Function, Block], scope: Region) -> None:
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
        self, parts: dict[Function, Any], scope: Region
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
        self, choice: Choice, scope: Region, parts: dict[Function, Any]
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
        if values[0].type == types.INT and values[0].producer and len({*names}) > 1:
            names = []  # `key_length` may be the length of the queries in another
        made = Value(types.any_of([value.type for value in values]), [*names, ""][0])
        made.facts = reduce(Facts.join, (value.facts for value in values))
        self.values |= dict.fromkeys(values, made)
        return made

    def define(self, same: dict[Function, Value], scope: Region) -> Value:
        made = self.like(same)
        self.homes[made] = scope, next(self.clock)
        return made

    def branch(self, some: Cases, steps: list[Step], scope: Region) -> None:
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


def _without_unread(choice: Choice, parts: dict[Function, Any]) -> Choice:
    """Less the calls whose callee does not look at this argument."""
    for method, item in choice.items():
        call = parts[method]
        is_call = isinstance(call, Layer) and bool(call.callees)
        if is_call and type(item) is Value and item in call.args:
            places = [place for place, arg in enumerate(call.args) if arg is item]
            return {
                m: own
                for m, own in choice.items()
                if own is not None
                or any(parts[m].args[n : n + 1] != [UNDEFINED] for n in places)
            }
    return choice


def _as_operand(tree: ast.expr, otherwise: Operand) -> Operand:
    if isinstance(tree, Slot):
        return tree.content if type(tree.content) is Value else const(tree.content)
    if isinstance(tree, ast.Constant):
        return const(tree.value)
    return UNDEFINED if isinstance(otherwise, Value) else otherwise
