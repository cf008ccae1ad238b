"""What an operator does besides what its schema declares."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from x2gen.ir.graph import Layer, Operand

Operands = Callable[[Layer], list[Operand]]


def operand(place: int) -> Operands:
    return lambda layer: [layer.args[place]]


@dataclass(frozen=True)
class Effects:
    acts: bool = False  # it matters even when nothing uses its outputs
    may_return: Operands | None = None  # these, or a view of them
    also_writes: Operands | None = None
    reshapes: bool = False  # it changes which memory a tensor names, not the memory
    changes_rank: bool = False


PURE = Effects()
ACTS = Effects(acts=True)
MAY_RETURN_INPUT = Effects(may_return=lambda layer: layer.args[:1])
RESHAPES = Effects(reshapes=True, changes_rank=True)
RESHAPES_IN_RANK = Effects(reshapes=True)
# For an operator that declares nothing.
UNSAFE = Effects(
    acts=True, may_return=lambda layer: [a for a in layer.args if a.type.is_mutable]
)
