"""The numbers that are no function of a size, by the part that they play."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_named, record_of
from x2gen.emitters.rules.proportions import Size
from x2gen.emitters.rules.sizing import UsedNumber
from x2gen.ir.graph import Const, Function, Layer, Value, producer

_RATES = r"^p$|(^|_)eps(ilon)?$|momentum|drop(out)?(_p|_prob|_rate)?$|slope"
_WINDOWS = r"kernel_size|stride|^pad$|padding$|dilation|output_size"
_CODES = (
    r"^(dims?\d?|ax[ie]s|idx|ord)$|^(start|end)_dim$|_(idx|index)$|dtype|layout|format"
)
_SETS_WINDOW = re.compile(f"{_WINDOWS}|scale_factor")
_ARGUMENTS = re.compile(
    f"{_SETS_WINDOW.pattern}|{_RATES}|{_CODES}|mode$|correction|reduction"
)
# The names that a script's attributes may have.
_ATTRIBUTES = {
    float: re.compile(f"{_RATES}|^image_(mean|std)$"),
    int: re.compile(f"{_WINDOWS}|(window|patch|image|img)_size"),
}
_MASK = 1e4  # what is this far below 0 stands for minus infinity
_ENDLESS = 2**31 - 1
_EPSILON = 1e-3
_WELL_KNOWN = (
    *(math.pi * factor for factor in (1, 2, 0.5, 1 / 180)),
    *(math.sqrt(square) for square in (math.pi, 2 / math.pi, 2 * math.pi)),
    *(math.log(2 * math.pi) * factor for factor in (1, 0.5)),
    *(math.e, 0.044715, 1.702),
)
_GELU, _IN_GELU = 0.044715, (0.5, math.sqrt(2))
_MOST_STEPS, _MOST_FOLLOWED = 6, 40


def is_no_size(use: UsedNumber) -> bool:
    number, user = use.numeral.value, use.user
    if number in (0, -1) or number <= -_MASK or not abs(number) < _ENDLESS:
        return True
    if number == 1:
        return not (user and _scales_floats(user))
    origin = use.numeral.origin
    if _ARGUMENTS.search(use.argument) or _is_default(use):
        return True
    if type(origin) is str and _ATTRIBUTES[type(number)].search(origin):
        return True
    if user and user.schema.plain and (user.library or not _gives_number(user)):
        return True
    if user and user.kernel == "aten::hardtanh" and [*user.attrs.values()] == [0, 6]:
        return True  # ReLU6
    if _is_among(number, _WELL_KNOWN) or abs(number) < 1e-7 and _is_decimal(number):
        return True
    if user and (_is_epsilon(number, user) or _bounds_distance(user)):
        return True
    return bool(user and _only_sets_windows(user))


def scaled_size(use: UsedNumber, scaled: dict[Layer, Size]) -> Size | None:
    """The size whose root it is, if it scales an attention or an embedding by that."""
    number = abs(use.numeral.value)
    for layer in _around(use.user) if use.user else ():
        inner = (x for callee in layer.callees for x in callee.body.layers[-1:])
        for size in filter(None, map(scaled.get, (layer, *inner))):
            if size.value and _is_among(number, (size.value**0.5, size.value**0.25)):
                return size
    return None


def _around(layer: Layer) -> Iterator[Layer]:
    """Itself, and the layers from which and to which its one tensor goes."""
    yield layer
    before = after = layer
    for _ in range(_MOST_STEPS):
        if len(given := _tensors(before)) == 1 and given[0].producer:
            yield (before := given[0].producer)
        users = after.output.uses if after.outputs else []
        if len(_tensors(after)) == len(users) == 1 and isinstance(users[0], Layer):
            yield (after := users[0])
            if after.kernel == "prim::ListConstruct":  # for an `einsum`
                yield from (u for u in after.output.uses if isinstance(u, Layer))


def _tensors(layer: Layer) -> list[Value]:
    return [a for a in layer.args if type(a) is Value and a.type.kind == "tensor"]


def _is_default(use: UsedNumber) -> bool:
    arguments = use.user.schema.arguments if use.user else ()
    return (use.argument, use.numeral.value) in ((a.name, a.default) for a in arguments)


def _gives_number(layer: Layer) -> bool:
    return any(
        part.kind in ("int", "float", "number", "tensor")
        for value in layer.outputs or layer.args
        for part in value.type.walk()
    )


def _scales_floats(layer: Layer) -> bool:
    """As `base_width / width` may be 1. Else a 1 converts a mask, or is a numerator."""
    if not record_of(layer).has(Tag.SCALES):
        return False
    first = layer.args[0]
    return not (
        isinstance(first, Const)
        or first.facts.dtype in ("bool", "int64")
        or producer(first, "aten::reciprocal")
    )


def _is_among(number: float, known: tuple[float, ...]) -> bool:
    """Or its inverse, also after rounding to float32."""
    forms = abs(number), 1 / abs(number)
    return any(math.isclose(a, b, rel_tol=1e-6) for a in forms for b in known)


def _is_decimal(number: float) -> bool:
    return _is_among(number, (10.0 ** round(math.log10(abs(number))),))


def _is_epsilon(number: float, user: Layer) -> bool:
    """It keeps a divisor, a root or a logarithm away from 0."""
    scales = record_named(user.kernel).has(Tag.SCALES)
    if not 0 < number <= _EPSILON or scales or not user.outputs:
        return False
    users = [record_named(getattr(later, "kernel", "")) for later in user.output.uses]
    return _is_decimal(number) and all(u.has(Tag.SINGULAR_AT_ZERO) for u in users)


def _bounds_distance(user: Layer) -> bool:
    """As in `abs(rows - columns) <= window`."""
    is_whole = [value.facts.dtype for value in _tensors(user)] == ["int64"]
    is_named = re.search(r"[<>]=? [\w.]*window\w*\s*$", user.source.own_line)
    return is_whole and bool(is_named) and record_of(user).has(Tag.COMPARES)


def numbers_of_gelus(function: Function) -> set[float]:
    """A half counts if the function has one for each GELU, and none besides."""
    layers = list(function.body.walk())
    constants = (a.value for x in layers for a in x.args if isinstance(a, Const))
    held = Counter(value for value in constants if type(value) in (int, float))
    count = held[_GELU] + sum(x.kernel == "aten::erf" for x in layers)
    spelled = (n for n in held if n and _is_among(n, _IN_GELU))
    return {number for number in spelled if held[number] <= count}


def _only_sets_windows(layer: Layer) -> bool:
    """As the 2 in `interpolate(x, size=height * 2)`, and those that work out a padding."""
    reached, waiting = {layer}, [layer]
    while waiting and len(reached) < _MOST_FOLLOWED:
        uses = [(v, user) for v in waiting.pop().outputs for user in v.uses]
        for value, user in uses:
            if not isinstance(user, Layer) or user.callees or user.blocks:
                return False
            if not (user in reached or _sets_window(user, value)):
                reached.add(user)
                waiting.append(user)
        if not uses:
            return False
    return not waiting


def _sets_window(user: Layer, value: Value) -> bool:
    names = [name for name, arg in user.named.items() if arg is value]
    is_resized = names == ["size"] and user.kernel == "x2gen::interpolate"
    return is_resized or bool(names) and all(map(_SETS_WINDOW.search, names))
