"""What torch.nn's attention and transformer layers compute."""

import paddle
import paddle.nn.functional as F
from paddle import Tensor

from x2gen.runtime.activation import relu
from x2gen.runtime.attention import (
    additive_mask,
    attention_scores,
    scaled_dot_product_attention,
)
from x2gen.runtime.normalisation import normalise_features
from x2gen.runtime.promotion import widen, with_dtype
from x2gen.runtime.recurrent import affine
from x2gen.runtime.softmax import softmax


def split_heads(x: Tensor, num_heads: int) -> Tensor:
    """From [batch, length, features] to [batch, heads, length, features / heads]."""
    shape = [x.shape[0], x.shape[1], num_heads, x.shape[2] // num_heads]
    return x.reshape(shape).transpose([0, 2, 1, 3])


def append_key(x: Tensor, extra: Tensor) -> Tensor:
    """One more position, the same for every sequence of the batch."""
    return paddle.concat([x, extra.expand([x.shape[0], *extra.shape[1:]])], axis=2)


def float_mask(mask: Tensor) -> Tensor:
    """A trace lacks the step that turns a boolean mask into numbers, if it met none."""
    if mask.dtype == paddle.bool:
        raise TypeError(
            "this attention was traced with a float mask, not a boolean one"
        )
    return mask


def joint_mask(
    attn_mask: Tensor | None, padding_mask: Tensor | None, query: Tensor
) -> Tensor | None:
    """Both masks of a torch.nn layer as one that is added to the scores."""
    mask = None
    if attn_mask is not None:
        mask = additive_mask(attn_mask, query.dtype)
        if mask.ndim == 3:
            mask = mask.reshape([-1, query.shape[1], mask.shape[1], mask.shape[2]])
    if padding_mask is not None:
        padding = additive_mask(padding_mask, query.dtype).unsqueeze([-2, -3])
        mask = padding if mask is None else mask + padding
    return mask


def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    out_proj_weight: Tensor | None = None,
    out_proj_bias: Tensor | None = None,
    key_padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    is_causal: bool = False,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    dropout_p: float = 0.0,
    training: bool = False,
    batch_first: bool = False,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    bias_k: Tensor | None = None,
    bias_v: Tensor | None = None,
    add_zero_attn: bool = False,
    hides_future: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """torch.nn.MultiheadAttention: a boolean mask is True where it hides a key.

    `is_causal` only says what `attn_mask` holds, and `hides_future` needs no mask.
    Without `out_proj_weight` the heads are only joined, with the batch second.
    """
    dtype, is_batched = query.dtype, query.ndim == 3
    weights = [q_proj_weight, k_proj_weight, v_proj_weight]
    if in_proj_weight is not None and not use_separate_proj_weight:
        size = in_proj_weight.shape[1]
        weights = [in_proj_weight[i * size : (i + 1) * size] for i in range(3)]
    biases = [None] * 3 if in_proj_bias is None else in_proj_bias.chunk(3)
    projected = []
    for x, weight, bias in zip([query, key, value], weights, biases):
        if not (is_batched and batch_first):
            x = x.transpose([1, 0, 2]) if is_batched else x.unsqueeze(0)
        projected.append(split_heads(affine(x, weight, bias), num_heads))
    q, k, v = projected

    mask = joint_mask(attn_mask, key_padding_mask, q)
    extras = []
    if bias_k is not None and bias_v is not None:
        extras.append([split_heads(widen(b), num_heads) for b in (bias_k, bias_v)])
    if add_zero_attn:
        extras.append([paddle.zeros([1, num_heads, 1, k.shape[3]], k.dtype)] * 2)
    for extra_key, extra_value in extras:
        k, v = append_key(k, extra_key), append_key(v, extra_value)
        if mask is not None:
            mask = paddle.concat([mask, paddle.zeros_like(mask[..., :1])], axis=-1)

    dropout_p = dropout_p if training else 0.0
    shares = None
    if need_weights:
        shares = softmax(attention_scores(q, k, mask))
        if dropout_p > 0:
            shares = shares * F.dropout(paddle.ones_like(shares), dropout_p)
        out = paddle.matmul(shares, v)
        shares = with_dtype(shares.mean(1) if average_attn_weights else shares, dtype)
        shares = shares if is_batched else shares.squeeze(0)
    elif hides_future or (
        is_causal and attn_mask is not None and key_padding_mask is None
    ):
        out = scaled_dot_product_attention(q, k, v, None, dropout_p, is_causal=True)
    else:
        out = scaled_dot_product_attention(q, k, v, mask, dropout_p)
    is_second = is_batched and (out_proj_weight is None or not batch_first)
    out = out.transpose([2, 0, 1, 3] if is_second else [0, 2, 1, 3]).flatten(2)
    if out_proj_weight is not None:
        out = affine(out, out_proj_weight, out_proj_bias)
    out = with_dtype(out, dtype)
    return out if is_batched else out.squeeze(0), shares


def fused_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    num_head: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
) -> tuple[Tensor, Tensor | None]:
    """PyTorch's fused kernel: batch first, and all but 0 in the mask hides a key."""
    hidden = None if mask is None else mask.astype("bool")
    is_padding = mask_type == 1 and mask is not None and mask.ndim == 2
    return multi_head_attention(
        query,
        key,
        value,
        num_head,
        qkv_weight,
        qkv_bias,
        proj_weight,
        proj_bias,
        key_padding_mask=hidden if is_padding else None,
        attn_mask=None if is_padding else hidden,
        need_weights=need_weights,
        average_attn_weights=average_attn_weights,
        batch_first=True,
    )


