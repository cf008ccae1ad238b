"""Infer dtypes and ranks, across calls, from weights, constants and operators.

A call's result follows from that call's arguments. The values inside a function get
the facts that hold for all of its calls.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace

from x2gen.analysis import effects
from x2gen.analysis.contents import FOREIGN, Contents, Held, Maybe
from x2gen.analysis.spread import only_moves
from x2gen.analysis.variables import Trials
from x2gen.emitters.registry import record_named, record_of
from x2gen.ir.graph import (
    LOOP,
    Block,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    fixed_items,
)
from x2gen.ir.program import Module, Program
from x2gen.ir.types import DTYPES, UNKNOWN, Facts, Variable

_Args = tuple[Maybe, ...]
# A function that is called in more ways than this is walked for all the rest at once.
_MAX_WAYS = 16


@dataclass
class _Findings:
    """What one inference of a program leaves for the next."""

    trials: Trials = field(default_factory=Trials)
    implied: dict[Operand, Facts] = field(default_factory=dict)
    code: list[object] = field(default_factory=list)  # as it was then


def infer_facts(program: Program) -> None:
    functions = program.functions()
    known = program.inferred = program.inferred or _Findings()
    if (code := _snapshot(functions)) == known.code:
        return
    for is_first in (True, False):
        inference = _Inference(functions, known.implied, known.trials, is_first)
        inference.annotate()
        is_due = is_first and inference.has_found_weights()
        implied = inference.implied()
        known.implied |= implied
        if not is_due:
            break
    if implied:
        _Inference(functions, known.implied, known.trials, False).annotate()
    known.code = code


def _snapshot(functions: list[Function]) -> list[object]:
    code: list[object] = []
    for block in (block for function in functions for block in function.body.blocks()):
        for layer in block.layers:
            code += [layer, layer.schema, *layer.args, *layer.outputs, *layer.callees]
        code += [block.exit, *block.params, *block.results]
    return code


def same_dtype(a: Operand, b: Operand) -> bool:
    """Whether two tensors of one function surely have one dtype, known or not."""
    return a is b or a.facts.has_dtype_of(b.facts)


def output_facts(layer: Layer, trials: Trials | None = None) -> list[Facts] | None:
    """From those of its arguments, by its type rule. None if it has no rule."""
    if known := layer.weight.facts if layer.weight else layer.declared:
        return [known]
    arguments = zip(layer.schema.arguments, layer.args)
    if targets := [arg.facts for a, arg in arguments if a.written and a.aliased]:
        return targets if len(targets) == len(layer.outputs) else None
    result = record_named(layer.kernel, layer.schema.plain).result
    if result is None:
        return None
    found = result.facts(layer)
    rules = () if result.is_tuple else (result, *result.others)
    for index, (facts, rule) in enumerate(zip(found, rules)):
        if not facts.dtype:
            variable = (trials or Trials()).variable(rule.of_dtype, layer)
            found[index] = facts.with_variable(variable)
    return found


class _Inference(Contents):
    def __init__(
        self,
        functions: list[Function],
        given: dict[Operand, Facts],
        trials: Trials,
        is_first: bool,
    ) -> None:
        super().__init__()
        self.functions, self.trials = functions[::-1], trials  # callers first
        layers = [layer for f in functions for layer in f.body.walk()]
        self.keeps_ranks = not any(map(_changes_rank, layers))
        self.demanding = [layer for layer in layers if record_of(layer).demands]
        for layer in self.demanding if is_first else ():
            for weight in layer.args[1:]:
                if type(weight) is Value:
                    weight.facts = UNKNOWN  # they may be out of date
        self.demanded = dict(given)
        self.narrowed: dict[Value, Variable] = {}  # what they were, but for a demand
        for function in functions:
            _find_demanded(function.body, self.demanded)
        self.once = _run_once(self.functions, layers)
        for block in self.once:
            self.lasting.update(
                block.params, *(layer.outputs for layer in block.layers)
            )
        self.loop_starts = {
            param: layer.blocks[0].params[0]
            for layer in layers
            if layer.kernel == LOOP
            for param in layer.blocks[0].params
        }
        self.order: dict[Hashable, int] = {}  # in which the values are defined
        self.results: dict[Function, dict[_Args, Maybe]] = {}
        self.latest: dict[Function, _Args] = {}  # what its values' facts are for
        self.unreached: dict[Value, Facts] = {}  # these tell other values nothing
        self.ruled: dict[Layer, tuple[list[Facts], list[Facts] | None]] = {}
        self.is_annotating = False

    def annotate(self) -> None:
        self.settle(self.walk)
        self.is_annotating = True
        for function, args in [(f, self.for_all_calls(f)) for f in self.functions]:
            if self.latest[function] != args:
                self.run(function, args)
            for block in function.body.blocks():
                outputs = (v for layer in block.layers for v in layer.outputs)
                self.describe_containers([*block.params, *outputs])

    def has_found_weights(self) -> bool:
        """Whether a computed weight, as under `weight_norm`, tells an input's dtype."""
        return any(
            demand.dtype and not operand.facts.dtype
            for layer in self.demanding
            if not layer.args[0].facts.dtype
            and any(type(a) is Value for a in layer.args[1:2])
            for operand, demand in _demands(layer)
        )

    def implied(self) -> dict[Operand, Facts]:
        """`x` is float32 if `conv(relu(x))` always follows: no other dtype would do."""
        found: dict[Operand, Facts] = {}
        seen: set[Block] = set()
        for function in self.functions if self.narrowed else ():
            for block in function.body.blocks():
                if block not in seen:
                    self.imply(list(_always_made(block, self.once, seen)), found)
        return found

    def imply(self, values: list[Value], found: dict[Operand, Facts]) -> None:
        """A demand goes back to the first of these values with the same origin."""
        first: dict[Hashable, Value] = {}
        links: list[tuple[Value, Value]] = []
        for value in values:
            if value in self.narrowed and self.narrowed[value].origin in first:
                links.append((first[self.narrowed[value].origin], value))
            if value.type.kind == "tensor" and value.facts.origin is not None:
                first.setdefault(value.facts.origin, value)
        for earlier, value in reversed(links):
            wanted = found.get(value, value.facts).possible
            rows = zip(earlier.facts.variable.table, self.narrowed[value].table)  # type: ignore[union-attr]
            fitting = {own for own, later in rows if later in wanted}
            before = found.get(earlier, earlier.facts).possible
            if before & fitting and before - fitting:
                found[earlier] = Facts.among(before & fitting)

    def walk(self) -> None:
        self.results = {function: {} for function in self.functions}
        for function in self.functions:
            if function.is_entry or not self.results[function]:
                self.result(function, (FOREIGN,) * len(function.params))

    def for_all_calls(self, function: Function) -> _Args:
        return tuple(map(self.joined, zip(*self.results[function])))

    def result(self, function: Function, args: _Args) -> Maybe:
        known = self.results[function]
        if args not in known and len(known) >= _MAX_WAYS:
            args = tuple(map(self.join, self.for_all_calls(function), args))
        if args not in known:
            known[args], self.latest[function] = self.run(function, args), args
        return known[args]

    def enter(self, callee: Function, call: Layer, args: list[Maybe]) -> Maybe:
        args = [*args, *[FOREIGN] * len(callee.params)][: len(callee.params)]
        if callee.body in self.once:
            return self.result(callee, tuple(args))
        # Its variables are numbered, so that calls which are alike share one walk.
        inner: dict[Hashable, Hashable] = {}

        def numbered(origin: Hashable) -> Hashable:
            return inner.setdefault(origin, (callee, len(inner)))

        result = self.result(callee, tuple(a and a.renamed(numbered) for a in args))
        outer = {name: origin for origin, name in inner.items()}
        return self.shared(result, outer)

    def store(self, cell: Hashable, state: Maybe) -> None:
        if not self.is_annotating:  # which walks calls that never happen
            super().store(cell, state)

    def define(self, value: Value, state: Maybe) -> None:
        order, type_ = self.order, value.type
        order.setdefault(value, len(order))
        if type_.kind == "any":
            self.escape(state)
            state = FOREIGN
        elif not type_.holds_tensors:
            state = (
                state if type_.may_name_dtype and not type_.has_containers else FOREIGN
            )
        if state and (start := self.loop_starts.get(value)):
            # What the last round defined is not what this round defines.
            state = state.renamed(
                lambda o: o if order.get(o, 0) < order[start] else None
            )
        if type_.kind == "tensor":
            facts = self.completed(
                value, state.facts if state else self.unreached.get(value)
            )
            value.facts, state = facts, state and Held(facts)
        else:
            value.facts = UNKNOWN
        self.states[value] = state

    def completed(self, tensor: Value, facts: Facts | None) -> Facts:
        """A dtype that is not known becomes a variable."""
        facts = facts or UNKNOWN
        if demand := self.demanded.get(tensor):
            self.narrowed.pop(tensor, None)
            if facts.variable and not facts.possible <= demand.possible:
                self.narrowed[tensor] = facts.variable
            facts = _both(facts, demand)
        if not self.keeps_ranks:
            facts = replace(facts, rank=None, min_rank=0)
        if facts.dtype or facts.origin is not None:
            return facts
        table = Variable.among(facts.possible).table if facts.variable else DTYPES
        return facts.with_variable(Variable(tensor, table))

    def describe_containers(self, operands: list[Operand] | list[Value]) -> None:
        for value in operands:
            if type(value) is Value and value.type.kind != "tensor":
                value.facts = self.facts_of(self.states.get(value), value.type)

    def step(self, layer: Layer, args: list[Maybe]) -> list[Maybe]:
        if layer.kernel == "prim::dtype":
            facts = layer.args[0].facts
            return [args[0] and Held(Facts(facts.dtype, variable=facts.variable))]
        if only_moves(layer) and not layer.declared:
            if not record_named(layer.kernel, layer.schema.plain).result:
                return self.moved(layer, args)
        self.describe_containers(layer.args)
        is_unsafe = effects.effects_of(layer).acts
        for operand in layer.args if is_unsafe else effects.written(layer):
            self.escape(self.get(operand))
        found = self.output_facts(layer)
        if found is None:
            return [FOREIGN] * len(layer.outputs)
        if any(s is None and a.type.kind == "tensor" for a, s in zip(layer.args, args)):
            self.unreached.update(zip(layer.outputs, found))
            return []
        return [self.described(f, v.type, v) for f, v in zip(found, layer.outputs)]

    def output_facts(self, layer: Layer) -> list[Facts] | None:
        """A further walk finds most layers' operands as they were."""
        given = [
            o.facts for arg in layer.args for o in (arg, *(fixed_items(arg) or ()))
        ]
        if (known := self.ruled.get(layer)) is None or known[0] != given:
            known = self.ruled[layer] = given, output_facts(layer, self.trials)
        return known[1]


