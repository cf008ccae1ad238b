"""Writing by index tensors and masks. Each helper returns a changed copy."""

import math
from collections.abc import Sequence

import paddle

from x2gen.runtime.comparison import eq
from x2gen.runtime.gradients import with_gradient_of, zero_where_finite
from x2gen.runtime.indexing import (
    check_mask,
    clamped_indices,
    flat_positions,
    flattened,
    index_place,
    indexed_axes,
    nonzero,
    row_numbers,
    take,
    within,
)
from x2gen.runtime.promotion import widen, with_dtype
from x2gen.runtime.shape import (
    at_least,
    broadcast_tensors,
    is_empty,
    select_along,
    slice_along,
)


def write_rows(
    x: paddle.Tensor,
    rows: paddle.Tensor,
    values: paddle.Tensor,
    reduce: str | None = None,
    include_self: bool = True,
) -> paddle.Tensor:
    """`x[rows] = values` on a copy, or the `reduce` of all that a row receives."""
    if is_empty(values) and values.stop_gradient:
        return x.clone()
    values = with_dtype(values, x.dtype)
    if is_empty(values):  # it still gets an empty gradient
        return with_dtype(widen(x) - widen(values).sum(), x.dtype)
    if x.is_complex() and reduce != "prod":
        parts = x.clone().as_real(), rows, values.clone().as_real()
        return write_rows(*parts, reduce, include_self).as_complex()
    wide, values = widen(x), widen(values)
    learns = paddle.in_dynamic_mode() and not (x.stop_gradient and values.stop_gradient)
    if reduce is None and learns:  # `scatter` has no second derivative
        written = wide.index_put((rows,), values)
    elif reduce is None:
        written = paddle.scatter(wide, rows, values)
    elif reduce in ("amax", "amin"):
        written = extreme_rows(wide, rows, values, reduce, include_self)
    else:
        if not include_self:
            blank = paddle.full_like(values, 1 if reduce == "prod" else 0)
            wide = write_rows(wide, rows, blank)
        if x.is_complex():
            written = multiplied_in_turn(wide, rows, values)
        elif reduce == "prod":
            written = multiplied_rows(wide, rows, values)
        else:
            written = wide.index_add(rows, 0, values)
    if reduce == "mean":
        counts = paddle.full([x.shape[0]], int(include_self), "int64")
        counts = counts.index_add(rows, 0, paddle.ones_like(rows)).clip(min=1)
        counts = counts.reshape([-1] + [1] * (x.ndim - 1)).astype(wide.dtype)
        if x.is_floating_point():
            written = written / counts
        else:  # the sum wraps around first
            written = widen(with_dtype(written, x.dtype)) // counts
    return with_dtype(written, x.dtype)


def combined_rows(
    x: paddle.Tensor, rows: paddle.Tensor, values: paddle.Tensor, reduce: str
) -> paddle.Tensor:
    places = rows.reshape([-1] + [1] * (x.ndim - 1)).expand(values.shape)
    return x.put_along_axis(places, values, 0, reduce)


def count_in_rows(
    own: paddle.Tensor, rows: paddle.Tensor, received: paddle.Tensor
) -> paddle.Tensor:
    return own.astype("int32").index_add(rows, 0, received.astype("int32"))


def multiplied_rows(
    x: paddle.Tensor, rows: paddle.Tensor, values: paddle.Tensor
) -> paddle.Tensor:
    """Zeros are multiplied in last, since Paddle's gradient divides by each factor."""
    plain = combined_rows(x.detach(), rows, values.detach(), "mul")
    if x.stop_gradient and values.stop_gradient:
        return plain
    own, received = ~x.astype("bool"), ~values.astype("bool")
    factors = x.masked_fill(own, 1), rows, values.masked_fill(received, 1)
    zeros = count_in_rows(own, rows, received)
    zero = x.masked_fill(~own, 0).index_add(rows, 0, values.masked_fill(~received, 0))
    last = zero.masked_fill(zeros == 0, 1).masked_fill(zeros > 1, 0)
    product = combined_rows(*factors, "mul") * last
    return paddle.where(plain == 0, with_gradient_of(plain, product), product)


def multiplied_in_turn(
    x: paddle.Tensor, rows: paddle.Tensor, values: paddle.Tensor
) -> paddle.Tensor:
    """For complex numbers: each round gives every row at most one factor."""
    while not is_empty(rows):
        places = paddle.arange(rows.shape[0])
        last = paddle.scatter(paddle.zeros([x.shape[0]], "int64"), rows, places)
        is_now = last.gather(rows) == places
        now, later = is_now.nonzero()[:, 0], (~is_now).nonzero()[:, 0]
        x = x * write_rows(paddle.ones_like(x), rows.gather(now), values.gather(now))
        rows, values = rows.gather(later), values.gather(later)
    return x


