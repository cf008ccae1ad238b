"""Embedding tables."""

from __future__ import annotations

from typing import Any

from x2gen.emitters.expression import Arg, F, equals
from x2gen.emitters.registry import Unsupported, emit, helper
from x2gen.emitters.spatial import is_real


# A sparse gradient has the same values as a dense one.
@emit("embedding", ignores="sparse")
def _embedding(weight: Arg, indices: Arg, padding_idx: Arg) -> Any:
    is_plain = is_real(weight) and equals(padding_idx, -1)
    return F.embedding(indices, weight) if is_plain else NotImplemented


helper("embedding", ignores="sparse")
helper("embedding_renorm")
helper("x2gen::embedding_bag", ignores="sparse")


@emit("embedding_bag _embedding_bag _embedding_bag_forward_only")
def _bag_with_bookkeeping(args: list[Arg]) -> Any:
    raise Unsupported("its results after the first depend on PyTorch's kernel")
