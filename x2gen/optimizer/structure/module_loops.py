"""Roll a run of equal calls on the items of a `ModuleList` back into a loop."""

from __future__ import annotations

from dataclasses import replace

from x2gen.ir import edit
from x2gen.ir.graph import (
    LOOP,
    Block,
    Exit,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    const,
    prim,
)
from x2gen.ir.program import Module, Program
from x2gen.ir.types import Type

_MIN_RUN = 2


def roll_module_loops(program: Program) -> None:
    for function in program.functions():
        owner = function.owner
        if isinstance(owner, Module) and (owner is program.root or not owner.is_chain):
            for block in list(function.body.blocks()):
                for path in dict.fromkeys(filter(None, map(_list_path, block.layers))):
                    _roll(function, block, path[:-1])


def _list_path(layer: Layer) -> tuple[str, ...]:
    """The path of the list whose item the layer calls, with "" for the item."""
    callee = layer.args[0] if layer.kernel == "prim::CallMethod" else None
    if isinstance(callee, Member) and callee.path[-1:] and callee.path[-1].isdigit():
        return (*callee.path[:-1], "")
    return ()


def _roll(function: Function, block: Block, path: tuple[str, ...]) -> None:
    container = function.owner.descend(path)
    calls = [i for i, l in enumerate(block.layers) if _list_path(l) == (*path, "")]
    names = [block.layers[i].args[0].path[-1] for i in calls]  # type: ignore[union-attr]
    if not container.is_numbered or names != list(container.children):
        return
    for first in (0, 1):  # the first item may be special, as T5's is
        starts = calls[first:]
        periods = {b - a for a, b in zip(starts, starts[1:])}
        if len(starts) < _MIN_RUN + first or len(periods) > 1:
            continue
        (period,) = periods
        for lead in range(min(period, starts[0] + 1)):
            begin = starts[0] - lead
            rounds = [block.layers[s - lead : s - lead + period] for s in starts]
            if len(rounds[-1]) == period and (loop := _as_loop(function, rounds, path)):
                items = Member(path, container.type, container)
                made = [
                    prim(
                        "x2gen::items_from",
                        [items, const(first)],
                        Value(Type("iterable")),
                    )
                ]
                loop.args[0] = made[0].output
                block.layers[begin : begin + period * len(rounds)] = [*made, loop]
                return


def _as_loop(
    function: Function, rounds: list[list[Layer]], path: tuple[str, ...]
) -> Layer | None:
    if any(layer.blocks for layers in rounds for layer in layers):
        return None
    made = [[value for layer in layers for value in layer.outputs] for layers in rounds]
    # A carried value is one that the second round takes from the first.
    pairs = list(zip(_operands(rounds[0]), _operands(rounds[1])))
    carried = {
        made[0].index(b): a for a, b in pairs if isinstance(b, Value) and b in made[0]
    }
    inputs: list[list[Operand]] = [list(carried.values())]
    for values in made[:-1]:
        if len(values) == len(made[0]):
            inputs.append([values[i] for i in carried])
    if len(inputs) < len(rounds) or len(set(inputs[0])) < len(carried):
        return None
    receivers = [
        next(l.args[0] for l in layers if _list_path(l) == (*path, ""))
        for layers in rounds
    ]
    keys = [
        edit.structure(layers, {op: n for n, op in enumerate([receiver, *given])})
        for layers, receiver, given in zip(rounds, receivers, inputs)
    ]
    if any(key != keys[0] for key in keys):
        return None
    inside = {layer for layers in rounds for layer in layers}
    results = [made[-1][index] for index in carried]
    escaping = (v for values in made for v in values if v not in results)
    if any(user not in inside for value in escaping for user in value.uses):
        return None
    return _build(rounds, made, receivers[0], inputs, list(carried), results)


def _operands(layers: list[Layer]) -> list[Operand]:
    return [arg for layer in layers for arg in layer.args]


def _build(
    rounds: list[list[Layer]],
    made: list[list[Value]],
    receiver: Operand,
    inputs: list[list[Operand]],
    slots: list[int],
    results: list[Value],
) -> Layer:
    """The first round is the body. Its facts and callees must hold for every round."""
    for first, *later in zip(*made):
        for value in later:
            first.facts = first.facts.join(value.facts)
    for first_layer, *later_layers in zip(*rounds):
        first_layer.callees = list(
            dict.fromkeys(c for l in (first_layer, *later_layers) for c in l.callees)
        )
    item = Value(receiver.type, "layer")
    params = [
        replace(
            made[0][slot], producer=None, facts=made[0][slot].facts.join(start.facts)
        )
        for slot, start in zip(slots, inputs[0])
    ]
    body = Block([item, *params], rounds[0], [], Exit.CONTINUE)
    renamed = dict(zip([receiver, *inputs[0]], body.params))
    edit.map_operands(body, lambda operand: renamed.get(operand, operand))
    body.results = [made[0][slot] for slot in slots]
    return prim(LOOP, [const(None), *inputs[0]], *results, blocks=[body])
