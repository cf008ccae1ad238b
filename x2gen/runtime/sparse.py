"""Sparse tensors in coordinate form. Paddle's own have few kernels and no static form."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from x2gen.runtime.indexing import pick, within
from x2gen.runtime.promotion import cast, widen, with_dtype
from x2gen.runtime.scattering import index_put, write_rows


class Sparse:
    """Each column of `indices` is the place of a value. Values at one place add up."""

    def __init__(self, indices: Tensor, values: Tensor, shape: Sequence[int]) -> None:
        self.indices, self.values, self.shape = indices, values, list(shape)

    def astype(self, dtype: Any) -> "Sparse":
        return Sparse(self.indices, cast(self.values, dtype), self.shape)

    def transpose(self, first: int, second: int) -> "Sparse":
        order = list(range(len(self.shape)))
        order[first], order[second] = order[second], order[first]
        rows = [self.indices[axis] for axis in order[: self.indices.shape[0]]]
        return Sparse(paddle.stack(rows), self.values, [self.shape[n] for n in order])

    def places(self) -> list[Tensor]:
        rows = self.indices.unbind()
        return [within(row, size) for row, size in zip(rows, self.shape)]

    def to_dense(self) -> Tensor:
        blank = paddle.zeros(self.shape, self.values.dtype)
        return index_put(blank, self.places(), self.values, accumulate=True)

    def coalesce(self) -> "Sparse":
        """Each place once, in order."""
        if self.indices.shape[1] == 0:
            return self
        indices, groups = paddle.unique(self.indices, return_inverse=True, axis=1)
        blank = paddle.zeros(
            [indices.shape[1], *self.values.shape[1:]], self.values.dtype
        )
        return Sparse(
            indices, write_rows(blank, groups, self.values, "sum"), self.shape
        )


def sparse_tensor(
    indices: Tensor,
    values: Tensor,
    size: Sequence[int] | None = None,
    dtype: Any = None,
) -> Sparse:
    indices = with_dtype(indices, paddle.int64)
    if size is None:
        size = [*(indices.max(1) + 1).tolist(), *values.shape[1:]]
    return Sparse(indices, values if dtype is None else cast(values, dtype), size)


def sparse_product(a: Any, b: Any) -> Tensor:
    """`a @ b`, where one is a sparse matrix and the other a dense matrix or vector."""
    if isinstance(b, Sparse):
        product = sparse_product(b.transpose(0, 1), a.transpose(0, -1))
        return product.transpose(0, -1).clone()
    if len(a.shape) != 2 or b.ndim > 2:
        raise NotImplementedError("a sparse product of batches is not supported")
    rows, columns = a.places()
    terms = pick(widen(b), columns) * widen(a.values).reshape([-1] + [1] * (b.ndim - 1))
    blank = paddle.zeros([a.shape[0], *b.shape[1:]], terms.dtype)
    return with_dtype(write_rows(blank, rows, terms, "sum"), b.dtype)
