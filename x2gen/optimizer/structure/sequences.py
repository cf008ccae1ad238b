"""Layers that build lists and tuples, take them apart, and check their lengths."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from x2gen.analysis import effects
from x2gen.emitters.record import OnQuantised
from x2gen.emitters.registry import record_of
from x2gen.ir import edit, types
from x2gen.ir.graph import (
    CONSTRUCTS,
    UNPACKS,
    Block,
    Const,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    const,
    function_of,
    prim,
    producer,
    uses_of,
)
from x2gen.ir.schema import made_schema
from x2gen.ir.types import Facts

_APPEND = made_schema("aten::append", "self!", "item&", plain=True)
_ITEM = made_schema("aten::__getitem__", "self&", "key", plain=True)
LENGTH = made_schema("aten::len", "self", plain=True)
REQUIRE = made_schema("x2gen::require", "condition", "text")
WALK = "x2gen::items_from"


def list_of(
    like: Sequence[Operand], name: str = "", items: Sequence[Operand] | None = None
) -> Layer:
    """A list for operands `like` these. It starts with `items`, or else with them."""
    facts = reduce(Facts.join, (operand.facts for operand in like))
    made = Value(types.list_of(like[0].type), name, facts=facts)
    return prim("prim::ListConstruct", [*(like if items is None else items)], made)


def append(items: Value, item: Operand) -> Layer:
    return Layer(_APPEND, [items, item])


def item_of(items: Operand, key: int | str, item: Value) -> Layer:
    return Layer(_ITEM, [items, const(key)], [item])


def holds(built: Layer | Block, values: Sequence[Operand]) -> bool:
    """Whether it builds a sequence with `values` in a row, whose length may be free."""
    if not isinstance(built, Layer) or built.kernel not in CONSTRUCTS:
        return False
    if built.output.type.name or values[0] not in built.args:
        return False
    maker = getattr(values[-1], "producer", None)
    if not maker or maker.parent is not built.parent:
        return False
    if built.is_fixed and not all(map(joins, built.output.uses)):
        return False
    if built.kernel == "prim::TupleConstruct" and len({*built.output.type.args}) > 1:
        return False
    start = built.args.index(values[0])
    return built.args[start : start + len(values)] == list(values)


def joins(user: Layer | Block) -> bool:
    return isinstance(user, Layer) and record_of(user).quantised is OnQuantised.JOINS


def rebuild(
    built: Layer, values: Sequence[Operand], items: Value, is_shared: bool
) -> None:
    """Make what `built` does from the list `items` of its `values`."""
    start, result = built.args.index(values[0]), built.output
    head, tail = built.args[:start], built.args[start + len(values) :]
    facts = reduce(Facts.join, (operand.facts for operand in built.args))
    layers: list[Layer] = []

    def make(kernel: str, *args: Operand) -> Value:
        layers.append(prim(kernel, list(args), Value(items.type, facts=facts)))
        return layers[-1].output

    whole = items
    if head:
        whole = make("aten::add", make("prim::ListConstruct", *head), whole)
    if tail:
        whole = make("aten::add", whole, make("prim::ListConstruct", *tail))
    if result.type.kind == "tuple":
        whole = make("x2gen::tuple", whole)
        whole.type, whole.facts = result.type, result.facts
    elif whole is items and is_shared and not built.is_fixed:
        whole = make("aten::copy", items)
    whole.name = result.name or whole.name
    edit.replace_uses(result, whole)
    edit.splice([built], layers)


def is_unchanged(items: Operand) -> bool:
    """Whether it still holds what it held when it was unpacked."""
    if items.type.kind == "tuple" or not isinstance(items, Value):
        return isinstance(items, Value)
    users = items.uses
    function = function_of(users[0]) if users else None
    return bool(function and function.is_traced) or all(
        effects.only_reads(user, items) or getattr(user, "schema", None) is _APPEND
        for user in users
    )


def needs_length_check(items: Value) -> bool:
    """A loop over it would take any length, which unpacking it did not."""
    is_known = producer(items, *CONSTRUCTS, "prim::CallMethod")
    return not (is_known or _is_handed_on(items))


def _is_handed_on(items: Operand) -> bool:
    """To a method that unpacks it, or checks its length."""
    calls = (user for user in uses_of(items) if isinstance(user, Layer))
    return any(callee.is_traced for call in calls for callee in call.callees)


def length_check(items: Operand, wanted: Operand) -> list[Layer]:
    """`wanted` is a number, or a list of layers."""
    lists = [items, wanted] if isinstance(wanted, Member) else [items]
    lengths = [Layer(LENGTH, [one], [Value(types.INT)]) for one in lists]
    sides = [*(length.output for length in lengths), wanted][:2]
    test = prim("aten::eq", sides, Value(types.BOOL))
    text = (
        f"{wanted.value} items" if type(wanted) is Const else "an item for each layer"
    )
    return [*lengths, test, Layer(REQUIRE, [test.output, const(text)])]


def index_what_is_left(function: Function) -> None:
    """Once loops and callees take a sequence whole, its few other readers index it."""
    taken: set[Operand] = set()
    for layer in function.body.walk():
        if layer.kernel in UNPACKS and isinstance(items := layer.args[0], Value):
            is_walked = any(getattr(u, "kernel", "") == WALK for u in items.uses)
            if is_walked or items in taken or _is_handed_on(items):
                taken.update([items, *layer.outputs])
    for block in function.body.blocks() if taken else ():
        for place, layer in reversed(list(enumerate(block.layers))):
            if layer.kernel in UNPACKS and layer.args[0] in taken:
                block.layers[place : place + 1] = lookups = _indexed(layer)
                for lookup in lookups if lookups != [layer] else ():
                    _move_to_reader(lookup)


def _move_to_reader(lookup: Layer) -> None:
    reader, *others = lookup.output.uses
    if not others and isinstance(reader, Layer) and is_unchanged(lookup.args[0]):
        edit.splice([lookup], [])
        edit.splice([reader], [lookup, reader])


def _indexed(unpack: Layer) -> list[Layer]:
    items, count = unpack.args[0], len(unpack.outputs)
    read = [(place, value) for place, value in enumerate(unpack.outputs) if value.uses]
    if len(read) == count:
        return [unpack]
    for _, value in read:
        value.name = ""
    return [item_of(items, -1 if 0 < n == count - 1 else n, v) for n, v in read]
