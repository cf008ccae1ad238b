"""Give the repeated blocks of a frozen file a list again, so that a loop can run over it.

Freezing leaves one module, whose weights are numbered through all the blocks.
"""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import replace

from x2gen.ir import edit
from x2gen.ir.graph import Block, Member, Operand
from x2gen.ir.program import Module, Program
from x2gen.ir.types import Type
from x2gen.optimizer.structure.loops.repeats import repeats
from x2gen.optimizer.structure.loops.rounds import Irregular, Rounds, follow

_LIST = Type("module", name="torch.nn.modules.container.ModuleList")
_BLOCK = Type("module", name="Block")
_LEAST_SAVED = 4  # layers


def gather_frozen_blocks(program: Program) -> None:
    root = program.root
    if root.children or not root.added:
        return
    moved: dict[Operand, Member] = {}
    bodies = [method.body for method in root.methods.values()]
    for block in (block for body in bodies for block in body.blocks()):
        _gather(root, block, moved)
    if not moved:
        return
    stems = {name: _stem(root, name) for name in root.weights}
    left, root.weights, root.added = root.weights, {}, {}
    for name in sorted(left, key=lambda name: bool(stems[name])):  # to close the gaps
        own = root.add_weight(stems[name] or name, left[name])
        moved[replace(own, path=(name,))] = own
    for body in bodies:
        edit.map_operands(body, lambda operand: moved.get(operand, operand))


def _gather(root: Module, block: Block, moved: dict[Operand, Member]) -> None:
    def likeness(member: Member) -> Hashable:
        is_free = member not in moved and _stem(root, "".join(member.path))
        return (member.facts, *member.target.shape) if is_free else member

    done = 0
    for runs in list(repeats(block, likeness)):
        for run in runs:
            if run.start >= done and (run.count - 1) * run.period >= _LEAST_SAVED:
                try:
                    columns = _weights(follow(run.rounds(block.layers)), moved)
                except Irregular:
                    continue
                _move(root, columns, moved)
                done = run.stop
                break


def _stem(root: Module, name: str) -> str:
    """The name of a weight that was numbered for want of one, without the number."""
    stem = re.sub(r"_\d+$", "", name)
    is_made_up = stem in root.added and name not in root.torch_keys
    is_constant = name in root.weights and not root.weights[name].is_written
    return stem if is_made_up and is_constant else ""


def _weights(rounds: Rounds, moved: dict[Operand, Member]) -> list[list[Member]]:
    """Each round must have its own, and differ in nothing else."""
    columns = [[op for op in column if type(op) is Member] for column in rounds.given]
    every = {member for column in columns for member in column}.difference(moved)
    if not every or len(every) < len(columns) * len(rounds.layers):
        raise Irregular
    return columns


def _move(
    root: Module, columns: list[list[Member]], moved: dict[Operand, Member]
) -> None:
    name = root.free_name("blocks")
    blocks = root.children[name] = Module(_LIST, (name,))
    for number, weights in enumerate(zip(*columns)):
        block = blocks.children[str(number)] = Module(_BLOCK, (name, str(number)))
        for weight, first in zip(weights, columns):
            own = block.add_weight(_stem(root, first[0].path[0]), weight.target)
            moved[weight] = replace(weight, path=(*block.path, *own.path))
    for column in columns:
        for weight in column:
            del root.weights[weight.path[0]]
