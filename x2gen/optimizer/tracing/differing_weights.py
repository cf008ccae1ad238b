"""Where two calls of a module differ only in a weight, make that an argument.

A rotary embedding picks its table by a string, which a trace does not keep.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from os.path import commonprefix

from x2gen.analysis.traces import inner_methods
from x2gen.ir import dtypes, edit
from x2gen.ir.graph import Function, Layer, Member, Operand, Value
from x2gen.ir.program import Program
from x2gen.ir.weights import Weight

_MOST = 2


def pass_differing_weights(program: Program) -> None:
    modules = [m for m in program.root.walk() if m.path and len(m.methods) > 1]
    inner = inner_methods(program.call_sites()) if modules else {}
    for module in (module for module in modules if not module.is_library):
        alike: dict[str, list[tuple[Function, list[Member]]]] = defaultdict(list)
        for method in module.methods.values():
            if (
                method.is_traced
                and method in inner
                and _can_grow(method, inner[method])
            ):
                weights = _weights(method)
                alike[_outline(method, weights)].append((method, weights))
        for group in alike.values():
            columns = zip(*(weights for _, weights in group))
            differing = [column for column in columns if len({*column}) > 1]
            for column in differing if len(differing) <= _MOST else ():
                for (method, _), weight in zip(group, column):
                    _pass(method, inner[method], weight, _shared_end(column))


def _can_grow(method: Function, calls: list[Layer]) -> bool:
    return not method.keyword_only and all(type(c.args[0]) is Member for c in calls)


def _weights(method: Function) -> list[Member]:
    """Those that it only reads, in the order of their first use."""
    members = (op for op in edit.operands(method.body) if isinstance(op, Member))
    return [
        member
        for member in dict.fromkeys(members)
        if isinstance(weight := member.target, Weight)
        if weight.dtype in dtypes.FLOATS and not weight.is_written
    ]


def _outline(method: Function, weights: list[Member]) -> str:
    body = method.body
    given: list[Operand] = [*body.params, *weights]
    numbers: dict[Operand, object] = {operand: n for n, operand in enumerate(given)}
    key = edit.structure(body.layers, numbers)
    names = [layer.name for layer in body.walk()]
    return repr([len(body.params), key, names, [numbers.get(r) for r in body.results]])


def _shared_end(column: tuple[Member, ...]) -> str:
    words = commonprefix([member.path[-1].split("_")[::-1] for member in column])
    return "_".join(words[::-1][-2:]) or "weight"


def _pass(method: Function, calls: list[Layer], weight: Member, name: str) -> None:
    method.body.params.append(param := Value(weight.type, name, facts=weight.facts))
    edit.map_operands(method.body, lambda read: param if read == weight else read)
    for call in calls:
        holder = call.args[0]
        assert isinstance(holder, Member)
        call.args.append(replace(weight, path=(*holder.path, *weight.path)))
