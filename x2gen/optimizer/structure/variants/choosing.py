"""Merge the variants of a class, where one class reads better than several."""

from __future__ import annotations

from dataclasses import dataclass, field

from x2gen.emitters.members import Members
from x2gen.ir.graph import Form, Function, Layer, const
from x2gen.ir.program import Module, Program
from x2gen.optimizer.structure.literals import Place
from x2gen.optimizer.structure.spelling import spell
from x2gen.optimizer.structure.variants import signatures
from x2gen.optimizer.structure.variants.merging import Merged
from x2gen.optimizer.structure.variants.trees import Unlike

Variant = list[Module]  # instances whose code differs only in literals
_MOST_VARIANTS, _MOST_FLAGS, _MOST_BRANCHES = 12, 3, 8
_MOST_AWKWARD, _MOST_OPTIONAL = 3, 4
_CLASSES_TRIED = 6
_CLASS_LINES = 3


@dataclass
class Variants:
    """Merges callees before their callers, whose calls may have to change."""

    program: Program
    members: Members
    apart: set[str]  # the types that are never merged
    settled: set[Module] = field(default_factory=set)  # their code is final
    optional: dict[Function, list[int]] = field(default_factory=dict)  # parameters

    def __post_init__(self) -> None:
        self.sites = self.program.call_sites()

    def grouped(self, variants: list[Variant]) -> list[list[Variant]]:
        self.settled.update(module for variant in variants for module in variant)
        groups: list[list[Variant]] = []
        for variant in variants:
            tried = groups[-_CLASSES_TRIED:] if not self.program.problems else []
            if group := next((g for g in tried if self.suits(g, variant)), None):
                group.append(variant)
            else:
                groups.append([variant])
        return groups

    def suits(self, group: list[Variant], variant: Variant) -> bool:
        first, new = group[0][0], variant[0]
        if len(group) >= _MOST_VARIANTS or self.members.container(first):
            return False
        if not covers(first, new, self.members):
            return False
        if list(first.methods) != list(new.methods) or new.type.name in self.apart:
            return False
        try:
            merges = self.merges([*(own[0] for own in group), new])
            before = self.merges([own[0] for own in group]) if group[1:] else []
        except Unlike:
            return False
        steps = [step for merged in merges for step in merged.steps]
        own = sum(any(m.owner is new for m in step) for step in steps)
        others = sum(any(m.owner is not new for m in step) for step in steps)
        shared = own + others - len(steps)
        saved = shared + _CLASS_LINES + len(self.members.names(new))
        return (
            2 * shared >= min(own, others)
            and _cost(merges) - _cost(before) <= saved
            and all(map(_is_readable, merges))
        )

    def merges(self, modules: list[Module]) -> list[Merged]:
        methods = zip(*(module.methods.values() for module in modules))
        merges = [Merged(list(same), self.members) for same in methods]
        if not all(map(self.can_adapt, merges)):
            raise Unlike
        return merges

    def calls(self, merged: Merged) -> dict[Layer, Function]:
        """Those that must change, with their callers."""
        changed = filter(merged.signature.changes, merged.methods)
        return {call: caller for m in changed for caller, call in self.sites[m]}

    def can_adapt(self, merged: Merged) -> bool:
        return all(
            caller.owner not in self.settled
            and not self.members.is_ready_made(caller)
            and signatures.can_adapt(call, merged.signature, merged.methods)
            for call, caller in self.calls(merged).items()
        )

    def merge(self, modules: list[Module]) -> list[Place]:
        """The first module's methods then serve all. Raises Unlike, before any change."""
        merges = self.merges(modules)
        for merged in merges:
            if any(
                {*call.callees}.difference(merged.methods)
                for call in self.calls(merged)
            ):
                raise Unlike
        for merged in merges:
            first, calls = merged.methods[0], self.calls(merged)
            for call in calls:
                signatures.adapt(call, merged.signature, merged.returns)
            first.body, first.returns = merged.body, merged.returns
            first.acts = any(method.acts for method in merged.methods)
            for method in merged.methods:
                for _, call in self.sites[method]:
                    kept = (first if c in merged.methods else c for c in call.callees)
                    call.callees = list(dict.fromkeys(kept))
            for caller in dict.fromkeys(calls.values()):
                spell(self.program, caller, self.members)
            slots = enumerate(merged.signature.params)
            self.optional[first] = [n for n, slot in slots if len(slot) < len(modules)]
        return [place for merged in merges for place in merged.places]

    def finish(self) -> None:
        """Until now calls spelled out each None, so that they could be lined up."""
        for method, places in self.optional.items():
            method.defaults = method.defaults | dict.fromkeys(places)
        for function in self.program.functions() if self.optional else ():
            for call in function.body.walk():
                if any(map(self.optional.get, call.callees)):
                    signatures.leave_out_absent(call)


def covers(first: Module, other: Module, members: Members) -> bool:
    """Whether `first` has every child and attribute of `other`, under the same name."""
    return (
        members.names(other).items() <= members.names(first).items()
        and other.attributes.keys() <= first.attributes.keys()
        and first.attributes.keys().isdisjoint(other.children)
    )


def _cost(merges: list[Merged]) -> int:
    """About the lines that it takes to tell the instances apart."""
    flags = sum(len(merged.conditions.flags) for merged in merges)
    forks = [fork.layer for merged in merges for fork in merged.forks]
    return 2 * flags + len(forks) + sum(map(_awkwardness, forks))


def _awkwardness(branch: Layer) -> int:
    """None for the plain kind, in which some instances take a further step."""
    then, otherwise = branch.blocks
    nones = sum(block.results.count(const(None)) for block in branch.blocks)
    called = [
        {l.args[0] for l in b.layers if l.callees and l.args} for b in branch.blocks
    ]
    return (
        nones
        + (bool(then.layers) == bool(otherwise.layers))
        + len(called[0] & called[1])
    )


def _is_readable(merged: Merged) -> bool:
    forks = [fork.layer for fork in merged.forks]
    return (
        len(merged.conditions.flags) <= _MOST_FLAGS
        and sum(fork.form is Form.STATEMENT for fork in forks) <= _MOST_BRANCHES
        and sum(map(_awkwardness, forks)) <= _MOST_AWKWARD + len(merged.steps) // 20
        and sum(len(p) < len(merged.methods) for p in merged.signature.params)
        <= _MOST_OPTIONAL
    )