def extreme_rows(
    x: paddle.Tensor,
    rows: paddle.Tensor,
    values: paddle.Tensor,
    reduce: str,
    include_self: bool,
) -> paddle.Tensor:
    """Keeps NaN, and shares the gradient evenly among ties. Paddle does neither."""
    start = x if include_self else paddle.scatter(x, rows, values)
    best = combined_rows(start, rows, values, reduce).detach()
    if not x.is_floating_point():
        return best
    best = best.masked_fill(
        count_in_rows(start.isnan(), rows, values.isnan()) > 0, math.nan
    )
    if x.stop_gradient and values.stop_gradient:
        return best
    own, received = eq(x, best), eq(values, best.gather(rows))
    ties = count_in_rows(own, rows, received).astype(x.dtype)
    own, received = own | best.isnan(), received | best.isnan().gather(rows)
    # Each is 0 or not finite, so that a sum of ties does not overflow.
    x, values = zero_where_finite(x), zero_where_finite(values)
    total = x if include_self else paddle.scatter(x, rows, paddle.zeros_like(values))
    total = total.masked_fill(~own, 0).index_add(
        rows, 0, values.masked_fill(~received, 0)
    )
    share = total / ties.masked_fill(ties == 0, math.nan)
    return paddle.where(best.isfinite(), best - (share.detach() - share), share)


def filled_where(
    x: paddle.Tensor, mask: paddle.Tensor, value: complex | paddle.Tensor
) -> paddle.Tensor:
    value = widen(with_dtype(value, x.dtype))
    return with_dtype(paddle.where(mask, value, widen(x)), x.dtype)


def index_put(
    x: paddle.Tensor,
    indices: Sequence[paddle.Tensor | None],
    values: paddle.Tensor | float,
    accumulate: bool = False,
) -> paddle.Tensor:
    """A copy after `x[a, :, b] = values`, for the indices `[a, None, b]`."""
    values, mask = with_dtype(values, x.dtype), indices[0]
    is_fill = len(indices) == 1 and not (values.ndim or accumulate)
    if is_fill and mask is not None and mask.dtype == paddle.bool:
        check_mask(x, mask, 0)
        mask = mask.reshape([*mask.shape] + [1] * (x.ndim - mask.ndim))
        return filled_where(x, mask, values)
    axes, columns = indexed_axes(x, indices)
    shape, start = list(columns[0].shape), index_place(axes)
    others = [axis for axis in range(x.ndim) if axis not in axes]
    order = axes + others
    moved, kept = x.transpose(order), [x.shape[axis] for axis in others]
    for _ in range(values.ndim - len(shape) - len(kept)):
        values = values.squeeze(0)
    values = values.expand(kept[:start] + shape + kept[start:])
    own = range(len(shape))
    values = values.moveaxis([start + axis for axis in own], list(own))
    rows = row_numbers(moved, 0, columns)
    written = write_rows(
        flattened(moved, 0, len(axes) - 1),
        rows,
        values.reshape([rows.shape[0], *kept]),
        "sum" if accumulate else None,
    )
    back = [order.index(axis) for axis in range(x.ndim)]
    return in_order(written.reshape(moved.shape), back)


def in_order(x: paddle.Tensor, axes: list[int]) -> paddle.Tensor:
    """Transposed and contiguous, since PyTorch's result may be viewed and written."""
    return x if axes == sorted(axes) else x.transpose(axes).clone()


def unsafe_masked_index_put_accumulate(
    x: paddle.Tensor,
    mask: paddle.Tensor,
    indices: Sequence[paddle.Tensor | None],
    values: paddle.Tensor,
) -> paddle.Tensor:
    """Adds `values` where `mask` is set; elsewhere the index may be out of range."""
    if is_empty(x):
        return x.clone()
    values = paddle.where(mask, values, paddle.zeros([], values.dtype))
    return index_put(x, clamped_indices(x, indices), values, accumulate=True)


def index_reduce(
    x: paddle.Tensor,
    dim: int,
    index: paddle.Tensor,
    source: paddle.Tensor,
    reduce: str | None,
    include_self: bool = True,
) -> paddle.Tensor:
    """Combines the slices of `source` into those of `x` that `index` names."""
    base, source = at_least(x, 1), at_least(source, 1)
    order = list(range(base.ndim))
    order[0], order[dim] = order[dim], order[0]
    rows = within(index.flatten(), base.shape[dim])
    written = write_rows(
        base.transpose(order), rows, source.transpose(order), reduce, include_self
    )
    return in_order(written, order).reshape(x.shape)


