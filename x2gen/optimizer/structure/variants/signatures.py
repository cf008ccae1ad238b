"""One signature for methods that take and give different things."""

from __future__ import annotations

import ast
from collections import Counter
from dataclasses import dataclass
from typing import Any

from x2gen.emitters.namespace import identifier
from x2gen.ir import edit, types
from x2gen.ir.graph import (
    UNDEFINED,
    Exit,
    Function,
    Layer,
    Operand,
    Value,
    const,
    prim,
    producer,
)
from x2gen.ir.types import Type
from x2gen.optimizer.structure.variants.steps import Step, operands
from x2gen.optimizer.structure.variants.trees import Unlike

Slots = list[dict[Function, Value]]  # each parameter or result, in those that have it

_FIRST = 10**6  # the votes for `self`, and for the first argument
_COMPARED = 12


@dataclass
class CommonSignature:
    params: Slots
    results: Slots  # none where all return the same

    def places(self, method: Function) -> tuple[list[int | None], list[int | None]]:
        """Where the method's own parameters and results have each of these."""
        given = returned(method)
        return (
            [
                method.params.index(p[method]) if method in p else None
                for p in self.params
            ],
            [given.index(r[method]) if method in r else None for r in self.results],
        )

    def changes(self, method: Function) -> bool:
        own = list(range(len(method.params)))
        return bool(self.results) or self.places(method)[0] != own


def returned(method: Function) -> list[Value]:
    """Its results, taken out of their tuple."""
    built = result_tuple(method)
    return operands(built or method.body)


def result_tuple(method: Function) -> Layer | None:
    body = method.body
    built = producer(body.results[0], "prim::TupleConstruct") if body.results else None
    is_plain = built and not built.output.type.name and built.output.uses == [body]
    return built if is_plain else None


def differ_in_results(methods: list[Function]) -> bool:
    if len({method.returns for method in methods}) == 1:
        return False
    for method in methods:
        given = returned(method)
        count = len((result_tuple(method) or prim("", [const(0)])).args)
        exits = [b for b in method.body.blocks() if b.exit is Exit.RETURN]
        is_handed_on = method.returns.kind == "tuple" and not result_tuple(method)
        if len({*given}) != count or exits != [method.body] or is_handed_on:
            raise Unlike
    return True


def common_params(methods: list[Function], steps: list[Step]) -> Slots:
    """Parameters are the same if they are read in the same places, or named alike."""
    if not all(method.is_traced and not method.defaults for method in methods):
        if (
            len({(*(p.type for p in m.params[1:]), repr(m.defaults)) for m in methods})
            > 1
        ):
            raise Unlike
        return [dict(zip(methods, c)) for c in zip(*(m.params for m in methods))]
    slots: Slots = []
    for method in methods:
        slot_of: dict[Operand, int] = {
            value: n for n, slot in enumerate(slots) for value in slot.values()
        }
        votes: Counter[tuple[int, Any]] = Counter()
        for place, param in enumerate(method.params):
            for number, slot in enumerate(slots):
                other, same = next(iter(slot.items()))
                is_placed = other.params[place : place + 1] == [same]
                is_named = bool(param.name) and param.name == same.name
                votes[number, param] += is_named + _FIRST * (is_placed and place < 2)
        is_open = len(method.params) > min(2, len(methods[0].params))
        for step in (step for step in steps if is_open and method in step):
            for other in list(step)[: list(step).index(method)][:_COMPARED]:
                for a, b in _read_alike(step[other], step[method]):
                    if a in slot_of and b in method.params:
                        votes[slot_of[a], b] += 1
        _assign(slots, method, method.params, [p for p, n in votes.most_common() if n])
    return sorted(
        slots, key=lambda slot: -len(slot) if len(slot) == len(methods) else 0
    )


def _read_alike(first: Layer, second: Layer) -> list[tuple[Operand, Operand]]:
    pairs: list[tuple[Operand, Operand]] = []
    for a, b in zip(first.walk(), second.walk()):
        is_even = len(operands(a)) == len(operands(b))
        pairs += zip(operands(a), operands(b)) if is_even else zip(a.args, b.args)
    return pairs


