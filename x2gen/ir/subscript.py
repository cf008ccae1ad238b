"""`x[...]` with integers, slices, None and an ellipsis, as one layer.

The layer's arguments are the tensor, then the operands of its pattern in order: one
for an index, three for a slice. `x2gen::assign` has the value to store at the end.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from x2gen.ir.schema import made_schema

SUBSCRIPT = made_schema("x2gen::subscript", "self&")
ASSIGN = made_schema("x2gen::assign", "self!")

INDEX, SLICE, NEW_AXIS, REST = "index", "slice", "None", "..."
_OPERANDS = {INDEX: 1, SLICE: 3, NEW_AXIS: 0, REST: 0}

_Item = TypeVar("_Item")
Part = tuple[str, list[Any]]


def parts(
    pattern: Sequence[str], operands: Sequence[_Item]
) -> Iterator[tuple[str, list[_Item]]]:
    """Each part's kind, with its operands."""
    position = 0
    for kind in pattern:
        yield kind, list(operands[position : position + _OPERANDS[kind]])
        position += _OPERANDS[kind]
