"""Type rules: the dtype and rank of an operator's results.

A wrong rule gives wrong code, so a rule says only what always holds.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from x2gen.emitters.rules import dtype, rank
from x2gen.ir.graph import Layer
from x2gen.ir.types import UNKNOWN, Facts

_INDICES = dtype.fixed("int64")


@dataclass(frozen=True)
class Result:
    """For a list, it describes every item."""

    of_dtype: dtype.Rule
    of_rank: rank.Rule
    others: tuple[Result, ...] = ()  # of the further outputs
    is_tuple: bool = False  # all of them are the items of one output

    def then(self, *others: Result) -> Result:
        return replace(self, others=others)

    def with_indices(self) -> Result:
        return self.then(Result(_INDICES, self.of_rank))

    @property
    def has_indices(self) -> bool:
        return bool(self.others) and self.others[0].of_dtype is _INDICES

    def facts(self, layer: Layer) -> list[Facts]:
        """One for each output."""
        count = len(layer.outputs[0].type.args if self.is_tuple else layer.outputs)
        found = [rule._own(layer) for rule in (self, *self.others)[:count]]
        found += [UNKNOWN] * (count - len(found))
        return [Facts(items=tuple(found))] if self.is_tuple else found

    def _own(self, layer: Layer) -> Facts:
        shape = self.of_rank(layer)
        return Facts(self.of_dtype(layer), shape.rank, shape.min_rank)


LIKE_INPUT = Result(dtype.same, rank.kept)
LIKE_INPUT_OR_ASKED = Result(dtype.asked_or(dtype.same), rank.kept)
FLOATING = Result(dtype.floating(dtype.same), rank.kept)
REAL_PART = Result(dtype.real, rank.kept)
PROMOTED = Result(dtype.promoted(), rank.broadcast)
BROADCAST_FLOATS = Result(dtype.of_floats, rank.broadcast)
PROMOTED_FLOATING = Result(dtype.floating(dtype.promoted()), rank.broadcast)
REARRANGED = Result(dtype.same, rank.unknown)
RESHAPED = Result(dtype.same, rank.sized)