class Ragged:
    """Stands for a nested tensor: the padded batch, and where its padding is."""

    def __init__(self, padded: Tensor, is_token: Tensor) -> None:
        self.padded, self.dtype = padded, padded.dtype
        # Only the count of a sequence's tokens matters, not their places.
        lengths = is_token.astype("int64").sum(1, keepdim=True)
        self.padding = paddle.arange(is_token.shape[1]) >= lengths

    def astype(self, dtype: paddle.dtype) -> "Ragged":
        return Ragged(self.padded.astype(dtype), ~self.padding)

    def filled(self, value: float) -> Tensor:
        filler = paddle.full([], value, widen(self.padded).dtype)
        out = paddle.where(self.padding.unsqueeze(-1), filler, widen(self.padded))
        return with_dtype(out, self.padded.dtype)


def encoder_layer(
    src: Tensor | Ragged,
    num_heads: int,
    attention: list[Tensor],
    norms: list[Tensor],
    feed_forward: list[Tensor],
    eps: float = 1e-05,
    use_gelu: bool = False,
    norm_first: bool = False,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor | Ragged:
    """PyTorch's fused encoder layer. Each list is two weights, each with its bias."""
    if isinstance(src, Ragged):
        x, mask, mask_type = src.padded, src.padding, 1
    else:
        x = src
    dtype, x = x.dtype, widen(x)
    shape, norms = [x.shape[-1]], [widen(tensor) for tensor in norms]

    y = normalise_features(x, shape, norms[0], norms[1], eps) if norm_first else x
    w_in, b_in, w_out, b_out = attention
    attended, _ = fused_attention(
        y, y, y, num_heads, w_in, b_in, w_out, b_out, mask, mask_type, False
    )
    x = x + attended
    x = x if norm_first else normalise_features(x, shape, norms[0], norms[1], eps)

    y = normalise_features(x, shape, norms[2], norms[3], eps) if norm_first else x
    y = affine(y, feed_forward[0], feed_forward[1])
    x = x + affine(F.gelu(y) if use_gelu else relu(y), *feed_forward[2:])
    x = x if norm_first else normalise_features(x, shape, norms[2], norms[3], eps)

    x = with_dtype(x, dtype)
    return Ragged(x, ~src.padding) if isinstance(src, Ragged) else x


def zero_padding(
    x: Tensor, padding_mask: Tensor | None, mask: Tensor | None, training: bool
) -> Tensor:
    """In inference, PyTorch's encoder skips trailing padding and leaves zeros there."""
    infers = x.stop_gradient and not training
    if padding_mask is None or mask is not None or x.ndim != 3 or not infers:
        return x
    batch = Ragged(x, ~padding_mask.astype("bool"))
    is_trailing = (batch.padding == padding_mask.astype("bool")).all()
    batch.padding = batch.padding & is_trailing
    return batch.filled(0.0)
