"""Writing by index tensors and masks, into a copy."""

from __future__ import annotations

from x2gen.emitters.registry import helper

helper("index_put _unsafe_index_put _index_put_impl", "index_put", ignores="unsafe")
helper("index_add index_copy index_fill index_reduce put masked_scatter")
helper("scatter_add scatter_reduce _unsafe_masked_index_put_accumulate")
helper("scatter.src scatter.reduce", "scatter")
helper("scatter.value scatter.value_reduce", "scatter_value")
helper("select_scatter slice_scatter diagonal_scatter")