def _changes_rank(layer: Layer) -> bool:
    is_resized = any(argument.is_out for argument in layer.schema.arguments)
    return is_resized or effects.effects_of(layer).changes_rank


def _run_once(callers_first: list[Function], layers: list[Layer]) -> set[Block]:
    """The blocks that run at most once in a call of the model."""
    calls: dict[Function, list[Layer]] = {function: [] for function in callers_first}
    for layer in layers:
        for callee in layer.callees:
            calls[callee].append(layer)
    once: set[Block] = set()
    for function, sites in calls.items():
        if len(sites) + function.is_entry == 1 and all(c.parent in once for c in sites):
            once.add(function.body)
            for layer in function.body.walk():
                if layer.kernel != LOOP and layer.parent in once:
                    once.update(layer.blocks)
    return once


def _always_made(block: Block, once: set[Block], seen: set[Block]) -> Iterator[Value]:
    seen.add(block)
    yield from block.params
    for layer in block.layers:
        if layer.blocks and effects.can_leave(layer):
            return
        if len(layer.callees) == 1 and layer.callees[0].body in once:
            yield from _always_made(layer.callees[0].body, once, seen)
        yield from layer.outputs


def _both(known: Facts, demand: Facts) -> Facts:
    """A variable that the demand narrows no longer follows from its origin."""
    rank = known.rank if demand.rank is None else demand.rank
    least = max(known.min_rank, demand.min_rank)
    variable = known.variable
    if demand.variable and known.possible - demand.possible:
        if fitting := known.possible & demand.possible:
            variable = Variable.among(fitting)
    return Facts(demand.dtype or known.dtype, rank, least, variable=variable)


