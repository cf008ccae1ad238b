"""Undo what tracing does to the arguments of inner modules.

It passes a tied weight in, even to a module that holds it too, and it passes the
items of a list one by one.
"""

from __future__ import annotations

from collections import defaultdict

from x2gen.ir import edit
from x2gen.ir.graph import FIXED, Function, Layer, Member, Value, prim
from x2gen.ir.program import Module, Program, Weight
from x2gen.ir.types import TENSOR


def _inner_methods(program: Program) -> dict[Function, list[Layer]]:
    """The traced methods whose every call is known, callers first."""
    sites = program.call_sites()
    found = {f: [layer for _, layer in sites[f]] for f in reversed(sites)}
    return {
        function: calls
        for function, calls in found.items()
        if isinstance(function.owner, Module) and not function.is_entry
        if calls and not function.defaults
        if all(len(call.callees) == 1 for call in calls)
    }


def bind_tied_arguments(program: Program) -> None:
    for function, calls in _inner_methods(program).items():
        bound: edit.Substitution = {}
        for index in reversed(range(1, len(function.params))):
            first, *others = (getattr(c.args[index], "target", None) for c in calls)
            if isinstance(first, Weight) and all(other is first for other in others):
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


def restore_list_arguments(program: Program) -> None:
    """Where the instances of a class only put ever more arguments into one list."""
    peers: dict[tuple[str, str], list[Function]] = defaultdict(list)
    for function in _inner_methods(program):
        if function.is_traced:
            peers[function.owner.type.name, function.name].append(function)
    packed = set()
    for functions in peers.values():
        if len({len(function.params) for function in functions}) > 1:
            lists = [found for f in functions if (found := _list_of_params(f))]
            if len(lists) == len(functions):
                for function, built in zip(functions, lists):
                    function.body.layers.remove(built)
                    function.params[1:] = [built.output]
                    built.output.producer, built.output.name = None, "inputs"
                packed.update(functions)

    def rule(call: Layer) -> list[Layer] | None:
        if packed.isdisjoint(call.callees):
            return None
        items = Value(call.callees[0].params[1].type)
        built = prim("prim::ListConstruct", call.args[1:], items)
        call.args[1:] = [items]
        return [built, call]

    for function in program.functions() if packed else ():
        edit.rewrite(function.body, rule)


def _list_of_params(function: Function) -> Layer | None:
    uses, params = edit.uses(function.body), function.params[1:]
    built = next((l for l in function.body.layers if l.args == params), None)
    if built and built.detail == FIXED and all(uses[p] == [built] for p in params):
        return built
    return None
