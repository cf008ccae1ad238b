"""Scaled dot-product attention."""

import math

import paddle
import paddle.nn.functional as F
from paddle import Tensor

from x2gen.runtime.promotion import widen, with_dtype


def additive_mask(mask: Tensor, dtype: paddle.dtype) -> Tensor:
    """What a mask adds to the scores. A boolean one is True where it hides a key."""
    if mask.dtype != paddle.bool:
        return with_dtype(mask, dtype)
    return paddle.where(
        mask, paddle.full([], -math.inf, dtype), paddle.zeros([], dtype)
    )


def attention_scores(
    query: Tensor,
    key: Tensor,
    mask: Tensor | None = None,
    is_causal: bool = False,
    scale: float | None = None,
) -> tuple[Tensor, Tensor | None]:
    """The masked scores and, under a mask, which queries see any key at all."""
    if scale is None:
        scale = 1 / query.shape[-1] ** 0.5
    scores = paddle.matmul(query * scale, key, transpose_y=True)
    if is_causal:
        shape = [query.shape[-2], key.shape[-2]]
        scores = scores + paddle.triu(paddle.full(shape, -math.inf, scores.dtype), 1)
    if mask is None:
        return scores, None
    bias = additive_mask(~mask if mask.dtype == paddle.bool else mask, scores.dtype)
    visible = bias != -math.inf
    if is_causal:
        visible = visible & (paddle.tril(paddle.ones(shape)) > 0)
    sees = visible.any(-1, keepdim=True)
    # A row of -inf would give NaN, in the gradient too.
    return scores + paddle.where(sees, bias, paddle.zeros([], bias.dtype)), sees


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """On [..., length, features]. A query whose keys are all masked gives zeros."""
    dtype = query.dtype
    query, key, value = widen(query), widen(key), widen(value)
    if enable_gqa:
        key, value = share_heads(key, query), share_heads(value, query)
    scores, sees = attention_scores(query, key, attn_mask, is_causal, scale)
    weights = F.softmax(scores)
    if dropout_p > 0:
        weights = F.dropout(weights, dropout_p)
    out = paddle.matmul(weights, value)
    if sees is not None:
        out = out * sees.astype(out.dtype)
    return with_dtype(out, dtype)


def share_heads(x: Tensor, query: Tensor) -> Tensor:
    """Repeat each head of keys or values for its group of query heads."""
    return x.repeat_interleave(query.shape[-3] // x.shape[-3], axis=x.ndim - 3)


def attention_with_logsumexp(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    is_causal: bool = False,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, Tensor]:
    """PyTorch's CPU flash kernel, which also gives the log of each row's divisor."""
    key, value = share_heads(widen(key), query), share_heads(widen(value), query)
    out = scaled_dot_product_attention(
        query, key, value, attn_mask, is_causal=is_causal, scale=scale
    )
    scores, sees = attention_scores(widen(query), key, attn_mask, is_causal, scale)
    total = paddle.logsumexp(scores, -1, keepdim=True)
    if sees is not None:
        total = total * sees.astype(total.dtype)
    return out, total.squeeze(-1)