def _demands(layer: Layer) -> Iterator[tuple[Operand, Facts]]:
    """What an argument must be, or PyTorch raises."""
    if rule := record_of(layer).demands:
        yield from rule(layer)
    elif layer.kernel == "prim::CallMethod" and isinstance(layer.args[0], Member):
        module = layer.args[0].target
        if isinstance(module, Module) and module.is_library and len(layer.args) == 2:
            if rank := {"BatchNorm2d": 4, "BatchNorm3d": 5}.get(module.class_name, 0):
                if not layer.callees[0].is_traced:
                    yield layer.args[1], Facts(rank=rank)


def _find_demanded(body: Block, found: dict[Operand, Facts]) -> None:
    """Note what operators require of a value on every path from its definition."""
    for block in body.blocks():
        certain: set[Operand] = set(block.params)
        for layer in block.layers:
            wanted: list[tuple[Operand, Facts | None]] = [*_demands(layer)]
            for callee in layer.callees if len(layer.callees) == 1 else ():
                wanted += zip(layer.args, map(found.get, callee.params))
            for operand, facts in wanted:
                if facts and operand in certain:
                    found[operand] = _both(found.get(operand, UNKNOWN), facts)
            if layer.blocks and effects.can_leave(layer):
                certain.clear()
            certain.update(layer.outputs)
