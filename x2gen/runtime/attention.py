"""Scaled dot-product attention."""

import math

import paddle
import paddle.nn.functional as F
from paddle import Tensor

from x2gen.runtime.gradients import as_like_batches
from x2gen.runtime.promotion import widen, with_dtype
from x2gen.runtime.reduction import steady_sum
from x2gen.runtime.softmax import softmax_or_zero


def additive_mask(mask: Tensor, dtype: paddle.dtype, shows: bool = False) -> Tensor:
    """What a mask adds to the scores. A boolean one is True where it hides or `shows` a key."""
    if mask.dtype != paddle.bool:
        return with_dtype(mask, dtype)
    shown = (mask if shows else ~mask).astype(dtype)
    return (shown - 1) / shown  # 0 or -inf, in far less time than `where` takes


def attention_scores(
    query: Tensor,
    key: Tensor,
    mask: Tensor | None = None,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    if scale is None:
        scale = 1 / query.shape[-1] ** 0.5
    scores = paddle.matmul(*as_like_batches(query * scale, key), transpose_y=True)
    if is_causal:
        is_later = paddle.triu(paddle.ones([query.shape[-2], key.shape[-2]]), 1) > 0
        scores = paddle.where(
            is_later, paddle.full([], -math.inf, scores.dtype), scores
        )
    if mask is None:
        return scores
    return scores + additive_mask(mask, scores.dtype, shows=True)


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
    weights = softmax_or_zero(attention_scores(query, key, attn_mask, is_causal, scale))
    if dropout_p > 0:
        weights = weights * F.dropout(paddle.ones_like(weights), dropout_p)
    return with_dtype(paddle.matmul(*as_like_batches(weights, value)), dtype)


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
    scores = attention_scores(widen(query), key, attn_mask, is_causal, scale).detach()
    peak = scores.max(-1, keepdim=True)
    total = steady_sum((scores - peak).exp(), -1, True).log() + peak
    return out, total.masked_fill(peak == -math.inf, 0.0).squeeze(-1)