def index_add(
    x: paddle.Tensor,
    dim: int,
    index: paddle.Tensor,
    source: paddle.Tensor,
    alpha: complex = 1,
) -> paddle.Tensor:
    """Also takes `alpha`, 0-dim tensors and any dtype."""
    if alpha != 1:
        source = widen(source) * widen(with_dtype(alpha, x.dtype))
    return index_reduce(x, dim, index, source, "sum")


def index_copy(
    x: paddle.Tensor, dim: int, index: paddle.Tensor, source: paddle.Tensor
) -> paddle.Tensor:
    """Puts the slices of `source` in place of those that `index` names."""
    return index_reduce(x, dim, index, source, None)


def index_fill(
    x: paddle.Tensor, dim: int, index: paddle.Tensor, value: complex | paddle.Tensor
) -> paddle.Tensor:
    """Also takes 0-dim tensors, negative indices and any dtype."""
    size = at_least(x, 1).shape[dim]
    rows = within(index.flatten(), size, wraps=True)
    named = write_rows(paddle.zeros([size], "int64"), rows, paddle.ones_like(rows)) > 0
    shape = [size if axis == dim % x.ndim else 1 for axis in range(x.ndim)]
    return filled_where(x, named.reshape(shape), value)


def put(
    x: paddle.Tensor,
    index: paddle.Tensor,
    source: paddle.Tensor,
    accumulate: bool = False,
) -> paddle.Tensor:
    """Writes at positions of the flattened tensor."""
    flat = flattened(x)
    rows = within(index.flatten(), flat.shape[0], wraps=True)
    written = write_rows(flat, rows, flattened(source), "sum" if accumulate else None)
    return written.reshape(x.shape)


def scatter_reduce(
    x: paddle.Tensor,
    dim: int,
    index: paddle.Tensor,
    src: paddle.Tensor,
    reduce: str | None,
    include_self: bool = True,
) -> paddle.Tensor:
    """`put_along_axis` that never broadcasts, for any dtype and rank."""
    if is_empty(index):
        return write_rows(x, index, src.flatten()[:0])
    if src.ndim:
        src = src[tuple([slice(size) for size in at_least(index, 1).shape])]
    synonyms = {"add": "sum", "multiply": "prod", "max": "amax", "min": "amin"}
    reduce = reduce and synonyms.get(reduce, reduce)
    rows = flat_positions(x, dim, index).flatten()
    written = write_rows(flattened(x), rows, flattened(src), reduce, include_self)
    return written.reshape(x.shape)


def scatter(
    x: paddle.Tensor,
    dim: int,
    index: paddle.Tensor,
    src: paddle.Tensor,
    reduce: str | None = None,
) -> paddle.Tensor:
    """The inverse of `gather`. Paddle's `scatter` writes whole rows."""
    return scatter_reduce(x, dim, index, src, reduce)


def scatter_value(
    x: paddle.Tensor,
    dim: int,
    index: paddle.Tensor,
    value: complex,
    reduce: str | None = None,
) -> paddle.Tensor:
    """`scatter` of one number."""
    src = with_dtype(value, x.dtype).expand(index.shape)
    return scatter_reduce(x, dim, index, src, reduce)


def scatter_add(
    x: paddle.Tensor, dim: int, index: paddle.Tensor, src: paddle.Tensor
) -> paddle.Tensor:
    """`scatter` that sums all that an element receives."""
    return scatter_reduce(x, dim, index, src, "sum")


def masked_scatter(
    x: paddle.Tensor, mask: paddle.Tensor, source: paddle.Tensor
) -> paddle.Tensor:
    """Both `x` and `mask` broadcast, and any dtype will do."""
    x, mask = broadcast_tensors([x, mask])
    places = nonzero(mask.flatten())
    return put(x, places, take(source, paddle.arange(places.shape[0])))


def element_numbers(x: paddle.Tensor) -> paddle.Tensor:
    """Each element's position in the flattened tensor, in the shape of `x`."""
    return paddle.arange(x.flatten().shape[0]).reshape(x.shape)


def select_scatter(
    x: paddle.Tensor, src: paddle.Tensor, dim: int, index: int
) -> paddle.Tensor:
    """Takes any dtype, and has a gradient."""
    return put(x, select_along(element_numbers(x), dim, index), src)


def slice_scatter(
    x: paddle.Tensor,
    src: paddle.Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> paddle.Tensor:
    """Takes any dtype, and has a gradient."""
    places = slice_along(paddle.arange(x.shape[dim]), 0, start, end, step)
    return index_copy(x, dim, places, src)


def diagonal_scatter(
    x: paddle.Tensor, src: paddle.Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> paddle.Tensor:
    """Takes any dtype, and has a gradient."""
    return put(x, element_numbers(x).diagonal(offset, dim1, dim2), src)
