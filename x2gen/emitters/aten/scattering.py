"""Writing by index tensors and masks, into a copy."""

from __future__ import annotations

from x2gen.emitters.registry import pure
from x2gen.emitters.rules.results import LIKE_INPUT

pure.helper(
    "index_put _unsafe_index_put _index_put_impl",
    "index_put",
    ignores="unsafe",
    result=LIKE_INPUT,
)
pure.helper(
    "index_add index_copy index_fill index_reduce put masked_scatter", result=LIKE_INPUT
)
pure.helper(
    "scatter_add scatter_reduce _unsafe_masked_index_put_accumulate", result=LIKE_INPUT
)
pure.helper("scatter.src scatter.reduce", "scatter", result=LIKE_INPUT)
pure.helper("scatter.value scatter.value_reduce", "scatter_value")
pure.helper("select_scatter slice_scatter diagonal_scatter")
