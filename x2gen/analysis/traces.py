"""Tell the functions that were traced from those that were scripted."""

from __future__ import annotations

from collections.abc import Iterable

from x2gen.ir.graph import CONSTRUCTS, UNPACKS, Function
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
