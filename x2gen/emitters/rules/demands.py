"""What an operator's input must be, or PyTorch raises."""

from __future__ import annotations

from collections.abc import Callable

from x2gen.ir.graph import Layer, Member, Operand
from x2gen.ir.types import Facts

Rule = Callable[[Layer], list[tuple[Operand, Facts]]]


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
