"""Instances with the same layers are spelled otherwise where more is known of one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from x2gen.emitters.members import Members
from x2gen.ir.graph import Value
from x2gen.ir.program import Module, Program
from x2gen.optimizer.structure.loops.rounds import in_any_round
from x2gen.optimizer.structure.spelling import spell


def spell_alike(
    program: Program,
    members: Members,
    modules: list[Module],
    code_of: Callable[[Module], object],
) -> None:
    """From what holds for all of them, if that gives them one code."""
    alike: dict[object, list[Module]] = defaultdict(list)
    for module in modules:
        layers = [layer for m in module.methods.values() for layer in m.body.walk()]
        counts = (len(method.params) for method in module.methods.values())
        alike[(*counts, *((l.kernel, len(l.outputs)) for l in layers))].append(module)
    for same in alike.values():
        if _are_equal([*map(code_of, same)]):
            continue
        known = {value: value.facts for module in same for value in _values(module)}
        for column in zip(*map(_values, same)):
            facts = in_any_round([value.facts for value in column])
            for value in column:
                value.facts = facts
        if not (_spell(program, members, same) and _are_equal([*map(code_of, same)])):
            for value, facts in known.items():
                value.facts = facts
            _spell(program, members, same)


def _are_equal(codes: list[object]) -> bool:
    return all(code == codes[0] for code in codes)


def _values(module: Module) -> list[Value]:
    blocks = [b for method in module.methods.values() for b in method.body.blocks()]
    made = (value for block in blocks for l in block.layers for value in l.outputs)
    return [*(param for block in blocks for param in block.params), *made]


def _spell(program: Program, members: Members, modules: list[Module]) -> bool:
    """Whether every layer could be. Its problems go to a program of their own."""
    trial = Program(program.root)
    for method in (m for module in modules for m in module.methods.values()):
        if not members.is_ready_made(method):
            problems = method.problems
            spell(trial, method, members)
            method.problems = problems
    return not trial.problems
