"""Embedding tables."""

import paddle
import paddle.nn.functional as F
from paddle import nn

from x2gen.runtime.promotion import widen, widen_half, with_dtype
from x2gen.runtime.windows import has_no_elements, without_wrapping


def embedding(
    weight: paddle.Tensor,
    indices: paddle.Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
) -> paddle.Tensor:
    """`padding_idx` stops the gradient, but gives the stored row, not Paddle's zeros."""
    if has_no_elements(indices):
        return paddle.zeros([*indices.shape, *weight.shape[1:]], weight.dtype)
    indices = without_wrapping(indices)
    if not weight.is_floating_point():
        rows = paddle.index_select(widen(weight), indices.reshape([-1]))
        return with_dtype(rows.reshape([*indices.shape, -1]), weight.dtype)
    rows = F.embedding(
        indices, widen_half(weight), scale_grad_by_freq=scale_grad_by_freq
    )
    return with_dtype(with_fixed_padding(rows, indices, padding_idx), weight.dtype)


def with_fixed_padding(
    rows: paddle.Tensor, indices: paddle.Tensor, padding_idx: int
) -> paddle.Tensor:
    if padding_idx < 0 or rows.stop_gradient:
        return rows
    return paddle.where((indices == padding_idx).unsqueeze(-1), rows.detach(), rows)


def embedding_renorm(
    x: paddle.Tensor, indices: paddle.Tensor, max_norm: float, norm_type: float
) -> paddle.Tensor:
    """The table, with each of the indexed rows shrunk to `max_norm` if it is longer."""
    if has_no_elements(indices):
        return x.clone()
    used = paddle.unique(paddle.where(indices < 0, indices + x.shape[0], indices))
    table = widen_half(x)
    rows = paddle.index_select(table, without_wrapping(used))
    norms = paddle.linalg.vector_norm(rows, norm_type, axis=1, keepdim=True)
    rows = paddle.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    return with_dtype(paddle.scatter(table, used, rows), x.dtype)


def embedding_bag(
    weight: paddle.Tensor,
    indices: paddle.Tensor,
    offsets: paddle.Tensor,
    mode: str,
    per_sample_weights: paddle.Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
    scale_grad_by_freq: bool = False,
) -> paddle.Tensor:
    """The sum, mean or max of each bag's rows; zeros for an empty bag."""
    count = offsets.shape[0] - include_last_offset
    if count == 0 or has_no_elements(indices):
        return paddle.zeros([count, weight.shape[1]], weight.dtype)
    rows = embedding(widen_half(weight), indices, -1, scale_grad_by_freq)
    if per_sample_weights is not None:
        rows = rows * widen_half(per_sample_weights).unsqueeze(1)
    places = paddle.arange(indices.shape[0], dtype=offsets.dtype)
    bags = paddle.searchsorted(offsets, places, right=True) - 1
    if padding_idx is not None:
        # What belongs to no bag goes into one more, which is cut off.
        is_padding = indices == padding_idx % weight.shape[0]
        bags = paddle.where(is_padding, paddle.full_like(bags, count), bags)
    places = places.astype("int64")

    def reduced(values: paddle.Tensor, how: str) -> paddle.Tensor:
        return paddle.geometric.send_u_recv(values, places, bags, how, count + 1)

    if mode == "max" and not rows.stop_gradient:
        # Of equal values only the first takes the gradient.
        is_less = rows < reduced(rows.detach(), "max").gather(bags)
        order = places.unsqueeze(1) + is_less.astype("int64") * indices.shape[0]
        is_first = order == reduced(order, "min").gather(bags)
        rows = paddle.where(is_first, rows, rows.detach())
    out = reduced(rows, mode)
    return with_dtype(out[:count], weight.dtype)


class Embedding(nn.Embedding):
    """Raises on the index -1, and gives the stored row for `padding_idx`, not zeros."""

    def __init__(self, *sizes: int, padding_idx: int = -1, **settings: bool) -> None:
        # Paddle 3.2 would zero the row even where `LazyGuard` gave the table no memory.
        super().__init__(*sizes, weight_attr=nn.initializer.Normal(), **settings)
        self._padding_idx = padding_idx
        if padding_idx >= 0 and self.weight._is_initialized():
            with paddle.no_grad():
                self.weight[padding_idx] = 0

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return embedding(self.weight, x, self._padding_idx, self._scale_grad_by_freq)


class ColumnEmbedding(nn.Layer):
    """Its weight has a column for each token, as the `Linear` that shares it needs."""

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int = -1
    ) -> None:
        super().__init__()
        shape = [embedding_dim, num_embeddings]
        self.weight = self.create_parameter(shape, nn.initializer.Normal())
        self.padding_idx = padding_idx
        if padding_idx >= 0 and self.weight._is_initialized():
            with paddle.no_grad():
                self.weight[:, padding_idx] = 0

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        shape = [*x.shape, self.weight.shape[0]]
        if has_no_elements(x):
            return paddle.zeros(shape, self.weight.dtype)
        columns = self.weight.index_select(without_wrapping(x).reshape([-1]), 1)
        rows = columns.transpose([1, 0]).clone().reshape(shape)
        return with_fixed_padding(rows, x, self.padding_idx)
