"""Roll up the runs that read better as loops."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import cache, partial

from x2gen.emitters.members import Members
from x2gen.ir.graph import UNPACKS, Block, Function, Member
from x2gen.ir.program import Module, Program
from x2gen.optimizer.structure.loops.building import Loop, collected
from x2gen.optimizer.structure.loops.growing import restore_growing_lists
from x2gen.optimizer.structure.loops.items import Items
from x2gen.optimizer.structure.loops.repeats import Likeness, Run, repeats
from x2gen.optimizer.structure.loops.rounds import (
    Irregular,
    Rounds,
    follow,
    is_spelled_out,
)
from x2gen.optimizer.structure.loops.single import loop_over_single_items
from x2gen.optimizer.structure.sequences import index_what_is_left

# In layers that the loop saves.
_PLAIN_LOOP, _MOST_OF_LIST, _EXTRA_LIST, _FEW_COLLECTED = 8, 2, 3, 8


def roll_loops(program: Program) -> None:
    members = Members(program)
    functions = program.functions(skip=members.is_ready_made)
    methods = [f for f in functions if isinstance(f.owner, Module)]
    for method in methods:
        for block in list(method.body.blocks()):
            if method.is_traced:
                restore_growing_lists(method, block)
            _roll_all(method, block, members)
        index_what_is_left(method)
    loop_over_single_items(methods)


def _roll_all(function: Function, block: Block, members: Members) -> None:
    for likeness in _likenesses(function, block):
        for body in list(_roll(function, block, likeness, members)):
            _roll_all(function, body, members)


def _likenesses(function: Function, block: Block) -> Iterator[Likeness]:
    """Steps over time, then the items of inner lists, then those of outer ones."""
    if function.is_traced:  # scripting keeps every other loop
        yield lambda member: member
    layers = (inner for layer in block.layers for inner in layer.walk())
    paths = {op.path for l in layers for op in l.args if isinstance(op, Member)}
    depth = max((len(_numbers(function.owner, path)) for path in paths), default=0)
    for which in (-1, 0)[:depth]:
        yield cache(partial(_but_for_number, function.owner, which))


def _but_for_number(owner: Module, which: int, member: Member) -> Hashable:
    path, places = member.path, _numbers(owner, member.path)
    return (path[: places[which]], path[places[which] + 1 :]) if places else member


def _numbers(owner: Module, path: tuple[str, ...]) -> list[int]:
    """The places where it picks an item of a list."""
    places = []
    for place, name in enumerate(path):
        if name in owner.children:
            if owner.is_series or name.isdigit():
                places.append(place)
            owner = owner.children[name]
    return places


def _roll(
    function: Function, block: Block, likeness: Likeness, members: Members
) -> Iterator[Block]:
    """Yields the body of each loop that it makes."""
    layers = list(block.layers)
    for runs in repeats(block, likeness):
        for run in runs:
            if any(layer.parent is not block for layer in layers[run.start : run.stop]):
                continue
            try:
                rounds = follow(run.rounds(layers))
                items = Items(function.owner, members)
                for column in rounds.given:
                    items.value_for(column)
            except Irregular:
                continue
            if _pays(function, run, rounds, items):
                yield Loop(rounds, items).body
                break


def _pays(function: Function, run: Run, rounds: Rounds, items: Items) -> bool:
    if all(layer.kernel in UNPACKS for layer in rounds.layers[0]):
        return False
    modules = [walk for walk in items.walks if isinstance(walk.items, Member)]
    written_out = sum(isinstance(walk.items, tuple) for walk in items.walks)
    if modules:
        is_most = run.count > 2 or any(w.length - run.count < 2 for w in modules)
        is_whole = any(walk.is_whole for walk in modules)
        cost = 0 if is_whole else _MOST_OF_LIST if is_most else _PLAIN_LOOP
    elif function.is_traced and run.count > 2 and not written_out:
        cost = _PLAIN_LOOP
    else:
        return False
    cost += (written_out + len(items.choices)) * _EXTRA_LIST
    for column in rounds.made:
        read = [bool(rounds.later_users(value)) for value in column]
        if any(read) and is_spelled_out(column[0]):
            return False
        if any(read[:-1]) and not collected(rounds, column)[1]:
            cost += _EXTRA_LIST if all(read[:-1]) else _FEW_COLLECTED
        elif read[-1] and not any(read[:-1]) and column not in rounds.carried.values():
            cost += _EXTRA_LIST
    return (run.count - 1) * run.period >= cost
