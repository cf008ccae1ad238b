"""Size rules of the operators that reshape, reorder, cut and join axes."""

from __future__ import annotations

from x2gen.emitters.rules.proportions import ONE, Size, product
from x2gen.emitters.rules.sizes import measured, moved
from x2gen.emitters.rules.sizing import (
    Dims,
    Mismatch,
    Numeral,
    Sizes,
    Sizing,
    Untraceable,
)
from x2gen.ir.subscript import INDEX, NEW_AXIS, REST, SLICE, parts

_MAX_PIECES = 64


def _regrouped(call: Sizing, source: list[Size], wanted: list[Size]) -> list[Size]:
    """Pairs off runs of axes from both ends. Returns `wanted`, with its -1 filled in."""
    rest = next((size for size in wanted if size.value == -1), None)
    old = [size for size in source if size.value != 1]
    new = [size for size in wanted if size.value != 1]
    is_exact = all(size.value for size in (*old, *new))
    if not rest:
        _shift_last(call, old, new)
    for _ in range(2):
        while old and new and (run := _last_run(call, old, new, rest)):
            _pair(call, old[-run[0] :], new[-run[1] :])
            del old[-run[0] :], new[-run[1] :]
        old, new = old[::-1], new[::-1]
    if rest:
        others = product(size for size in new if size is not rest)
        total = product(old)
        if total.value and others.value and total.value % others.value:
            raise Mismatch
        filled = total // others
        new, wanted = ([filled if s is rest else s for s in x] for x in (new, wanted))
    if is_exact and product(old).value != product(new).value:
        raise Mismatch
    call.found.doubts += bool(old) != bool(new) and bool(product(old + new).value)
    _pair(call, old, new)
    return wanted


