"""Embedding tables."""

from __future__ import annotations

from collections.abc import Iterator

from x2gen.emitters.emitter import first_only
from x2gen.emitters.expression import Arg, Expr, code, is_constant, ops, optional
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import declare, pure, stock
from x2gen.emitters.rules import dtype, inputs, rank
from x2gen.emitters.rules.results import LIKE_INPUT, Result
from x2gen.emitters.rules.sizing import VOCABULARY, Sizes, Sizing
from x2gen.emitters.rules.stock import Usage
from x2gen.ir.graph import Layer
from x2gen.ir.program import Setting, Stock

# A sparse gradient has the same values as a dense one.
pure.helper(
    "embedding",
    ignores="sparse",
    result=Result(dtype.same, rank.like("indices", 1)),
    tags=Tag.DENSE_RESULT,
    module="Embedding",
    role="embedding",
)
pure.helper("embedding_renorm", result=LIKE_INPUT)

_BOOKKEEPING = Result(dtype.promoted(1, 3), rank.at_least(1))


@pure.emit(
    "embedding_bag _embedding_bag _embedding_bag_forward_only",
    ignores="sparse",
    result=Result(dtype.same, rank.exactly(2)).then(*[_BOOKKEEPING] * 3),
    tags=Tag.SHORT_FORM,
)
def _embedding_bag(
    layer: Layer,
    weight: Arg,
    indices: Arg,
    offsets: Arg,
    scale_grad_by_freq: Arg,
    mode: Arg,
    per_sample_weights: Arg,
    include_last_offset: Arg,
    padding_idx: Arg = None,
) -> Expr:
    if layer.kernel != "aten::embedding_bag" and padding_idx == -1:
        padding_idx = None
    modes = ("sum", "mean", "max")
    bags = ops.embedding_bag(
        weight,
        indices,
        offsets,
        mode=(modes if is_constant(mode) else code(modes))[mode],
        per_sample_weights=optional(per_sample_weights),
        include_last_offset=optional(include_last_offset, False),
        padding_idx=optional(padding_idx),
        scale_grad_by_freq=optional(scale_grad_by_freq, False),
    )
    return first_only(layer, bags)


@stock("Embedding", "embedding")
def _embedding_layer(usage: Usage) -> Stock | None:
    """A sparse gradient has the same values as a dense one."""
    weight, padding = usage.weight("weight"), usage.attrs["padding_idx"]
    if not weight or len(weight.shape) != 2:
        return None
    settings = [
        Setting("num_embeddings", weight.shape[0], follows=("weight", 0)),
        Setting("embedding_dim", weight.shape[1], follows=("weight", 1)),
        Setting("padding_idx", padding if padding >= 0 else None, None),
        Setting("scale_grad_by_freq", usage.attrs["scale_grad_by_freq"], False),
    ]
    turned = Stock("ops.ColumnEmbedding", settings[:3], transposed=("weight",))
    is_scaled = usage.attrs["scale_grad_by_freq"]
    return Stock("ops.Embedding", settings, turned=None if is_scaled else turned)


def _ids(asked: inputs.Asked) -> Iterator[inputs.Guess]:
    for table in asked.weights[:1]:
        rows = table.shape[0] if table.shape[0] > 2 else table.shape[0] - 1
        bounds = (0, rows if asked.argument == "indices" else 0)
        for shape in [(inputs.BATCH, inputs.LENGTH), (inputs.BATCH,)]:
            yield inputs.Guess(shape, "int64", bounds)


declare("embedding embedding_bag _embedding_bag", takes=inputs.Takes(_ids))
declare("embedding_renorm", takes=inputs.Takes(_ids, keeps_sizes=True))


def _looked_up_sizes(call: Sizing) -> Sizes:
    """Where the code computes the indices, it may rely on the number of rows."""
    table = call.weight("weight", "num_embeddings", "embedding_dim")
    indices, call.found.scaled[call.layer] = call.dims("indices"), table[-1]
    if indices.is_given and 2 * call.setting("padding_idx") < (table[0].value or 0):
        call.mark(VOCABULARY, table[0])
    else:
        call.pin(table[0])
    return indices.resized(*indices.sizes, *table.sizes[1:])


declare("embedding", sizes=_looked_up_sizes)
