"""What an operator's input must be, or PyTorch raises."""

from __future__ import annotations

from collections.abc import Callable

from x2gen.ir import dtypes
from x2gen.ir.graph import Layer, Member, Operand
from x2gen.ir.types import DTYPES, Facts

Rule = Callable[[Layer], list[tuple[Operand, Facts]]]


def has_axes(*names: str) -> Rule:
    """The axes that these arguments name. A 0-dim tensor passes for having one."""

    def demands(layer: Layer) -> list[tuple[Operand, Facts]]:
        given = (layer.attrs.get(name) for name in names)
        axes = [a for item in given for a in (item if type(item) is list else [item])]
        needed = (max(axis + 1, -axis) for axis in axes if type(axis) is int)
        least = max(needed, default=0)
        return [(layer.args[0], Facts(min_rank=least))] if least > 1 else []

    return demands


def like_weight(has_batch: bool = False) -> Rule:
    """The dtype of the weight, and its axes, of which the first may be left out."""

    def demands(layer: Layer) -> list[tuple[Operand, Facts]]:
        weight = layer.named["weight"]
        if not (isinstance(weight, Member) or weight.facts.dtype):
            return []
        rank = weight.facts.rank or 0
        facts = Facts(weight.facts.dtype, has_batch and rank or None, max(rank - 1, 1))
        return [(layer.args[0], facts)]

    return demands


def each(*rules: Rule) -> Rule:
    return lambda layer: [demand for rule in rules for demand in rule(layer)]


def among(*allowed: str) -> Rule:
    """Any other is an invalid call, though PyTorch may let an empty tensor pass."""
    facts = Facts.among(allowed)

    def demands(layer: Layer) -> list[tuple[Operand, Facts]]:
        is_cast = "dtype" in layer.named and layer.named["dtype"].type.kind != "none"
        return [] if is_cast else [(layer.args[0], facts)]

    return demands


floats = among(*dtypes.FLOATS)
fractions = among(*dtypes.FLOATS, *dtypes.COMPLEXES)
_ORDERED = Facts.among(set(DTYPES).difference(dtypes.COMPLEXES))


def ordered(layer: Layer) -> list[tuple[Operand, Facts]]:
    return [(arg, _ORDERED) for arg in layer.args[:2] if arg.type.kind == "tensor"]


def normalised(layer: Layer) -> list[tuple[Operand, Facts]]:
    """A weight of float32 also serves for half precision."""
    weight = layer.named["weight"]
    if isinstance(weight, Member) and weight.facts.dtype == "float32":
        return [(layer.args[0], Facts.among(("float32", *dtypes.HALVES)))]
    return []


def like_factor(first: int = 0) -> Rule:
    """The dtype of the second factor, unless that is a batch: it may be empty."""

    def demands(layer: Layer) -> list[tuple[Operand, Facts]]:
        x, weight = layer.args[first : first + 2]
        is_known = weight.facts.dtype and weight.facts.rank in (1, 2)
        return [(x, Facts(weight.facts.dtype))] if is_known else []

    return demands


def at_least(rank: int) -> Rule:
    return lambda layer: [(layer.args[0], Facts(min_rank=rank))]
