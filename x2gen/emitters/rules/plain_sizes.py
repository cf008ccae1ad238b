"""Size rules for Python's numbers and containers."""

from __future__ import annotations

from dataclasses import replace

from x2gen.emitters.rules.proportions import Size
from x2gen.emitters.rules.sizing import Numeral, Sizes, Sizing, Untraceable


def packed(call: Sizing) -> Sizes:
    return tuple(call.take(place) for place in range(len(call.args)))


def keyed(call: Sizing) -> Sizes:
    places = range(0, len(call.args), 2)
    return {call.setting(place): call.take(place + 1) for place in places}


def first(call: Sizing) -> Sizes:
    return call.take(0)


def _sequence(call: Sizing, place: int = 0) -> tuple[Sizes, ...]:
    if not isinstance(given := call.take(place), tuple):
        raise Untraceable
    return given


def unpacked(call: Sizing) -> Sizes:
    call.equal(Size(len(items := _sequence(call))), Size(len(call.layer.outputs)))
    return list(items)


def item(call: Sizing) -> Sizes:
    holder, key = call.take(0), call.setting(1)
    if isinstance(holder, tuple):
        call.equal(Size(True), Size(-len(holder) <= key < len(holder)))
    elif not (isinstance(holder, dict) and key in holder):
        raise Untraceable
    return holder[key]


def part(call: Sizing) -> Sizes:
    return _sequence(call)[slice(*(call.setting(place) for place in (1, 2, 3)))]


def length(call: Sizing) -> Sizes:
    return Numeral(len(_sequence(call)))


def added(call: Sizing) -> Sizes:
    if call.layer.output.type.kind == "list":
        return _sequence(call) + _sequence(call, 1)
    if call.layer.output.type.kind != "int":
        return computed(call)
    raise Untraceable


def computed(call: Sizing) -> None:
    """A result that is no size. It follows the sizes that were measured."""
    if call.layer.output.type.kind != "float":
        raise Untraceable
    for place in range(len(call.args)):
        call.operand(call.take(place))


def _factors(call: Sizing) -> tuple[Size, Size, bool]:
    a, b = call.size(0), call.size(1)
    follows = (
        size.is_measured or isinstance(given, Numeral) and not given.is_attribute
        for size, given in zip((a, b), call.args)
    )
    return a, b, all(follows)


def multiplied(call: Sizing) -> Sizes:
    if call.layer.output.type.kind != "int":
        return computed(call)
    a, b, is_measured = _factors(call)
    return replace(a * b, is_measured=is_measured)


def divided(call: Sizing) -> Sizes:
    if call.layer.output.type.kind != "int":
        return computed(call)
    a, b = call.args
    if isinstance(a, Size) and not a.value and isinstance(b, Numeral) and b.value > 1:
        # A height and a width share their divisor, which their product may decide.
        key, known = (call.module, b.value), call.found.divisors
        call.note(call.take(1), gives=known.setdefault(key, call.count(b.value)))
        return replace(a // known[key], is_measured=a.is_measured)
    a, b, is_measured = _factors(call)
    if not (a.value and b.value) or a.value % b.value:
        raise Untraceable
    return replace(a // b, is_measured=is_measured)


def negated(call: Sizing) -> Sizes:
    flag = call.take(0)
    return replace(flag, value=not flag.value) if isinstance(flag, Numeral) else None


def compared(call: Sizing) -> Sizes:
    """Two sizes stay in proportion, and so the answer stays."""
    a, b = call.args
    if isinstance(a, Numeral) and isinstance(b, Numeral):
        if call.layer.kernel == "aten::eq" and (
            type(a.value) is str or call.layer.library
        ):
            return Numeral(a.value == b.value, None, a.is_attribute or b.is_attribute)
    is_whole = all(operand.type.kind == "int" for operand in call.layer.args)
    if is_whole and not any(
        isinstance(n, Numeral) and not n.is_attribute for n in (a, b)
    ):
        call.tie(call.size(0), call.size(1))
    return None
