"""Attention, and the fused kernels of torch.nn's transformer layers."""

from __future__ import annotations

from x2gen.emitters.expression import Arg, Expr, ops, optional
from x2gen.emitters.registry import Unsupported, emit, helper

helper("scaled_dot_product_attention")
helper("_scaled_dot_product_flash_attention_for_cpu", "attention_with_logsumexp")
helper("_native_multi_head_attention", "fused_attention", ignores="embed_dim")
helper("x2gen::multi_head_attention", ignores="embed_dim_to_check")
helper("x2gen::zero_padding")
emit(
    "_nested_tensor_from_mask",
    lambda t, mask: ops.Ragged(t, mask),
    ignores="mask_check",
)
emit("to_padded_tensor", lambda x, padding: x.filled(padding), ignores="output_size")


@emit("_transformer_encoder_layer_fwd")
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


@emit("x2gen::old_zero_padding")
def _old_zero_padding(x: Arg, padding_mask: Arg) -> Expr:
    if padding_mask is not None:
        raise Unsupported(
            "a TransformerEncoder scripted before PyTorch 2.1 does not record what it "
            "gives at padded positions: script it again, or trace it"
        )
    return x
