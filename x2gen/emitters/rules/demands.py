"""What an operator's input must be, or PyTorch raises."""

from __future__ import annotations

from collections.abc import Callable

from x2gen.ir.graph import Layer, Member, Operand
from x2gen.ir.types import Facts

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
        if not isinstance(weight, Member):
            return []
        rank = weight.facts.rank or 0
        facts = Facts(weight.facts.dtype, rank if has_batch else None, max(rank - 1, 1))
        return [(layer.args[0], facts)]

    return demands