def common_results(methods: list[Function], steps: list[Step]) -> Slots:
    """Results are the same if one statement makes them; or else if they are made last."""
    made = {
        value: (index, place)
        for index, step in enumerate(steps)
        for layer in step.values()
        for place, value in enumerate(layer.outputs)
    }

    def time(value: Value) -> tuple[int, int]:
        index, place = made.get(value, (-1, 0))
        return index, -place

    slots: Slots = []
    for method in methods:
        given = returned(method)
        pairs = [
            (number, value)
            for number, slot in enumerate(slots)
            for value in given
            if value in made and made[value] in map(made.get, slot.values())
        ]
        late = sorted(
            range(len(slots)), key=lambda n: max(map(time, slots[n].values()))
        )
        pairs += zip(reversed(late), sorted(given, key=time, reverse=True))
        _assign(slots, method, given, pairs)
    return sorted(slots, key=lambda slot: len(slot) < len(methods))


def _assign(
    slots: Slots, method: Function, values: list[Value], pairs: list[tuple[int, Value]]
) -> None:
    """`pairs` are the slots that values could take, the likeliest first."""
    left = list(values)
    for number, value in pairs:
        slot = slots[number]
        is_free = method not in slot and value in left
        if is_free and next(iter(slot.values())).type.present == value.type.present:
            slot[method] = value
            left.remove(value)
    slots += [{method: value} for value in left]


def can_adapt(call: Layer, signature: CommonSignature, methods: list[Function]) -> bool:
    """A call in a loop may reach several methods, which must then change alike."""
    first, *others = (signature.places(c) for c in call.callees if c in methods)
    is_packed = signature.results and result_tuple(call.callees[0])
    users = call.output.uses if is_packed else []
    is_unpacked = all(
        getattr(user, "kernel", "") == "prim::TupleUnpack" for user in users
    )
    return is_unpacked and all(other == first for other in others)


def adapt(
    call: Layer, signature: CommonSignature, returns: Type, relied_on: set[int]
) -> None:
    """Pass None for what the callee did not take, and drop what it did not give.

    Any value will do in the places where the callee does not rely on None.
    """
    params, results = signature.places(call.callees[0])
    call.args = [
        (
            call.args[own]
            if own is not None
            else const(None) if n in relied_on else UNDEFINED
        )
        for n, own in enumerate(params)
    ]
    if not results:
        return
    if result_tuple(call.callees[0]):
        unpacks = [user for user in call.output.uses if isinstance(user, Layer)]
    else:
        own, whole = call.output, Value(returns, producer=call)
        call.outputs, unpacks = [whole], [prim("prim::TupleUnpack", [whole], own)]
        edit.splice([call], [call, *unpacks])
    call.output.type, call.output.facts = returns, types.UNKNOWN
    for unpack in unpacks:
        unpack.outputs = [
            Value(kind, producer=unpack) if n is None else unpack.outputs[n]
            for n, kind in zip(results, returns.args)
        ]


def leave_out_absent(call: Layer) -> None:
    """The arguments that are None and may be. Those behind one are then named."""
    match call.code.trees:
        case [ast.Assign(value=ast.Call(args=args, keywords=[]) as tree)]:
            absent = [
                isinstance(arg, ast.Constant)
                and arg.value is None
                and all(own.defaults.get(n, ...) is None for own in call.callees)
                for n, arg in enumerate(args, 1)
            ]
            while args and absent[len(args) - 1]:
                args.pop()
            names = [identifier(p.name) for p in call.callees[0].params[1:] if p.name]
            are_named = len({*names}) == len(absent) and not call.callees[1:]
            if are_named and any(absent[: len(args)]):
                start = absent.index(True)
                rest = [*zip(names, args, absent)][start:]
                tree.keywords = [ast.keyword(k, v) for k, v, gone in rest if not gone]
                del args[start:]
