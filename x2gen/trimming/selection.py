"""Choose the helpers that a package gets, and cut each down to what the model reaches."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Set
from contextlib import suppress
from functools import lru_cache

from x2gen.emitters.helpers import Helper, with_dependencies
from x2gen.emitters.members import Members
from x2gen.emitters.registry import current
from x2gen.ir.program import Program
from x2gen.trimming.calls import run_uses, uses_in
from x2gen.trimming.findings import SharedList
from x2gen.trimming.printing import text_of
from x2gen.trimming.pruning import Pruner, tidied
from x2gen.trimming.running import Machine
from x2gen.trimming.signatures import adapted, shortened, without_defaults
from x2gen.trimming.syntax import changed_by, counted, nodes_in


def helpers_for(
    text: str, aliases: Iterable[str], program: Program, members: Members
) -> list[Helper]:
    """For the `text` of `model.py`, where `aliases` name the module of helpers."""
    known = current().helpers
    uses = {use: name for use, name in uses_in(text, aliases).items() if name in known}
    wanted = set(uses.values())
    machine = Machine(known, current().added_helpers)
    with suppress(SharedList):
        run_uses(machine, uses, program, members)
        known = trimmed(machine, wanted)
    return with_dependencies(wanted, known)


def trimmed(machine: Machine, wanted: set[str]) -> dict[str, Helper]:
    """What the `wanted` helpers need, once `machine` has run all their calls."""
    return _Trimming(machine, wanted).helpers()


class _Trimming:
    def __init__(self, machine: Machine, wanted: set[str]) -> None:
        self.machine, self.wanted, self.known = machine, wanted, machine.helpers
        self.trees: dict[str, ast.stmt] = {}
        self.needs: dict[ast.stmt, Set[str]] = {}
        while unrun := [name for name in self.pruned() if self.is_unrun(name)]:
            machine.forget(*map(machine.named, unrun))  # it is in code that never runs
        self.drop_defaults()
        while sum(self.shorten(name) for name in self.reached() if name not in wanted):
            pass

    def helpers(self) -> dict[str, Helper]:
        found = {name: self.known[name] for name in self.reached()}
        for name, helper in found.items():
            if self.is_changed(name):
                found[name] = Helper(name, text_of(self.trees[name], helper.text))
        return found

    def pruned(self) -> list[str]:
        self.trees = {}
        return self.reached()

    def reached(self) -> list[str]:
        names = sorted(self.wanted)
        pruner = Pruner(self.machine.found, self.acts)
        for name in names:
            if name not in self.trees:
                tree = pruner.helper(self.known[name].tree)
                self.trees[name] = tidied(tree, self.acts)
            names += sorted(self.needed_by(name) - set(names))
        return names

    def needed_by(self, name: str) -> Set[str]:
        tree = self.trees[name]
        if tree not in self.needs:
            names = self.known[name].mentions & self.known.keys()
            is_changed = self.is_changed(name)
            self.needs[tree] = (
                names & counted([tree])[0].keys() if is_changed else names
            )
        return self.needs[tree]

    def is_changed(self, name: str) -> bool:
        return self.trees[name] is not self.known[name].tree

    def is_unrun(self, name: str) -> bool:
        tree = self.known[name].tree
        is_code = isinstance(tree, ast.FunctionDef | ast.ClassDef)
        return is_code and tree not in self.machine.found.run

    def drop_defaults(self) -> None:
        """Where a helper, or one below it, has lost something."""
        names = self.reached()
        partial = set(filter(self.is_changed, names))
        while more := {n for n in names if self.needed_by(n) & partial} - partial:
            partial |= more
        for name in partial:
            if isinstance(tree := self.trees[name], ast.FunctionDef):
                shorter = without_defaults(tree, self.machine.found)
                self.trees[name] = tidied(shorter, self.acts)

    def shorten(self, name: str) -> bool:
        tree = self.trees[name]
        is_open = isinstance(tree, ast.FunctionDef) and self.is_changed(name)
        change = is_open and shortened(tree, self.acts)  # type: ignore[arg-type]
        if not change or name not in self.reached():
            return False
        trees = self.trees | {name: change[0]}
        for caller in (n for n in self.reached() if name in self.needed_by(n)):
            is_opaque = self.known[caller].tree in self.machine.opaque
            made = None if is_opaque else adapted(trees[caller], name, change[1])
            if made is None:
                return False
            trees[caller] = tidied(made, self.acts)
        has_changed, self.trees = trees != self.trees, trees
        return has_changed

    def acts(self, code: ast.AST) -> bool:
        """Whether it may raise on purpose, or change something."""
        called = {
            getattr(n.func, "id", "") for n in nodes_in(code) if type(n) is ast.Call
        }
        inner = with_dependencies(called & self.known.keys(), self.known)  # type: ignore[arg-type]
        return any(map(changed_by, nodes_in(code))) or any(map(_checks, inner))


@lru_cache(1024)
def _checks(helper: Helper) -> bool:
    """Whether it raises, or changes an argument."""
    nodes = nodes_in(helper.tree)
    formals = {node.arg for node in nodes if isinstance(node, ast.arg)}
    changed = (n for n in nodes if not isinstance(n, ast.AugAssign))
    return any(isinstance(node, ast.Raise | ast.Assert) for node in nodes) or any(
        getattr(changed_by(node), "id", "") in formals for node in changed
    )
