"""Merge the copies of one function that saving and tracing make."""

from __future__ import annotations

import re

from x2gen.ir import edit
from x2gen.ir.graph import Function
from x2gen.ir.program import Module, Program


def merge_duplicates(program: Program) -> None:
    """A module that was traced twice has `forward` and `forward1`."""
    kept: dict[object, list[tuple[object, Function]]] = {}
    merged: dict[Function, Function] = {}
    for function in program.functions():
        for layer in function.body.walk():
            layer.callees = [merged.get(callee, callee) for callee in layer.callees]
            if layer.kernel == "prim::CallMethod" and layer.callees:
                layer.name = layer.callees[0].name
        owner = function.owner
        if isinstance(owner, Module) and len(owner.methods) == 1:
            continue
        is_copy = isinstance(owner, Module) and re.fullmatch(
            r"forward\d+", function.name
        )
        name = "forward" if is_copy and owner.path else function.name
        earlier = kept.setdefault((owner, function.scope, name), [])
        key = [edit.body_structure(function.body), repr(function.defaults)]
        twin = next((other for other_key, other in earlier if other_key == key), None)
        if twin:
            merged[function] = twin
            if owner:
                # A stand-in is not held under its own name.
                held = owner.methods.items()
                owner.methods = {k: m for k, m in held if m is not function}
        else:
            earlier.append((key, function))
