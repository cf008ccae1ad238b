"""Check each argument in one line: a name stands for the sizes that must be equal, and
a list of like tensors is checked as a whole."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count, permutations
from typing import Any

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import edit, types
from x2gen.ir.graph import (
    UNPACKS,
    Block,
    Function,
    Layer,
    Operand,
    Value,
    const,
    prim,
    producer,
)
from x2gen.ir.program import Program
from x2gen.optimizer.dead_code import remove_dead_code
from x2gen.optimizer.structure.sequences import REQUIRE

_LETTERS = "nmkpqr"


@dataclass(eq=False)
class _Check:
    layer: Layer
    order: int
    subject: Operand
    text: str
    shape: Any  # a list, or a tuple of them for the places of a tuple
    dtype: str


def shorten_input_checks(program: Program) -> None:
    for method in program.root.methods.values():
        checks: dict[Operand, _Check] = {}
        for layer in method.body.walk():
            if layer.kernel == "x2gen::check_input":
                text, shape, dtype = layer.attrs.values()
                own = _Check(layer, len(checks), layer.args[0], text, [*shape], dtype)
                checks.setdefault(_tensor(own.subject), own)
        done: dict[Layer, list[Layer]] = {}
        _name_equal_sizes(method, checks, done)
        _drop_what_follows(method, checks, done)
        _name_a_sum(method, checks, done)
        _check_lists_whole(method, checks, done)
        if done:
            _rewrite(method, checks, done)


def _tensor(operand: Operand) -> Operand:
    cast = producer(operand, "prim::unchecked_cast")
    return cast.args[0] if cast else operand


def _name_equal_sizes(
    method: Function, checks: dict[Operand, _Check], done: dict[Layer, list[Layer]]
) -> None:
    """The later check takes over a condition, if both are sure to have run before it."""
    names = (_LETTERS[n] if _LETTERS[n:] else f"n{n}" for n in count())
    has_batch = False
    for layer in method.body.walk() if checks else ():
        test = layer.kernel == REQUIRE.name and producer(layer.args[0], "aten::eq")
        sides = [_size(arg, checks) for arg in _cancelled(test, checks)] if test else []
        found = sorted(filter(None, sides), key=lambda side: (side[0].order, side[1]))
        if len(found) < 2:
            continue
        (first, axis), (second, other) = found
        if second.layer.parent is not layer.parent or not _precedes(first.layer, layer):
            continue
        name, old = first.shape[axis], second.shape[other]
        if isinstance(name, int) or isinstance(old, int):
            continue
        if old not in (None, name) and layer.parent is not method.body:
            continue  # the checks before a branch must not demand it
        if name is None:
            is_batch = axis == other == 0 and not (has_batch or old)
            name = first.shape[axis] = old or ("batch" if is_batch else next(names))
            has_batch |= is_batch
        for check in checks.values() if old not in (None, name) else ():
            check.shape = [name if size == old else size for size in check.shape]
        second.shape[other], done[layer] = name, []


def _name_a_sum(
    method: Function, checks: dict[Operand, _Check], done: dict[Layer, list[Layer]]
) -> None:
    """A mask is as long as the cache and the input. Its check moves behind theirs."""
    for layer in method.body.layers if done else ():
        test = layer.kernel == REQUIRE.name and producer(layer.args[0], "aten::eq")
        for whole, total in (
            permutations(test.args) if test and layer not in done else ()
        ):
            added = producer(total, "aten::add")
            found = [
                _size(size, checks) for size in (whole, *(added.args if added else ()))
            ]
            sizes = [
                size for size in found if size and size[0].layer.parent is method.body
            ]
            if len(sizes) != 3 or len(found) != 3:
                continue
            (check, axis), *terms = sizes
            names = [term.shape[place] for term, place in terms]
            is_free = check.shape[axis] is None and not producer(
                check.subject, *UNPACKS
            )
            is_apart = all(term is not check for term, _ in terms)
            if is_free and is_apart and all(isinstance(name, str) for name in names):
                done[check.layer], check.layer = [], layer
                check.shape[axis] = " + ".join(names)
                return


def _drop_what_follows(
    method: Function, checks: dict[Operand, _Check], done: dict[Layer, list[Layer]]
) -> None:
    """With the names, a condition may say nothing, or what an earlier one said."""

    def key(operand: Operand) -> object:
        if (found := _size(operand, checks)) and _precedes(found[0].layer, layer):
            check, axis = found
            return check.shape[axis] or (check.order, axis)
        made = operand.producer if isinstance(operand, Value) else None
        is_number = made and all(a.type in (types.INT, types.BOOL) for a in made.args)
        is_sum = (
            made
            and is_number
            and made.schema.plain
            and not (made.blocks or made.callees)
        )
        return (made.kernel, *map(key, made.args)) if made and is_sum else operand

    seen = set()
    for layer in method.body.walk() if done else ():
        if layer.kernel == REQUIRE.name and layer not in done:
            test, said = producer(layer.args[0], "aten::eq"), key(layer.args[0])
            if (layer.parent, said) in seen or (
                test and len({*map(key, test.args)}) == 1
            ):
                done[layer] = []
            seen.add((layer.parent, said))


def _cancelled(test: Layer, checks: dict[Operand, _Check]) -> list[Operand]:
    """Its sides, less a size that is added to both."""
    sums = [producer(side, "aten::add") for side in test.args]
    terms = [{_size(t, checks) or t: t for t in own.args} for own in sums if own]
    left = [
        t for own in terms for k, t in own.items() if any(k not in o for o in terms)
    ]
    is_clear = [len(own) for own in terms] == [2, 2] and len(left) == 2
    return left if is_clear else test.args


def _size(size: Operand, checks: dict[Operand, _Check]) -> tuple[_Check, int] | None:
    read = size.producer if isinstance(size, Value) else None
    if read and record_of(read).has(Tag.MEASURES) and "dim" in read.attrs:
        if check := checks.get(_tensor(read.args[0])):
            return check, read.attrs["dim"] % len(check.shape)
    return None


def _precedes(check: Layer, layer: Layer) -> bool:
    holder: Any = layer.parent
    while isinstance(holder, Block | Layer) and holder is not check.parent:
        holder = holder.parent
    return holder is check.parent


def _check_lists_whole(
    method: Function, checks: dict[Operand, _Check], done: dict[Layer, list[Layer]]
) -> None:
    unpacks = [layer for layer in method.body.walk() if layer.kernel in UNPACKS]
    for unpack in reversed(unpacks) if checks else ():
        items = [checks[value] for value in unpack.outputs if value in checks]
        if len(items) < max(len(unpack.outputs), 2) or unpack.args[0].type.name:
            continue
        if len({(item.dtype, item.layer.parent) for item in items}) > 1:
            continue
        first, shapes = items[0], tuple(item.shape for item in items)
        is_even = len(set(map(repr, shapes))) == 1
        are_tensors = all(value.type == types.TENSOR for value in unpack.outputs)
        if is_even or (are_tensors and producer(unpack.args[0], *UNPACKS)):
            first.subject, first.text = unpack.args[0], first.text.rpartition("[")[0]
            first.shape = shapes[0] if is_even else shapes
            for value in unpack.outputs:
                done[checks.pop(value).layer] = []
            checks[first.subject] = first


def _rewrite(
    method: Function, checks: dict[Operand, _Check], done: dict[Layer, list[Layer]]
) -> None:
    checker = Value(types.ANY, "check")
    for check in checks.values():
        given = map(const, (check.text, check.shape, check.dtype))
        done[check.layer] = [prim("x2gen::check", [checker, check.subject, *given])]
    edit.rewrite(method.body, done.get)
    layers = method.body.layers
    start = next(n for n, layer in enumerate(layers) if checker in edit.read_by(layer))
    layers.insert(start, prim("x2gen::input_check", [], checker))
    remove_dead_code(method)
