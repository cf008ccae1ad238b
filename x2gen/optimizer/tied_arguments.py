"""Tracing passes a tied weight as an argument, even to a module that holds it too."""

from __future__ import annotations

from x2gen.ir import edit
from x2gen.ir.graph import Function, Layer, Member
from x2gen.ir.program import Module, Program, Weight
from x2gen.ir.types import TENSOR


def bind_tied_arguments(program: Program) -> None:
    sites = program.call_sites()
    for function in reversed(sites):
        calls = [layer for _, layer in sites[function]]
        is_inner = isinstance(function.owner, Module) and not function.is_entry
        if is_inner and calls and not function.defaults:
            if all(len(call.callees) == 1 for call in calls):
                _bind(function, calls)


def _bind(function: Function, calls: list[Layer]) -> None:
    bound: edit.Substitution = {}
    for index in reversed(range(1, len(function.params))):
        first, *others = (getattr(c.args[index], "target", None) for c in calls)
        if not isinstance(first, Weight) or any(other is not first for other in others):
            continue
        if member := _held(function.owner, first):
            bound[function.params.pop(index)] = member
            for call in calls:
                del call.args[index]
    edit.substitute(function.body, bound)


def _held(owner: Module, weight: Weight) -> Member | None:
    for module in owner.walk():
        for name, candidate in module.weights.items():
            if candidate is weight:
                path = (*module.path[len(owner.path) :], name)
                return Member(path, TENSOR, weight, weight.facts)
    return None
