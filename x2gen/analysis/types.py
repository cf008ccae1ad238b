"""Infer dtypes and ranks, across calls, from weights, constants and operators."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from x2gen.analysis import effects
from x2gen.emitters.registry import record_named, record_of
from x2gen.ir import edit
from x2gen.ir.graph import (
    IF,
    LOOP,
    UNDEFINED,
    Block,
    Const,
    Exit,
    Function,
    Layer,
    Member,
    Operand,
    Value,
)
from x2gen.ir.program import Module, Program
from x2gen.ir.schema import kernels
from x2gen.ir.types import UNKNOWN, Facts

# None stands for no value yet: an empty list, `None`, a path that was not reached.
_Maybe = Facts | None
_GROWS = kernels("append insert _set_item")


def infer_facts(program: Program) -> None:
    functions = program.functions()
    layers = (layer for f in functions for layer in f.body.walk())
    keeps_ranks = not any(effects.effects_of(layer).changes_rank for layer in layers)
    inference = _Inference(keeps_ranks)
    for function in functions:
        inference.demanded[function] = _demanded(function.body, inference.demanded)
    for function in reversed(functions):
        if function.is_entry or function not in inference.given:
            inference.call(function, [UNKNOWN] * len(function.params))


def output_facts(layer: Layer) -> list[Facts]:
    if known := layer.weight.facts if layer.weight else layer.declared:
        return [known]
    rule = record_named(layer.kernel, layer.schema.plain).result
    return rule.facts(layer) if rule else [UNKNOWN] * len(layer.outputs)


def demands(layer: Layer) -> Iterator[tuple[Operand, Facts]]:
    """What an argument must be, or PyTorch raises."""
    if rule := record_of(layer).demands:
        yield from rule(layer)
    elif layer.kernel == "prim::CallMethod" and isinstance(layer.args[0], Member):
        module = layer.args[0].target
        if isinstance(module, Module) and module.is_library and len(layer.args) == 2:
            if rank := {"BatchNorm2d": 4, "BatchNorm3d": 5}.get(module.class_name, 0):
                if not layer.callees[0].is_traced:
                    yield layer.args[1], Facts(rank=rank)


def _join(*facts: _Maybe) -> _Maybe:
    known = [f for f in facts if f is not None]
    return reduce(Facts.join, known) if known else None


def _both(known: Facts, demand: Facts) -> Facts:
    rank = known.rank if demand.rank is None else demand.rank
    least = max(known.min_rank, demand.min_rank)
    return Facts(demand.dtype or known.dtype, rank, least)


class _Inference:
    def __init__(self, keeps_ranks: bool) -> None:
        self.keeps_ranks = keeps_ranks
        self.given: dict[Function, list[_Maybe]] = {}
        self.demanded: dict[Function, dict[Operand, Facts]] = {}
        self.results: dict[Function, _Maybe] = {}

    def call(self, function: Function, args: list[_Maybe]) -> _Maybe:
        """A function's values hold what is true for every call so far."""
        args = args + [UNKNOWN] * (len(function.params) - len(args))
        earlier = self.given.get(function)
        args = list(map(_join, earlier, args)) if earlier else args
        if args != earlier:
            self.given[function] = args
            self.results[function] = _Frame(self, function, args).result
        return self.results[function]


