"""Tell the functions that were traced from those that were scripted."""

from __future__ import annotations

from collections.abc import Iterable

from x2gen.ir.graph import CONSTRUCTS, UNPACKS, Function, Layer
from x2gen.ir.program import Module


def traced_functions(callees_first: Iterable[Function]) -> set[Function]:
    """A method that only calls its children has no operator to show that it was traced."""
    traced: set[Function] = set()
    for function in callees_first:
        if function.is_traced or _only_calls(function, traced):
            traced.add(function)
    return traced


def _only_calls(function: Function, traced: set[Function]) -> bool:
    layers = function.body.layers
    if not isinstance(function.owner, Module) or function.defaults:
        return False
    if not all(x.callees or x.kernel in (*UNPACKS, *CONSTRUCTS) for x in layers):
        return False
    callees = {callee for layer in layers for callee in layer.callees}
    return bool(callees) and callees <= traced


def inner_methods(
    sites: dict[Function, list[tuple[Function, Layer]]],
) -> dict[Function, list[Layer]]:
    """The methods without defaults whose every call is known, callers first."""
    found = {f: [layer for _, layer in sites[f]] for f in reversed(sites)}
    return {
        function: calls
        for function, calls in found.items()
        if isinstance(function.owner, Module) and not function.is_entry
        if calls and not function.defaults
        if all(len(call.callees) == 1 for call in calls)
    }
