"""Merge the copies of one function that saving and tracing make."""

from __future__ import annotations

import re

from x2gen.ir import edit
from x2gen.ir.graph import Function, Operand, Value, prim, producer
from x2gen.ir.program import Module, Program
from x2gen.optimizer.simplify import simplify


def merge_duplicates(program: Program) -> None:
    """A module that was traced twice has `forward` and `forward1`."""
    kept: dict[object, list[tuple[object, Function]]] = {}
    merged: dict[Function, Function] = {}
    fuller: dict[Function, tuple[Function, list[int]]] = {}
    for function in program.functions():
        if fuller:
            _call_fuller(function, fuller)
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
        elif is_copy and (found := _fuller_twin(function, [f for _, f in earlier])):
            fuller[function] = found
        else:
            earlier.append((key, function))
            continue
        if owner:
            # A stand-in is not held under its own name.
            held = owner.methods.items()
            owner.methods = {k: m for k, m in held if m is not function}


def _fuller_twin(
    method: Function, earlier: list[Function]
) -> tuple[Function, list[int]] | None:
    """A trace returns only what is read, so the last step of a loop gives no state.

    Finds a method that runs the same, and the places of these results among its own.
    """
    key, results = _parted(method)
    for other in earlier if method.owner.path and not method.is_entry else ():
        own_key, own = _parted(other)
        is_plain = not other.returns.name and len(own) > len(results)
        if is_plain and own_key == key and {*results} <= {*own}:
            return other, list(map(own.index, results))
    return None


def _parted(method: Function) -> tuple[object, list[object]]:
    body = method.body
    built = producer(body.results[0], "prim::TupleConstruct") if body.results else None
    numbers: dict[Operand, object] = {p: n for n, p in enumerate(body.params)}
    key = edit.structure((x for x in body.layers if x is not built), numbers)
    results = built.args if built else body.results
    return [len(body.params), key], [numbers.get(r, r) for r in results]


def _call_fuller(
    caller: Function, fuller: dict[Function, tuple[Function, list[int]]]
) -> None:
    calls = [x for x in caller.body.walk() if x.callees and x.callees[0] in fuller]
    for call in calls:
        (old,), result = call.callees, call.output
        new, places = fuller[old]
        parts = [Value(type_) for type_ in new.returns.args]
        call.callees, call.outputs = [new], [Value(new.returns, producer=call)]
        layers = [call, prim("prim::TupleUnpack", [call.output], *parts)]
        if producer(old.body.results[0], "prim::TupleConstruct"):
            layers.append(
                prim("prim::TupleConstruct", [parts[n] for n in places], result)
            )
        else:
            parts[places[0]].name = result.name
            edit.replace_uses(result, parts[places[0]])
        edit.splice([call], layers)
    if calls:
        simplify(caller)