def _shift_last(call: Sizing, old: list[Size], new: list[Size]) -> None:
    """For `[n, 768]` and `[n * 12, 64]`: a factor of the last axis joins the one before."""
    if min(len(old), len(new)) < 2 or old[-2].value or new[-2].value:
        return
    small, large = sorted((old, new), key=lambda sizes: sizes[-1].value or 0)
    if not small[-1].value or (large[-1].value or 0) % small[-1].value:
        return
    if small[-1].value == large[-1].value:
        return
    call.split(factor := large[-1] // small[-1], small[-1])
    large[-2:] = [large[-2] * factor]
    del small[-1]


def _last_run(
    call: Sizing, old: list[Size], new: list[Size], rest: Size | None
) -> tuple[int, int] | None:
    """How many axes at the end of each hold the same elements."""
    if new[-1] is rest:
        return None
    if call.found.equations.are_same(old[-1], new[-1]):
        return 1, 1
    if old[-1].value is None and new[-1].value is None:
        # The last axis that is left holds all the others, as `n * 5` holds `n` and 5.
        return (1, 1) if rest or (len(old) == 1) == (len(new) == 1) else None
    taken, made = 1, 1
    while taken <= len(old) and made <= len(new) and new[-made] is not rest:
        a, b = product(old[-taken:]).value, product(new[-made:]).value
        if not (a and b):
            break
        if a == b:
            return taken, made
        taken, made = (taken + 1, made) if a < b else (taken, made + 1)
    return None


def _pair(call: Sizing, old: list[Size], new: list[Size]) -> None:
    call.tie(product(old), product(new))
    if len(new) > 1 and len(old) == 1:
        call.split(*new)
    elif len(new) > 1:
        call.pin(*old, *new)


@moved
def reshaped(call: Sizing) -> Sizes:
    dims, wanted = call.dims(), call.sizes(1)
    if dims.is_open:
        dims = Dims((call.opaque(), *dims.sizes))
    return Dims(tuple(_regrouped(call, list(dims.sizes), wanted)))


def reshaped_as(call: Sizing) -> Sizes:
    other = call.whole(1)
    _regrouped(call, list(call.whole().sizes), list(other.sizes))
    return Dims(other.sizes)


def unflattened(call: Sizing) -> Sizes:
    dims, axis = call.dims(), call.setting("dim")
    wanted = call.sizes("sizes")
    parts = _regrouped(call, [dims[axis]], wanted)
    if any(asked.value == -1 and part.value == 1 for asked, part in zip(wanted, parts)):
        call.pin(
            dims[axis]
        )  # the factor that grows with it is not the one that is all of it
    return dims.spliced(axis, *parts)


@moved
def flattened(call: Sizing) -> Sizes:
    dims = call.whole()
    start, end = (dims.axis(call.setting(key)) for key in ("start_dim", "end_dim"))
    sizes = dims.sizes
    return Dims((*sizes[:start], product(sizes[start : end + 1]), *sizes[end + 1 :]))


@moved
def unsqueezed(call: Sizing) -> Sizes:
    dims = call.dims()
    place = dims.resized(*dims.sizes, ONE).axis(call.setting("dim"))
    return dims.resized(*dims.sizes[:place], ONE, *dims.sizes[place:])


@moved
def squeezed(call: Sizing) -> Sizes:
    """An axis that the input decides is taken to go only if it is asked for."""
    dims, axes = call.dims(), call.setting("dim")
    if axes is None:
        call.pin(*(size for size in call.whole().sizes if size.value is None))
        return dims.resized(*(size for size in dims.sizes if size.value != 1))
    asked = {dims.axis(axis) for axis in (axes if type(axes) is list else [axes])}
    gone = {n for n in asked if dims.sizes[n].value in (1, None)}
    call.pin(*(dims.sizes[n] for n in gone))
    return dims.resized(*(s for n, s in enumerate(dims.sizes) if n not in gone))


def permuted(call: Sizing) -> Sizes:
    order = call.setting("dims")
    dims = call.whole(0, len(order))
    return Dims(tuple(dims[axis] for axis in order))


@moved
def swapped(call: Sizing) -> Sizes:
    a, b = call.setting(1, -1), call.setting(2, -2)
    dims = call.dims(0, max(-a, -b))
    return dims.spliced(a, dims[b]).spliced(b, dims[a])


def reversed_axes(call: Sizing) -> Sizes:
    return Dims(call.whole().sizes[::-1])


@moved
def expanded(call: Sizing) -> Sizes:
    is_like = call.has("other")
    wanted = list(call.whole(1).sizes) if is_like else call.sizes(1)
    dims = call.dims()
    own = [call.opaque() if dims.is_open else ONE for _ in wanted] + list(dims.sizes)
    if len(dims.sizes) > len(wanted):
        raise Mismatch
    pairs = zip(own[len(dims.sizes) :], wanted)
    return Dims(
        tuple(
            a if b.value == -1 else b if a.value == 1 else call.equal(a, b)
            for a, b in pairs
        )
    )


def tiled(call: Sizing) -> Sizes:
    """The counts are pinned unless the code measures them."""
    own, counts = call.whole().sizes, call.sizes(1)
    call.pin(*(count for count in counts if not count.is_measured))
    rank = max(len(own), len(counts))
    both = ([ONE] * (rank - len(sizes)) + list(sizes) for sizes in (own, counts))
    return Dims(tuple(a * b for a, b in zip(*both)))


def _sliced(call: Sizing, size: Size, start: Sizes, end: Sizes, step: Sizes) -> Size:
    bounds = [b.value if isinstance(b, Numeral) else b for b in (start, end, step)]
    if bounds[0] in (None, 0) and bounds[2] in (None, 1):
        if bounds[1] is None or (type(bounds[1]) is int and bounds[1] >= 2**62):
            return size
    call.pin(size, start, end, step)
    is_known = size.value and all(b is None or type(b) is int for b in bounds)
    length = len(range(size.value or 0)[slice(*bounds)]) if is_known else None
    return call.count(length, start, end, step, of=size)


def _subscripted(call: Sizing, operands: list[Sizes]) -> Dims:
    pattern = call.layer.pattern
    count = pattern.count(INDEX) + pattern.count(SLICE)
    dims = call.dims(0, count)
    if dims.is_open and pattern[:1] != (REST,):
        raise Untraceable
    left = list(dims.sizes)
    made: list[Size] = []
    for kind, given in parts(pattern, operands):
        if kind == REST:
            skipped = len(dims.sizes) - count
            made, left = made + left[:skipped], left[skipped:]
        elif kind == NEW_AXIS:
            made.append(ONE)
        elif kind == INDEX:
            call.pick(left.pop(0), *given)
        else:
            made.append(_sliced(call, left.pop(0), *given))
    return dims.resized(*made, *left)


@moved
def subscripted(call: Sizing) -> Sizes:
    return _subscripted(call, call.args[1:])


def assigned(call: Sizing) -> Sizes:
    part, value = _subscripted(call, call.args[1:-1]), call.take(len(call.args) - 1)
    if isinstance(value, Dims):
        call.broadcast(part, value)
    else:
        call.operand(value)
        if call.layer.args[-1].type.kind == "tensor":
            call.pin(part)
    return call.args[0]


def sliced(call: Sizing) -> Sizes:
    dims, axis = call.dims(), call.setting("dim")
    return dims.spliced(axis, _sliced(call, dims[axis], *call.args[2:]))


def selected(call: Sizing) -> Sizes:
    dims, axis = call.dims(), call.setting("dim")
    call.pick(dims[axis], call.take("index"))
    return dims.spliced(axis)


def unbound(call: Sizing) -> Sizes:
    dims, axis = call.dims(), call.setting("dim")
    count = dims[axis].value
    if not count or count > _MAX_PIECES:
        raise Untraceable
    for index in range(count):
        call.pick(dims[axis], Numeral(index))
    return (dims.spliced(axis),) * count


def chunked(call: Sizing) -> Sizes:
    dims, axis, count = call.dims(), call.setting("dim"), call.setting("chunks")
    if (dims[axis].value or 0) % count or count > _MAX_PIECES:
        raise Untraceable
    piece = dims[axis] // call.count(count, call.take("chunks"), of=dims[axis])
    call.split(measured(piece))
    return (dims.spliced(axis, piece),) * count


def split(call: Sizing) -> Sizes:
    """The number of pieces stays."""
    dims, axis = call.dims(), call.setting("dim")
    whole = dims[axis]
    if isinstance(call.args[1], tuple):
        pieces = call.sizes(1)
        call.found.sums.append((whole, pieces))
    else:
        piece = call.size(1)
        count, rest = divmod(whole.value or 0, piece.value or 1)
        if rest or not piece.value or not 0 < count <= _MAX_PIECES:
            raise Untraceable
        call.tie(whole, piece * call.count(count, Numeral(count), of=whole))
        pieces = [piece] * count
    return tuple(dims.spliced(axis, piece) for piece in pieces)


def _items(call: Sizing) -> list[Dims]:
    if not (isinstance(given := call.take(0), tuple) and given):
        raise Untraceable
    least = max(
        (len(item.sizes) for item in given if isinstance(item, Dims)), default=0
    )
    return [call.as_dims(item, least) for item in given]


def _alike(call: Sizing, items: list[Dims]) -> Dims:
    sizes = (call.equal(*column) for column in zip(*(item.sizes for item in items)))
    return Dims(tuple(sizes), all(item.is_open for item in items))


def concatenated(call: Sizing) -> Sizes:
    items, axis = _items(call), call.setting("dim")
    if not all(item.is_open for item in items):
        items = [Dims(item.sizes) for item in items]
    terms = [item[axis] for item in items]
    values = [term.value for term in terms]
    total = Size.new(None if None in values else sum(filter(None, values)))
    call.found.sums.append((total, terms))
    return _alike(call, [item.spliced(axis, total) for item in items])


def stacked(call: Sizing) -> Sizes:
    items = _items(call)
    dims = _alike(call, items)
    place = dims.resized(*dims.sizes, ONE).axis(call.setting("dim"))
    return dims.resized(*dims.sizes[:place], Size(len(items)), *dims.sizes[place:])


def padded(call: Sizing) -> Sizes:
    if not isinstance(widths := call.args[1], tuple):
        raise Untraceable
    dims = call.dims(0, len(widths) // 2)
    for back in range(len(widths) // 2):
        if any(getattr(w, "value", None) != 0 for w in widths[2 * back : 2 * back + 2]):
            call.pin(dims[-1 - back])
            dims = dims.spliced(-1 - back, call.opaque())
    return dims.resized(*dims.sizes)
