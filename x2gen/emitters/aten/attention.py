"""Attention, and the fused kernels of torch.nn's transformer layers."""

from __future__ import annotations

from x2gen.emitters.emitter import Unsupported
from x2gen.emitters.expression import Arg, Expr, name, ops, optional
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import dtype, inputs, rank
from x2gen.emitters.rules.results import LIKE_INPUT, Result
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer
from x2gen.ir.types import Facts


def _projected_dtype(layer: Layer) -> str | None:
    known = layer.named["out_proj_weight"].facts.dtype
    return known if known in dtypes.REAL else None


def _accumulated_dtype(layer: Layer) -> str | None:
    known = dtype.same(layer)
    return "float32" if known in dtypes.HALVES else known


def _shares_dtype(layer: Layer) -> str | None:
    """Unless the weights are asked for, there is no tensor."""
    return dtype.same(layer) if layer.attrs.get("need_weights") else None


def _query_rank(layer: Layer) -> Facts:
    return Facts(None, layer.named["query"].facts.rank, 2)


pure.helper(
    "scaled_dot_product_attention",
    result=Result(dtype.either_operand, rank.at_least(2)),
    role="attention",
)
pure.helper(
    "_scaled_dot_product_flash_attention_for_cpu",
    "attention_with_logsumexp",
    result=LIKE_INPUT.then(Result(_accumulated_dtype, rank.plus(-1))),
)
pure.helper(
    "_native_multi_head_attention",
    "fused_attention",
    ignores="embed_dim",
    result=LIKE_INPUT.then(Result(_shares_dtype, rank.unknown)),
)
pure.helper(
    "x2gen::multi_head_attention",
    ignores="embed_dim_to_check",
    result=Result(_projected_dtype, _query_rank, is_tuple=True),
)
_alike = pure.of(result=LIKE_INPUT)
_alike.helper("x2gen::zero_padding")
pure.emit(
    "x2gen::padding_of",
    lambda x: x.padding,
    result=Result(dtype.fixed("bool"), rank.exactly(2)),
)
pure.emit(
    "_nested_tensor_from_mask_left_aligned",
    lambda t, mask: name("bool")((ops.Ragged(t, mask).padding != mask).all()),
)
_alike.emit(
    "_nested_tensor_from_mask",
    lambda t, mask: ops.Ragged(t, mask),
    ignores="mask_check",
)
_alike.emit(
    "to_padded_tensor", lambda x, padding: x.filled(padding), ignores="output_size"
)


@_alike.emit("_transformer_encoder_layer_fwd")
def _encoder_layer(args: list[Arg]) -> Expr:
    src, _, num_heads, *attention, use_gelu, norm_first, eps = args[:10]
    mask, mask_type = args[18:]
    return ops.encoder_layer(
        src,
        num_heads,
        attention=attention,
        norms=args[10:14],
        feed_forward=args[14:18],
        eps=optional(eps, 1e-5),
        use_gelu=optional(use_gelu, False),
        norm_first=optional(norm_first, False),
        mask=optional(mask),
        mask_type=optional(mask_type),
    )


@_alike.emit("x2gen::old_zero_padding")
def _old_zero_padding(x: Arg, padding_mask: Arg) -> Expr:
    if padding_mask is not None:
        raise Unsupported(
            "a TransformerEncoder scripted before PyTorch 2.1 does not record what it "
            "gives at padded positions: script it again, or trace it"
        )
    return x


declare("scaled_dot_product_attention", takes=inputs.MIXES)
declare(
    "_native_multi_head_attention _transformer_encoder_layer_fwd",
    takes=inputs.weighted(inputs.tokens),
)
declare(
    "_native_multi_head_attention _transformer_encoder_layer_fwd _nested_tensor_from_mask",
    tags=Tag.FAST_PATH,
)
declare(
    "_transformer_encoder_layer_fwd to_padded_tensor x2gen::padding_of",
    tags=Tag.TAKES_NESTED,
)
