"""Attention, and the fused kernels of torch.nn's transformer layers."""

from __future__ import annotations

import math

from x2gen.emitters.emitter import Unsupported
from x2gen.emitters.expression import Arg, Expr, name, ops, optional
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import dtype, inputs, rank, sizes
from x2gen.emitters.rules.results import LIKE_INPUT, Result
from x2gen.emitters.rules.sizing import (
    HEAD_SIZE,
    HEADS,
    Dims,
    Numeral,
    Sizes,
    Sizing,
    Unseen,
    Untraceable,
)
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer
from x2gen.ir.types import Facts


def _projected_dtype(layer: Layer) -> str | None:
    known = next((w.facts.dtype for w in layer.parameters.values()), None)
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
_alike.helper(
    "x2gen::float_mask",
    aliases=True,
    rewrite=lambda x: x.args[0] if x.args[0].facts.dtype in dtypes.FLOATS else None,
)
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


def _attended_sizes(call: Sizing) -> Sizes:
    query, key, value = (call.dims(name, 2) for name in ("query", "key", "value"))
    head_size = call.found.scaled[call.layer] = call.equal(query[-1], key[-1])
    call.equal(key[-2], value[-2])
    if call.setting("enable_gqa", False):  # the keys have fewer heads
        call.split(sizes.measured(query[-3] // call.equal(key[-3], value[-3])))
        key, value = (dims.spliced(-3, query[-3]) for dims in (key, value))
    batch = call.broadcast(*(d.resized(*d.sizes[:-2]) for d in (query, key, value)))
    call.mark(HEAD_SIZE, head_size)
    if len(batch.sizes) > 1:
        call.mark(HEADS, batch[-1])
    # Paddle raises on a mask that does not fit, so one of unknown sizes pins nothing.
    if call.has("attn_mask") and isinstance(mask := call.take("attn_mask"), Dims):
        scores = (*batch.sizes, query[-2], key[-2])
        for own, size in zip(mask.sizes[::-1], scores[::-1]):
            if (own.value or 0) > 1:
                call.equal(own, size)
    if call.has("scale"):
        scale, width = call.take("scale"), head_size.value
        is_usual = bool(width) and isinstance(scale, Numeral)
        is_usual = is_usual and math.isclose(
            scale.value**2 * (width or 0), 1, rel_tol=1e-12
        )
        is_usual = is_usual and scale.value > 0 and call.is_in_method
        call.found.defaults.append(
            (call.layer, call.place("scale") or 0, is_usual, head_size)
        )
        if not is_usual:
            call.operand(scale)
    return batch.resized(*batch.sizes, query[-2], value[-1])


def _multi_head_sizes(call: Sizing) -> Sizes:
    if not call.has("in_proj_weight") or call.has("bias_k"):
        raise Untraceable
    given = [call.dims(name, 2) for name in ("query", "key", "value")]
    packed = call.weight("in_proj_weight", "out_features", "in_features")
    width = call.equal(packed[1], *(dims[-1] for dims in given))
    if call.has("out_proj_weight"):
        out = call.weight("out_proj_weight", "out_features", "in_features")
        call.equal(width, *out.sizes)
    biases = (name for name in ("in_proj_bias", "out_proj_bias") if call.has(name))
    call.tie(width, packed[0], *(call.weight(b, "out_features")[0] for b in biases))
    if call.has("embed_dim_to_check"):
        call.take("embed_dim_to_check")
    heads = call.size("num_heads")
    call.split(heads, width // heads)
    call.mark(HEAD_SIZE, width // heads)
    call.pin(*(size for dims in given for size in dims.sizes[:-1]))
    result = given[0].spliced(-1, width)
    if call.setting("batch_first", False) and not call.has("out_proj_weight"):
        result = result.resized(*call.dims("query", 3).sizes[-2:-4:-1], width)
    return result, Unseen([heads])


def _padded_sizes(call: Sizing) -> Sizes:
    for place in range(1, len(call.args)):
        call.take(place)
    return call.dims()


declare("x2gen::zero_padding x2gen::float_mask", sizes=_padded_sizes)
declare("scaled_dot_product_attention", sizes=_attended_sizes)
declare("x2gen::multi_head_attention", sizes=_multi_head_sizes)
