"""Merge the variants of a class, where one class reads better than several."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from x2gen.emitters.members import Members
from x2gen.ir.graph import Form, Function, Layer, Value, const
from x2gen.ir.program import Module, Program
from x2gen.ir.types import type_of
from x2gen.optimizer.structure import literals
from x2gen.optimizer.structure.literals import Place
from x2gen.optimizer.structure.spelling import spell
from x2gen.optimizer.structure.variants import signatures
from x2gen.optimizer.structure.variants.merging import Merged
from x2gen.optimizer.structure.variants.trees import Unlike
from x2gen.optimizer.tracing.shared_layers import CALL

Variant = list[Module]  # instances whose code differs only in literals
_MOST_VARIANTS, _MOST_FLAGS, _MOST_BRANCHES = 12, 3, 8
_MOST_AWKWARD, _MOST_OPTIONAL, _MOST_ABSENT = 3, 4, 8
_CLASSES_TRIED = 6
_CLASS_LINES = 3


@dataclass
class Variants:
    """Merges callees before their callers, whose calls may have to change."""

    program: Program
    members: Members
    apart: set[str]  # the types that are never merged
    settled: set[Module] = field(default_factory=set)  # their code is final
    merged: set[Function] = field(default_factory=set)
    optional: set[Value] = field(default_factory=set)  # parameters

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
        modules = [*(own[0] for own in group), new]
        if not all(_agree(module, new, self.members) for module in modules):
            return False
        held = [{*module.children, *module.weights} for module in modules]
        if len(set.union(*held) - set.intersection(*held)) > _MOST_ABSENT * bool(
            new.methods
        ):
            return False
        if list(first.methods) != list(new.methods) or new.type.name in self.apart:
            return False
        try:
            merges = self.merges(modules)
            before = self.merges(modules[:-1]) if group[1:] else []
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

    def is_open(self, caller: Function) -> bool:
        """Whether it can be spelled again."""
        is_final = caller.owner in self.settled or caller in self.merged
        return not (is_final or self.members.is_ready_made(caller))

    def can_adapt(self, merged: Merged) -> bool:
        return all(
            self.is_open(caller)
            and signatures.can_adapt(call, merged.signature, merged.methods)
            for call, caller in self.calls(merged).items()
        )

    def merge(self, modules: list[Module]) -> list[Place]:
        """The first module's methods then serve all. Raises Unlike, before any change."""
        merges = self.merges(modules)
        for merged in merges:
            if any({*call.callees} - {*merged.methods} for call in self.calls(merged)):
                raise Unlike
        for merged in merges:
            callers = self.calls(merged).values()
            self.apply(merged)
            self.spell_again(callers)
        places = [place for merged in merges for place in merged.places]
        for place in places:
            place.values = {method.owner: v for method, v in place.values.items()}
        return places

    def merge_calls(self, module: Module) -> None:
        """A trace has a method for each call. A literal that differs becomes a parameter."""
        methods = [m for m in module.methods.values() if CALL.fullmatch(m.name)]
        if len(methods) < 2 or not module.path or self.program.problems:
            return
        calls = {call: caller for m in methods for caller, call in self.sites[m]}
        if not all(
            len(call.callees) == 1
            and caller.owner is not module
            and self.is_open(caller)
            for call, caller in calls.items()
        ) or any(not m.is_traced or self.members.is_ready_made(m) for m in methods):
            return
        merged = Merged(methods, self.members)
        columns = literals.differing(merged.places)
        if merged.conditions.flags or len(columns) > _MOST_FLAGS:
            return
        if not (self.can_adapt(merged) and _is_readable(merged)):
            return
        called = {call: call.callees[0] for call in calls}
        self.apply(merged)
        params = merged.body.params
        at = next((n for n, p in enumerate(params) if p in self.optional), len(params))
        for places in reversed(columns):
            values, spare = places[0].values, places[0].slot.content
            params.insert(at, Value(type_of(spare), places[0].wanted))
            for call, method in called.items():
                call.args.insert(at, const(values.get(method, spare)))
            for place in places:
                place.slot.content = params[at]
        for method in methods[1:]:
            del module.methods[method.name]
        self.spell_again(calls.values())

    def apply(self, merged: Merged) -> None:
        """Give the first method the merged body, and all the calls."""
        first = merged.methods[0]
        for call in self.calls(merged):
            signatures.adapt(call, merged.signature, merged.returns, merged.relies_on)
        first.body, first.returns = merged.body, merged.returns
        self.merged.add(first)
        first.acts = any(method.acts for method in merged.methods)
        sites = {site: None for method in merged.methods for site in self.sites[method]}
        self.sites |= {method: [] for method in merged.methods} | {first: list(sites)}
        for _, call in sites:
            kept = (first if c in merged.methods else c for c in call.callees)
            call.callees, call.name = list(dict.fromkeys(kept)), first.name
        for param, slot in zip(first.params, merged.signature.params):
            if len(slot) < len(merged.methods) or self.optional >= {*slot.values()}:
                self.optional.add(param)

    def spell_again(self, callers: Iterable[Function]) -> None:
        for caller in dict.fromkeys(callers):
            spell(self.program, caller, self.members)

    def finish(self) -> None:
        """Until now calls spelled out each None, so that they could be lined up."""
        shortened: set[Function] = set()
        for function in self.program.functions() if self.optional else ():
            for call in function.body.walk():
                if shortened.intersection(call.callees):
                    signatures.leave_out_absent(call)
            for place, param in reversed(list(enumerate(function.params))):
                if param not in self.optional:
                    break
                function.defaults = function.defaults | {place: None}
                shortened.add(function)


def covers(first: Module, other: Module, members: Members) -> bool:
    """Whether `first` has all that `other` has, and no further weight."""
    is_within = members.names(other).keys() <= members.names(first).keys()
    is_within &= first.weights.keys() == other.weights.keys()
    return is_within and _agree(first, other, members)


def _agree(first: Module, other: Module, members: Members) -> bool:
    """No name means one thing here and another there."""
    own, theirs = (_meanings(module, members) for module in (first, other))
    keys = {name: key for key, name in members.names(first).items()}
    return all(own.get(key, meant) == meant for key, meant in theirs.items()) and all(
        keys.get(name, key) == key for key, name in members.names(other).items()
    )


def _meanings(module: Module, members: Members) -> dict[str, object]:
    weights = {key: weight.is_parameter for key, weight in module.weights.items()}
    return {
        key: (name, key in module.children, weights.get(key))
        for key, name in members.names(module).items()
    }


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
