"""Pass lists and tuples whole, where a trace or an export passed their tensors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from x2gen.analysis.traces import traced_functions
from x2gen.emitters.members import Members
from x2gen.ir import edit
from x2gen.ir.graph import (
    CONSTRUCTS,
    IF,
    UNPACKS,
    Block,
    Function,
    Layer,
    Operand,
    Value,
    prim,
    producer,
)
from x2gen.ir.program import Module, Program
from x2gen.ir.types import Facts, Type
from x2gen.optimizer.structure.sequences import joins


def mark_traced_callers(program: Program) -> None:
    for function in traced_functions(program.functions()):
        function.is_traced = True


def pass_sequences_whole(program: Program) -> None:
    members, sites = Members(program), program.call_sites()
    # The calls whose callee can change with them, each with all calls of that.
    siblings = {
        call: every
        for callee, calls in sites.items()
        if all(len(own.callees) == 1 for _, own in calls)
        if callee.is_traced and isinstance(callee.owner, Module)
        if not (callee.is_entry or callee.defaults or callee.keyword_only)
        if not (members.is_ready_made(callee) or callee.owner.is_chain)
        for every in [[own for _, own in calls]]
        for call in every
    }
    wholes: set[Operand] = set()
    for function in reversed(sites):
        if function.is_traced:
            if function.is_entry:
                _name_results(function)
            for layer in list(function.body.walk()):
                if layer.kernel in UNPACKS and _is_given(function, layer, wholes):
                    wholes.update([layer.args[0], *layer.outputs])
                elif siblings.get(layer) == [layer]:
                    _pass_whole(layer, wholes)
                elif layer.kernel in CONSTRUCTS:
                    _build_in_callee(layer, siblings)
                    _keep_whole(layer)
            for block in function.body.blocks():
                _build_items_early(block)


def _name_results(function: Function) -> None:
    """A list that is returned under a key. What comes in as `past` goes out as `present`."""
    for result in function.body.results:
        built = producer(result, "prim::DictConstruct", "prim::TupleConstruct")
        if not built:
            continue
        named = list(zip(result.type.fields, built.args))
        if result.type.kind == "dict":
            keys = (getattr(key, "value", "") for key in built.args[::2])
            named = list(zip(keys, built.args[1::2]))
        taken = {param.name for param in function.params}
        for key, value in named:
            if (items := producer(value, *CONSTRUCTS)) and isinstance(key, str):
                is_cache = key in taken and key.startswith("past")
                items.output.name = "present" if is_cache else f"all_{key}"
                for item in items.args if is_cache else ():
                    if pair := producer(item, *CONSTRUCTS):
                        pair.output.name = "kept"


def _is_given(function: Function, unpack: Layer, wholes: set[Operand]) -> bool:
    """Whether it unpacks a part of an argument that has an item for each of something."""
    items = unpack.args[0]
    if items in wholes:
        return True
    is_argument = items in function.params or producer(
        items, IF, "prim::unchecked_cast"
    )
    is_long = unpack.outputs[2:] or any(value.type.args for value in unpack.outputs)
    is_series = (is_long or items.type.kind == "list") and not items.type.name
    return bool(function.is_entry and is_argument and is_series)


def _pass_whole(call: Layer, wholes: set[Operand]) -> None:
    body = call.callees[0].body
    while unpacks := _fully_passed(call, wholes):
        params = dict(zip(call.args, body.params))
        packed: dict[Operand, tuple[Operand, Value]] = {}
        opening = []
        for unpack in unpacks:
            items = unpack.args[0]
            param = Value(items.type, getattr(items, "name", ""), facts=_bare(items))
            if producer(items, *UNPACKS):
                param.name = "past" if param.name.startswith("past") else ""
            parts = [params[value] for value in unpack.outputs]
            opening.append(prim(unpack.kernel, [param], *parts))
            if param.name == "past":
                _name_past(parts)
            packed |= dict.fromkeys(parts, (items, param))
            wholes.add(param)
        pairs = [packed.get(p, (arg, p)) for arg, p in zip(call.args, body.params)]
        args = {param: arg for arg, param in pairs}
        call.args, body.params = list(args.values()), list(args)
        body.layers[:0] = opening


def _name_past(parts: list[Value]) -> None:
    """A decoder's second key and value are those of its encoder's states."""
    taken: set[str] = set()
    for part in parts:
        name = _as_past(part)
        part.name = name.replace("past_", "cross_") if name in taken else name
        taken.add(name)


def _as_past(part: Value) -> str:
    """`past_key`, for what is joined to a new `key`, here or in a callee."""
    for user in (user for user in part.uses if isinstance(user, Layer)):
        if user.is_fixed:
            readers = user.output.uses
            names = (v.name for r in readers for v in getattr(r, "outputs", ()))
            if name := next(filter(None, names), "").removesuffix("_states"):
                return f"past_{name}"
        for callee in user.callees:
            param = callee.params[user.args.index(part)]
            if name := _as_past(param):
                param.name = param.name or name
                return name
    return ""


def _fully_passed(call: Layer, wholes: set[Operand]) -> list[Layer]:
    given = set(call.args)
    found = (producer(arg, *UNPACKS) for arg in call.args if arg in wholes)
    return [u for u in dict.fromkeys(found) if u and given.issuperset(u.outputs)]


def _build_in_callee(built: Layer, siblings: dict[Layer, list[Layer]]) -> None:
    """Where one call gives all of its items, and each call of that method does so."""
    unpack = producer(built.args[0], "prim::TupleUnpack") if built.args[1:] else None
    call = unpack and unpack.args[0].producer  # type: ignore[union-attr]
    if not (built.parent and unpack and call and call in siblings):
        return
    callee = call.callees[0]
    returned = callee.body.layers[-1] if callee.body.layers else None
    if not returned or returned.kernel != "prim::TupleConstruct":
        return
    if returned.outputs != callee.body.results or _returns_early(callee):
        return
    if not {*unpack.outputs} >= {*built.args}:
        return
    places = [unpack.outputs.index(item) for item in built.args]  # type: ignore[arg-type]
    found = [_built_from(own, built.kernel, places) for own in siblings[call]]
    pairs = [pair for pair in found if pair]
    if len(pairs) < len(found):
        return
    made = Value(built.output.type, built.output.name, facts=_bare(built.output))
    items = [returned.args[place] for place in places]
    callee.body.layers.insert(-1, prim(built.kernel, items, made))
    for _, own in pairs:
        edit.splice([own], [])
    columns = enumerate(zip(*(own.outputs for own, _ in pairs)))
    kept = [place for place, same in columns if any(value.uses for value in same)]
    returned.args = [*(returned.args[place] for place in kept), made]
    _retype(returned.output, returned.args)
    if not kept:
        callee.body.layers.pop()
        callee.body.results = [made]
    callee.returns = callee.body.results[0].type
    for own, (unpack, whole) in zip(siblings[call], pairs):
        taker = unpack if kept else own
        taker.outputs = [*(unpack.outputs[place] for place in kept), whole.output]
        whole.output.producer = taker
        if kept:
            _retype(own.output, unpack.outputs)
        else:
            edit.splice([unpack], [])


def _built_from(
    call: Layer, kernel: str, places: list[int]
) -> tuple[Layer, Layer] | None:
    """What unpacks the call's results, and what puts those at `places` together."""
    match call.output.uses:
        case [Layer(kernel="prim::TupleUnpack") as unpack]:
            items = [unpack.outputs[place] for place in places]
            for user in items[0].uses:
                if isinstance(user, Layer) and (user.kernel, user.args) == (
                    kernel,
                    items,
                ):
                    is_plain = not (user.is_fixed or user.output.type.name)
                    if is_plain and user.parent is unpack.parent:
                        return unpack, user
    return None


