"""Give each place of a layer that is used in several its own call again.

A trace numbers the calls of such a layer through the whole model, and makes them all
under one of its names.
"""

from __future__ import annotations

import re
from collections import defaultdict

from x2gen.analysis.traces import traced_functions
from x2gen.ir.graph import Function, Layer, Member
from x2gen.ir.program import Module, Program

CALL = re.compile(r"forward\d*")


def part_shared_layers(program: Program) -> None:
    sites = program.call_sites()
    traced = traced_functions(sites)
    for function in sites:
        if function in traced and isinstance(owner := function.owner, Module):
            calls: dict[Module, list[Layer]] = defaultdict(list)
            for layer in function.body.layers if owner.is_numbered else ():
                callee = layer.callees[0] if len(layer.callees) == 1 else None
                if callee and callee in traced and len(sites[callee]) == 1:
                    calls[callee.owner].append(layer)
            for child, own in calls.items():
                _spread(owner, child, own)
    for module in list(program.root.walk())[1:]:
        if traced.issuperset(module.methods.values()):
            _number_anew(module, sites)


def _spread(owner: Module, child: Module, calls: list[Layer]) -> None:
    """Over the places in a list that hold its like, and that nothing calls."""
    if len(calls) < 2 or len(calls) != len(child.methods):
        return
    places = {
        name: other
        for name, other in owner.children.items()
        if other.type == child.type
        and (other is child or not other.methods)
        and not (other.weights or other.children or other.attributes)
    }
    if len(places) == len(calls) and child in places.values():
        for (name, place), call in zip(places.items(), calls):
            (method,) = call.callees
            method.owner, place.training = place, child.training
            place.methods = {method.name: method}
            call.args[0] = Member((name,), place.type, place)


def _number_anew(
    module: Module, sites: dict[Function, list[tuple[Function, Layer]]]
) -> None:
    methods = list(module.methods.values())
    if all(CALL.fullmatch(m.name) for m in methods):
        methods.sort(key=lambda method: (len(method.name), method.name))
        for number, method in enumerate(methods):
            method.name = f"forward{number or ''}"
            for _, call in sites[method]:
                call.name = method.name
        module.methods = {method.name: method for method in methods}
