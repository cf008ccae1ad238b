"""Writing by index tensors and masks, into a copy."""

from __future__ import annotations

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import dtype
from x2gen.emitters.rules.results import LIKE_INPUT, Result
from x2gen.ir.graph import Layer
from x2gen.ir.types import Facts

_writes = pure.of(result=LIKE_INPUT)


def _with_mask(layer: Layer) -> Facts:
    x, mask = (arg.facts for arg in layer.args[:2])
    least = max(x.min_rank, mask.min_rank)
    return Facts(None, None if None in (x.rank, mask.rank) else least, least)


_writes.helper(
    "index_put _unsafe_index_put _index_put_impl", "index_put", ignores="unsafe"
)
_writes.helper("index_add index_copy index_fill index_reduce put")
_writes.helper("scatter_add scatter_reduce _unsafe_masked_index_put_accumulate")
_writes.helper("scatter.src scatter.reduce", "scatter")
_writes.helper("scatter.value scatter.value_reduce", "scatter_value")
_writes.helper("select_scatter slice_scatter diagonal_scatter")
pure.helper("masked_scatter", result=Result(dtype.same, _with_mask))
declare("index_put", tags=Tag.FORGETS, filler="values")
