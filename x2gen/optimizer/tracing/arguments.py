"""Undo what tracing does to the arguments of inner modules.

It passes a tied weight in, even to a module that holds it too, passes the items of a
list one by one, passes a size once for each use, and returns arguments that the source
did not.
"""

from __future__ import annotations

import re
from collections import defaultdict

from x2gen.analysis.traces import inner_methods, traced_functions
from x2gen.ir import edit
from x2gen.ir.graph import Function, Layer, Operand, Value, prim, producer
from x2gen.ir.program import Program
from x2gen.ir.types import INT, TENSOR, Type
from x2gen.ir.weights import Weight

_MASK = re.compile(r"(mask|padding)$")


def bind_tied_arguments(program: Program) -> None:
    for function, calls in inner_methods(program.call_sites()).items():
        bound: edit.Substitution = {}
        for index in reversed(range(1, len(function.params))):
            first, *others = (getattr(c.args[index], "target", None) for c in calls)
            if isinstance(first, Weight) and all(other is first for other in others):
                if member := function.owner.member_for(first):
                    bound[function.params.pop(index)] = member
                    for call in calls:
                        del call.args[index]
        edit.substitute(function.body, bound)


def restore_list_arguments(program: Program) -> None:
    """Where the instances of a class only put ever more arguments into one list."""
    peers: dict[tuple[str, str], list[Function]] = defaultdict(list)
    for function in inner_methods(program.call_sites()):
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
    params = function.params[1:]
    built = next((l for l in function.body.layers if l.args == params), None)
    if built and built.is_fixed and all(p.uses == [built] for p in params):
        return built
    return None


def pass_sizes_once(program: Program) -> None:
    """And after the tensors, where a trace has them in the order of their first use."""
    for function, calls in inner_methods(program.call_sites()).items():
        if function.is_traced and any(map(_is_size, function.params)):
            _pass_once(function, calls, sorts=bool(program.archive))
        elif function.is_traced and function.owner.is_library:
            _order_as_operator(function, calls)


def pass_masks_last(program: Program) -> None:
    """A trace takes a mask first if it prepares that first, and no source does."""
    methods = inner_methods(program.call_sites()) if program.archive else {}
    peers: dict[object, list[Function]] = defaultdict(list)
    for function in traced_functions(reversed(methods)).intersection(methods):
        types = tuple(param.type for param in function.params[1:])
        peers[function.owner.type.name, function.name, types].append(function)
    for group in peers.values():
        params = group[0].params
        tensors = [n for n, param in enumerate(params) if param.type == TENSOR]
        masks = {n for f in group for n in tensors if _MASK.search(f.params[n].name)}
        if tensors and tensors[0] in masks:
            order = iter(sorted(tensors, key=masks.__contains__))
            kept = [next(order) if n in tensors else n for n in range(len(params))]
            for function in group:
                _keep(function, methods[function], kept)


def _order_as_operator(function: Function, calls: list[Layer]) -> None:
    """A loss looks at its target first, and takes it second."""
    params = list[Operand](function.params)
    for layer in function.body.layers if params[2:] else ():
        taken = [arg for arg in layer.args if arg in params[1:]]
        if len({*taken}) == len(taken) == len(params) - 1:
            return _keep(function, calls, [0, *map(params.index, taken)])


def _pass_once(function: Function, calls: list[Layer], sorts: bool) -> None:
    params, kept = list(function.params), []
    first: dict[tuple[Operand, ...], Value] = {}
    for index, param in enumerate(params):
        given = tuple(call.args[index] for call in calls)
        if all(map(_is_size, given)) and first.setdefault(given, param) is not param:
            edit.replace_uses(param, first[given])
        else:
            kept.append(index)
    kept.sort(key=lambda index: sorts and _is_size(params[index]))
    _keep(function, calls, kept)


def _keep(function: Function, calls: list[Layer], kept: list[int]) -> None:
    function.params[:] = [function.params[index] for index in kept]
    for call in calls:
        call.args = [call.args[index] for index in kept]


def drop_needless_results(program: Program) -> None:
    """After `x.to(dtype)` gave `x` itself, the trace hands it back to the caller.

    It also returns a size once for each use that the caller has for it.
    """
    sites = program.call_sites()
    methods = inner_methods(sites)
    traced = traced_functions(sites)
    callers = {call: f for s in sites.values() for f, call in s}
    for function in reversed(methods):
        body, calls = function.body, methods[function]
        built = body.results and producer(body.results[0], "prim::TupleConstruct")
        if not (function in traced and built and built is body.layers[-1]):
            continue
        kept = [
            item
            for index, item in enumerate(built.args)
            if item not in function.params
            and not (_is_size(item) and item in built.args[:index])
        ]
        if program.archive:
            kept.sort(key=_is_size)
        if kept and kept != built.args and not function.returns.name:
            unpacks = [_sole_unpack(callers[call], call) for call in calls]
            if all(unpacks):
                for call, unpack in zip(calls, filter(None, unpacks)):
                    _unpack_only(callers[call], call, unpack, built.args, kept)
                _return_only(function, built, kept)


def _is_size(operand: Operand) -> bool:
    return isinstance(operand, Value) and operand.type == INT


def _sole_unpack(caller: Function, call: Layer) -> Layer | None:
    users = call.output.uses
    user = users[0] if len(users) == 1 else None
    if isinstance(user, Layer) and user.kernel == "prim::TupleUnpack":
        return user if user.parent is caller.body else None
    return None


def _unpack_only(
    caller: Function,
    call: Layer,
    unpack: Layer,
    returned: list[Operand],
    kept: list[Operand],
) -> None:
    """The others are arguments of the call, or sizes that it gives already."""
    given: edit.Substitution = dict(zip(call.callees[0].params, call.args))
    same: edit.Substitution = {}
    places: dict[Operand, list[Value]] = defaultdict(list)
    for out, item in zip(unpack.outputs, returned):
        if item in given:
            same[out] = given[item]
        else:
            places[item].append(out)
            if _is_size(item):
                given[item] = out
    unpack.outputs = [places[item].pop(0) for item in kept]
    call.output.type = Type("tuple", tuple(out.type for out in unpack.outputs))
    if len(unpack.outputs) == 1:
        caller.body.layers.remove(unpack)
        call.outputs, unpack.output.producer = unpack.outputs, call
    edit.substitute(caller.body, same)


def _return_only(function: Function, built: Layer, kept: list[Operand]) -> None:
    built.args = kept
    built.output.type = Type("tuple", tuple(item.type for item in kept))
    if len(kept) == 1:
        function.body.layers.pop()
        function.body.results = kept
    function.returns = function.body.results[0].type
