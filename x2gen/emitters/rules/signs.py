"""Whether a result can hold -0 in PyTorch. Underflow aside, which is rounding."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable

from x2gen.ir.graph import Const, Layer, Operand


class Sign(enum.IntEnum):
    POSITIVE = 0  # or 0
    EITHER = 1  # but no -0
    ANY = 2


# It is given the sign of each argument.
SignRule = Callable[[Layer, list[Sign]], Sign]


def positive(layer: Layer, signs: list[Sign]) -> Sign:
    return Sign.POSITIVE


def summed(layer: Layer, signs: list[Sign]) -> Sign:
    """A sum that starts at 0, or anything else that is never -0."""
    return Sign.EITHER


def kept(layer: Layer, signs: list[Sign]) -> Sign:
    """Each element has the sign of an operand's, or is 0."""
    names = (argument.type.kind for argument in layer.schema.arguments)
    is_data = [kind in ("number", "float") for kind in names]
    is_data += [False] * (len(signs) - len(is_data))
    found = zip(layer.args, signs, is_data)
    return max(
        (sign for arg, sign, counts in found if counts or arg.type.holds_tensors),
        default=Sign.POSITIVE,
    )


def odd(layer: Layer, signs: list[Sign]) -> Sign:
    """A function that is -0 only at -0."""
    return max(signs[0], Sign.EITHER)


def gated(layer: Layer, signs: list[Sign]) -> Sign:
    """A negative value may become -0."""
    return Sign.POSITIVE if signs[0] is Sign.POSITIVE else Sign.ANY


def rectified(layer: Layer, signs: list[Sign]) -> Sign:
    return Sign.ANY if signs[0] is Sign.ANY else Sign.POSITIVE


def clamped(layer: Layer, signs: list[Sign]) -> Sign:
    low = layer.attrs.get("min", layer.attrs.get("min_val"))
    if low is None or low < 0 or max(signs[1:]) > Sign.POSITIVE:
        return kept(layer, signs)
    return Sign.POSITIVE if low else rectified(layer, signs)


def added(layer: Layer, signs: list[Sign]) -> Sign:
    """Only -0 + -0 is -0. An added 0 counts for nothing, since it may be dropped."""
    terms = [sign for arg, sign in zip(layer.args[:2], signs) if not _is_zero(arg)]
    if layer.attrs.get("alpha") != 1:
        return odd(layer, signs)
    if max(terms, default=Sign.POSITIVE) is Sign.POSITIVE:
        return Sign.POSITIVE
    return max(min(terms), Sign.EITHER)


def subtracted(first: int) -> SignRule:
    def rule(layer: Layer, signs: list[Sign]) -> Sign:
        other = layer.args[1 - first]
        is_shifted = other.type.kind != "tensor" and _known(other)
        return Sign.EITHER if is_shifted else max(signs[first], Sign.EITHER)

    return rule


def multiplied(layer: Layer, signs: list[Sign]) -> Sign:
    """A number above 0 keeps each sign. Else 0 and a negative value give -0."""
    if layer.args[0] is layer.args[1]:
        return Sign.POSITIVE
    for place in (1, 0):
        if signs[place] is Sign.POSITIVE and _known(layer.args[place]):
            return signs[1 - place]
    return Sign.POSITIVE if max(signs[:2]) is Sign.POSITIVE else Sign.ANY


def divided(layer: Layer, signs: list[Sign]) -> Sign:
    is_number = layer.args[1].type.kind != "tensor"
    if layer.attrs.get("rounding_mode") or _known(layer.args[1]) == math.inf:
        return Sign.ANY
    return signs[0] if is_number and not signs[1] else multiplied(layer, signs)


def raised(layer: Layer, signs: list[Sign]) -> Sign:
    exponent = _known(layer.args[1])
    if isinstance(exponent, int | float) and exponent % 2 == 0:
        return Sign.POSITIVE
    return signs[0] if exponent and not signs[1] else gated(layer, signs)


def _known(number: Operand) -> object:
    """A constant's value, or an attribute's as it was saved."""
    value = getattr(number, "value" if isinstance(number, Const) else "target", None)
    return value if isinstance(value, int | float) else None


def _is_zero(operand: Operand) -> bool:
    return isinstance(operand, Const) and operand.value == 0
