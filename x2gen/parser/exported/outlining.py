"""Cut the flat graph into methods, one for each call of a module."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

from x2gen.ir import edit, types
from x2gen.ir.graph import (
    Block,
    Const,
    Exit,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    const,
    prim,
)
from x2gen.ir.program import Module
from x2gen.ir.weights import Weight
from x2gen.parser.exported.control import open_contexts
from x2gen.parser.exported.modules import Call, Stack, holds
from x2gen.parser.exported.nodes import Reader
from x2gen.parser.exported.sizes import Sizes

_Item = TypeVar("_Item", bound=Operand)


def outline(reader: Reader, body: Block, inputs: list[Value]) -> None:
    """Leave the root's own layers and its calls in `body`."""
    outliner = _Outliner(reader, Sizes(reader, body, inputs))
    outliner.cut(body, ())
    outliner.sizes.compute(body, inputs, None)
    _finish(body, reader.tree.root)


class _Outliner:
    def __init__(self, reader: Reader, sizes: Sizes) -> None:
        self.reader, self.sizes = reader, sizes
        self.orders: dict[object, list[int] | None] = {}

    def cut(self, body: Block, stack: Stack) -> None:
        """`stack` has the calls that `body` lies inside."""
        depth = len(stack)
        uses, stacks = Counter(edit.operands(body)), self.reader.stacks
        returned: edit.Substitution = {}

        def visit(block: Block) -> None:
            runs = groupby(block.layers, lambda layer: stacks[layer][depth : depth + 1])
            layers: list[Layer] = []
            for calls, group in runs:
                if calls:
                    run = Block(layers=list(group), exit=Exit.RETURN)
                    layers += self.call(stack + calls, run, uses, returned)
                else:
                    for layer in group:
                        layers.append(layer)
                        for inner in layer.blocks:
                            visit(inner)
            block.layers = layers

        visit(body)
        edit.substitute(body, returned)

    def call(
        self,
        stack: Stack,
        body: Block,
        uses: Counter[Operand],
        returned: edit.Substitution,
    ) -> list[Layer]:
        """Make `body` a method. Returns the layers that call it."""
        *_, caller, own = None, *stack
        module, inside = stack[-1].module, Counter(edit.operands(body))
        made = [value for layer in body.layers for value in layer.outputs]
        results = [value for value in made if uses[value] > inside[value]]
        results = self.in_source_order(results, stack[-1], "results")
        args = self.in_source_order(self.arguments(module, body), stack[-1], "params")
        outputs = [self.like(value, caller) for value in results]
        returned.update(zip(results, outputs))
        self.give(body, results, stack)
        self.cut(body, stack)
        tensors = [arg for arg in args if isinstance(arg, Value)]
        args += self.sizes.compute(body, tensors, own)
        params: dict[Operand, Value] = {arg: self.like(arg, own) for arg in args}
        _name_weights(params)
        edit.map_operands(body, lambda operand: params.get(operand) or operand)
        body.params = [Value(module.type, "self"), *params.values()]
        _finish(body, module)
        name, type_ = f"forward{len(module.methods) or ''}", body.results[0].type
        module.methods[name] = Function(
            name, body, type_, module, scope=module.type.name, is_traced=True
        )
        call = prim(
            "prim::CallMethod",
            [Member(module.path, module.type, module), *args],
            outputs[0] if len(outputs) == 1 else Value(type_),
            name=name,
            callees=[module.methods[name]],
            source=body.layers[-1].source,
        )
        if len(outputs) < 2:
            return [call]
        return [call, prim("prim::TupleUnpack", [call.output], *outputs)]

    def in_source_order(self, items: list[_Item], call: Call, kind: str) -> list[_Item]:
        """Where that is not known, the order of the class's earlier calls: instances
        must agree in order to share their code."""
        items = sorted(items, key=lambda item: item.type == types.INT)
        places = [self.reader.binding(item, call).place for item in items]
        order = sorted(range(len(items)), key=lambda n: (not places[n], places[n]))
        key = call.module.type.name, kind, len(items)
        is_known = sum(not p and x.type != types.INT for p, x in zip(places, items)) < 2
        if not (first := self.orders.setdefault(key, order if is_known else None)):
            return items
        return [items[index] for index in (order if is_known else first)]

    def arguments(self, module: Module, body: Block) -> list[Value | Member]:
        """What it reads from outside, in the order of first use."""
        own: set[Operand] = {value for block in body.blocks() for value in block.params}
        own.update(value for layer in body.walk() for value in layer.outputs)
        return [
            operand
            for operand in dict.fromkeys(_operands_in_order(body))
            if not (
                isinstance(operand, Const) or operand in own or operand in self.sizes
            )
            and not (isinstance(operand, Member) and _within(module, operand))
        ]

    def give(self, body: Block, results: list[Value], stack: Stack) -> None:
        reader = self.reader
        if len(results) < 2:
            body.results = [*results] or [const(None)]
            return
        with reader.inside(body):
            reader.stack = stack
            type_ = types.Type("tuple", tuple(value.type for value in results))
            body.results = [reader.plain("prim::TupleConstruct", results, type_)]

    def like(self, operand: Operand, call: Call | None) -> Value:
        """What stands for it in the method of `call`."""
        name = self.reader.binding(operand, call).name
        value = Value(operand.type, name, facts=operand.facts)
        self.reader.name_alike(value, operand)
        if operand in self.reader.shapes:
            self.reader.shapes[value] = self.reader.shapes[operand]
        return value


def _name_weights(params: dict[Operand, Value]) -> None:
    """By as much of their paths as tells them apart."""
    paths = {arg: arg.path for arg in params if isinstance(arg, Member)}
    for length in range(1, max(map(len, paths.values()), default=0) + 1):
        names = {arg: path[-length:] for arg, path in paths.items()}
        if len({*names.values()}) == len(paths):
            if not any(name[0].isdigit() for name in names.values()):
                break
    for arg in paths:
        params[arg].name = params[arg].name or "_".join(names[arg])


def _operands_in_order(block: Block) -> list[Operand]:
    found: list[Operand] = []
    for layer in block.layers:
        found += layer.args
        for inner in layer.blocks:
            found += _operands_in_order(inner)
    return found + block.results


def _within(module: Module, member: Member) -> Member | None:
    """The member as the module's code reaches it. A tied weight has several names."""
    is_weight = isinstance(member.target, Weight)
    is_held = holds(module, member.path)
    path = member.path[len(module.path) :] if is_held else None
    if is_weight and not (path and len(path) == 1):
        if named := module.member_for(member.target, nested=not is_held):
            return replace(member, path=named.path)
    return replace(member, path=path) if path else None


def _finish(body: Block, module: Module) -> None:
    def own(operand: Operand) -> Operand:
        return (isinstance(operand, Member) and _within(module, operand)) or operand

    edit.map_operands(body, own)
    open_contexts(body)
    for layer in body.walk():
        layer.library = module.is_library