def _retype(whole: Value, parts: Sequence[Operand]) -> None:
    whole.type = Type("tuple", tuple(part.type for part in parts))
    whole.facts = Facts(items=tuple(part.facts for part in parts))


def _keep_whole(built: Layer) -> None:
    """`concat(split(x))`, which a trace unpacks and lists again."""
    unpack = producer(built.args[0], "prim::ListUnpack") if built.args[1:] else None
    if not (unpack and unpack.parent and built.parent is unpack.parent):
        return
    items = unpack.args[0]
    is_only_joined = built.args == unpack.outputs and all(map(joins, built.output.uses))
    if is_only_joined and getattr(items, "producer", None) and items.uses == [unpack]:  # type: ignore[union-attr]
        if all(value.uses == [built] for value in unpack.outputs):
            edit.replace_uses(built.output, items)
            edit.splice([built], [])
            edit.splice([unpack], [])


def _returns_early(function: Function) -> bool:
    body = function.body
    return any(block.exit is body.exit and block is not body for block in body.blocks())


def _bare(operand: Operand) -> Facts:
    """Its facts, as they hold in another function."""
    return operand.facts.renamed(lambda _: None)


def _holds_tuples(user: Layer | Block) -> bool:
    is_built = isinstance(user, Layer) and user.kernel in CONSTRUCTS
    return is_built and all(item.type.kind == "tuple" for item in user.args)  # type: ignore[union-attr]


def _build_items_early(block: Block) -> None:
    """A pair that goes into a list belongs to the round that made its tensors."""
    place = {layer: index for index, layer in enumerate(block.layers)}
    moved: dict[Layer, list[Layer]] = defaultdict(list)
    for layer in block.layers:
        users = layer.output.uses if layer.kernel == "prim::TupleConstruct" else []
        if len(users) == 1 and _holds_tuples(users[0]):
            makers = [
                m for a in layer.args if (m := getattr(a, "producer", 0)) in place
            ]
            if makers and all(maker.kernel not in CONSTRUCTS for maker in makers):
                moved[max(makers, key=place.__getitem__)].append(layer)
    early = {layer for layers in moved.values() for layer in layers}
    if early:
        kept = [layer for layer in block.layers if layer not in early]
        block.layers = [new for old in kept for new in (old, *moved.get(old, ()))]
