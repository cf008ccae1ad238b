"""Size rules that several families of operators share."""

from __future__ import annotations

from dataclasses import replace

from x2gen.emitters.rules.proportions import ONE, Size
from x2gen.emitters.rules.sizing import (
    HEAD_SIZE,
    HEADS,
    Dims,
    Mismatch,
    Numeral,
    SizeRule,
    Sizes,
    Sizing,
    Untraceable,
)
from x2gen.ir.graph import Member

_NO_OPERANDS = ("dtype", "layout", "memory_format")
_PLAIN_POWERS = (2, 3, 0.5, -0.5, -2)


def kept(call: Sizing) -> Sizes:
    """Those of the first argument."""
    dims = call.dims()
    for argument, given in zip(call.layer.schema.arguments[1:], call.args[1:]):
        call.note(given, argument=argument.name)
    return dims.resized(*dims.sizes)


def copied(call: Sizing) -> Sizes:
    """The same values. A second tensor only gives its dtype."""
    if call.has("other"):
        call.take("other")
    return call.dims()


def ignored(call: Sizing) -> None:
    """The result is no tensor, and follows its arguments by itself."""
    for place, given in enumerate(call.args):
        if not isinstance(given, Numeral):
            call.take(place)


def marked(call: Sizing) -> Sizes:
    """The first argument, whatever the others are."""
    ignored(call)
    return call.take(0)


def elementwise(call: Sizing) -> Sizes:
    tensors = []
    for place, (name, operand) in enumerate(call.layer.named.items()):
        if any(part.kind == "tensor" for part in operand.type.walk()):
            tensors.append(call.dims(place))
            if isinstance(operand, Member) and tensors[-1].sizes[-2:] == (ONE, ONE):
                call.weight(place, "channels")
        elif name not in _NO_OPERANDS:
            power = call.layer.attrs.get(name) if name == "exponent" else None
            if power not in _PLAIN_POWERS:
                call.operand(call.take(place), name)
    if not tensors or call.layer.output.type.kind != "tensor":
        raise Untraceable
    return call.broadcast(*tensors)


def created(call: Sizing) -> Sizes:
    if call.has("self"):
        call.take("self")
    if call.has("fill_value"):
        call.operand(call.take("fill_value"))
    return Dims(tuple(call.sizes("size")))


def reduced(call: Sizing) -> Sizes:
    if call.has("other"):
        return elementwise(call)
    axes, keeps = call.setting("dim", []), call.setting("keepdim", False)
    dims = call.whole() if keeps and axes == [] else call.dims()
    if axes == []:
        result = Dims((ONE,) * len(dims.sizes) if keeps else ())
    else:
        gone = {dims.axis(axis) for axis in (axes if type(axes) is list else [axes])}
        sizes = [(ONE if n in gone else size) for n, size in enumerate(dims.sizes)]
        result = dims.resized(
            *(s for n, s in enumerate(sizes) if keeps or n not in gone)
        )
    return [result] * len(call.layer.outputs)


def along(call: Sizing) -> Sizes:
    """Those of the first argument, which must have the axis `dim`."""
    dims = call.dims()
    if not dims.is_open and dims.sizes:
        dims.axis(call.setting("dim"))
    return kept(call)


def per_channel(call: Sizing) -> Sizes:
    """Every other tensor has one number for each channel, or one for all."""
    dims = call.whole()
    for place, operand in enumerate(call.layer.args):
        if place and operand.type.kind == "tensor":
            sizes = call.weight(place, "num_features").sizes
            if sizes not in ((), (ONE,)):
                dims = dims.spliced(1, call.equal(dims[1], *sizes))
    return dims.resized(*dims.sizes)


def spatial(call: Sizing, axes: int, sides: list[Size | None] | None = None) -> Dims:
    """A batch whose last axes change. None in `sides` leaves an axis as it is."""
    dims = call.whole(0, axes + 2)
    call.pin(*dims.sizes[2:])
    sides = sides or [call.opaque() for _ in range(axes)]
    return Dims((*dims.sizes[:2], *(s or old for s, old in zip(sides, dims.sizes[2:]))))


def resampled(call: Sizing) -> Sizes:
    """Pooling or resizing, over the number of axes that the operator's name gives."""
    digits = [int(letter) for letter in call.layer.kernel[5:] if letter.isdigit()]
    axes = digits[0] if digits else len(call.whole().sizes) - 2
    if axes < 1:
        raise Mismatch
    place = call.place("output_size")
    wanted = None if place is None else call.args[place]
    sides: list[Size | None] | None = None
    if isinstance(wanted, tuple) and len(wanted) == axes:
        sides = [call.opaque(getattr(side, "value", None)) for side in wanted]
    return [spatial(call, axes, sides)] * len(call.layer.outputs)


def multiplied(call: Sizing, left: int = 0) -> Dims:
    """A product of matrices, or of batches of them."""
    operands = call.layer.args[left : left + 2]
    if any(operand.facts.rank == 1 for operand in operands):
        raise Untraceable
    a, b = call.dims(left, 2), call.dims(left + 1, 2)
    if isinstance(operands[1], Member) and len(b.sizes) == 2:
        call.weight(left + 1, "in_features", "out_features")
    inner = call.found.scaled[call.layer] = call.equal(a[-1], b[-2])
    batch = call.broadcast(a.resized(*a.sizes[:-2]), b.resized(*b.sizes[:-2]))
    if batch.sizes and not any(isinstance(operand, Member) for operand in operands):
        call.mark(HEAD_SIZE, inner)
        if len(batch.sizes) > 1:
            call.mark(HEADS, batch[-1])
    return batch.resized(*batch.sizes, a[-2], b[-1])


def contracted(call: Sizing) -> Sizes:
    """An `einsum` that spells out every axis."""
    given, arrow, wanted = call.setting("equation").replace(" ", "").partition("->")
    if not arrow or "." in given or not isinstance(call.take("tensors"), tuple):
        raise Untraceable
    found: dict[str, Size] = {}
    for letters, state in zip(given.split(","), call.take("tensors")):
        dims = call.as_dims(state, len(letters))
        call.equal(Size(len(dims.sizes)), Size(len(letters)))
        for letter, size in zip(letters, dims.sizes):
            both = Dims((found.get(letter, size),)), Dims((size,))
            found[letter] = call.broadcast(*both)[0]
    for letter in sorted(found.keys() - set(wanted))[-1:]:
        call.found.scaled[call.layer] = found[letter]
    return Dims(tuple(found[letter] for letter in wanted))


def measured(size: Size) -> Size:
    return replace(size, is_measured=True)


def moved(rule: SizeRule) -> SizeRule:
    """For an operator whose result holds values of its first argument."""

    def moving(call: Sizing) -> Sizes:
        is_given = isinstance(call.args[0], Dims) and call.args[0].is_given
        return replace(rule(call), is_given=is_given)

    return moving