class _Frame:
    def __init__(
        self, inference: _Inference, function: Function, args: list[_Maybe]
    ) -> None:
        self.inference = inference
        self.empty: set[Operand] = set()
        self.grown: dict[Operand, _Maybe] = {}  # what was added to each list
        self.demanded = inference.demanded[function]
        self.result: _Maybe = None
        self.set_all(function.params, args)
        self.block(function.body)

    def get(self, operand: Operand) -> _Maybe:
        if isinstance(operand, Const):
            return None if operand is UNDEFINED or not operand.value else UNKNOWN
        return None if operand in self.empty else operand.facts

    def set_all(self, values: list[Value], facts: list[_Maybe]) -> None:
        for value, known in zip(values, facts):
            if value.type.kind != "tensor" and not self.is_tracked(value):
                known = UNKNOWN
            if demand := self.demanded.get(value):
                known = _both(known or UNKNOWN, demand)
            if known and not self.inference.keeps_ranks:
                known = replace(known, rank=None, min_rank=0)
            (self.empty.discard if known else self.empty.add)(value)
            value.facts = known or UNKNOWN

    def is_tracked(self, value: Value) -> bool:
        """Whether every change to a container is seen here."""
        kinds = [part.kind for part in value.type.walk()]
        if (
            "dict" in kinds
            or "object" in kinds
            or "any" in kinds
            or "list" in kinds[1:]
        ):
            return False
        if kinds[0] != "list" or effects.is_read_only(value):
            return True
        if not value.producer or value.producer.kernel != "prim::ListConstruct":
            return False
        grows = [u for u in value.uses if isinstance(u, Layer) and u.kernel in _GROWS]
        others = [u for u in value.uses if u not in grows]
        return all(u.args[0] is value for u in grows) and all(
            effects.only_reads(u, value) for u in others
        )

    def block(self, block: Block) -> None:
        for layer in block.layers:
            if layer.kernel == LOOP:
                self.loop(layer)
            else:
                self.set_all(layer.outputs, self.outputs(layer))
        if block.exit is Exit.RETURN:
            self.result = _join(self.result, self.get(block.results[0]))

    def loop(self, loop: Layer) -> None:
        body, exits = loop.blocks[0], edit.loop_exits(loop)
        carried = [self.get(arg) for arg in loop.args[1:]]
        while True:
            before = carried, dict(self.grown)
            self.set_all(body.params[1:], carried)
            self.block(body)
            carried = [
                _join(known, *(self.get(block.results[index]) for block in exits))
                for index, known in enumerate(carried)
            ]
            if (carried, self.grown) == before:
                self.set_all(loop.outputs, carried)
                return

    def outputs(self, layer: Layer) -> list[_Maybe]:
        kernel, count = layer.kernel, len(layer.outputs)
        args = [self.get(arg) for arg in layer.args]
        if kernel == IF:
            for block in layer.blocks:
                self.block(block)
            ends = [b.results for b in layer.blocks if b.exit is Exit.YIELD]
            return [_join(*map(self.get, given)) for given in zip(*ends)]
        if layer.callees:
            return [_join(*(self.inference.call(c, args) for c in layer.callees))]
        if kernel in _GROWS and isinstance(grown := layer.args[0], Value):
            self.grown[grown] = _join(self.grown.get(grown), args[-1])
            self.set_all([grown], [_join(args[0], args[-1])])
        elif kernel == "prim::ListConstruct":
            return [_join(*args)]
        elif kernel == "prim::TupleConstruct":
            return [Facts(items=tuple(facts or UNKNOWN for facts in args))]
        elif kernel in ("prim::TupleUnpack", "prim::TupleIndex"):
            items: list[_Maybe] = list(layer.args[0].facts.items)
            index = getattr(layer.args[-1], "value", None)
            if items and kernel == "prim::TupleUnpack":
                return items
            if items and isinstance(index, int):
                return [items[index]]
        elif kernel in _PASSES_ON and layer.schema.plain:
            if layer.args[0].type.kind in ("list", "union"):
                lists = args if kernel == "aten::add" else args[:1]
                return [_join(*lists)] * count
        else:
            return [*output_facts(layer)]
        return [UNKNOWN] * count


_PASSES_ON = kernels("prim::ListUnpack prim::unchecked_cast __getitem__ slice add")


def _demanded(
    body: Block, callees: dict[Function, dict[Operand, Facts]]
) -> dict[Operand, Facts]:
    """What operators require of a value on every path from its definition."""
    found: dict[Operand, Facts] = {}
    for block in body.blocks():
        certain: set[Operand] = set(block.params)
        for layer in block.layers:
            wanted: list[tuple[Operand, _Maybe]] = [*demands(layer)]
            for callee in layer.callees if len(layer.callees) == 1 else ():
                wanted += zip(layer.args, map(callees[callee].get, callee.params))
            for operand, facts in wanted:
                if facts and operand in certain:
                    found[operand] = _both(found.get(operand, UNKNOWN), facts)
            if layer.blocks and effects.can_leave(layer):
                certain.clear()
            certain.update(layer.outputs)
    return found
