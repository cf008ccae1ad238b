"""Whether two of a graph's tensors have the same sizes, the free ones too."""

from __future__ import annotations

from typing import Any

from x2gen.deploy.worker.operators import (
    BY_ELEMENT,
    is_written,
    kind_of,
    made_by,
    maker_of,
    number_in,
)

_LIKE_OPERAND = BY_ELEMENT + "assign cast flatten scatter set_value_with_tensor".split()


def are_like(x: Any, y: Any) -> bool:
    return (x.dtype, x.ndim) == (y.dtype, y.ndim) and all(
        size_of(x, axis) == size_of(y, axis) for axis in range(x.ndim)
    )


def size_of(x: Any, axis: int) -> Any:
    """A number, or something that stands for the same free size wherever it is met."""
    op = maker_of(x)
    if x.shape[axis] >= 0:
        return x.shape[axis]
    if kind_of(op) in _LIKE_OPERAND and op.operand_source(0).ndim == x.ndim:
        return size_of(op.operand_source(0), axis)
    if kind_of(op) == "transpose":
        return size_of(op.operand_source(0), op.attrs()["perm"][axis])
    if kind_of(op) in ("reshape", "expand"):
        if stack := made_by(op.operand_source(1), "stack"):
            asked = maker_of(stack.operand_source(0)).operand_source(axis)
            item = made_by(asked, "slice")
            shape = item and made_by(item.operand_source(0), "shape64")
            start = item and number_in(item.operand_source(1))
            if shape and start and not is_written(asked):
                other = shape.operand_source(0)
                return size_of(other, start[0] % other.ndim)
    return x.hash(), axis
