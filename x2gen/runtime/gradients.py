"""Giving a result another gradient than the one that Paddle would derive."""

import paddle
from paddle import Tensor


def with_gradient_of(value: Tensor, stand_in: Tensor) -> Tensor:
    """Exactly `value`, but it is `stand_in` that is differentiated."""
    zero = stand_in.detach() - stand_in
    return value.detach() - zero.masked_fill(paddle.isnan(zero), 0.0)


def zero_where_finite(x: Tensor) -> Tensor:
    """With the gradient of `x`. An infinity stays, where `x - x.detach()` gives NaN."""
    return x - x.detach().masked_fill(~x.isfinite(), 0)


def first_order_change(x: Tensor) -> Tensor:
    """Zero, with the gradient of `x`, for a formula that holds to the first order.

    `roll` has no second derivative, so asking for one raises rather than misleads.
    """
    return (x - x.detach()).roll(0, 0)


def tied_together(*tensors: Tensor) -> list[Tensor]:
    """The same values, of which all have a gradient if one has.

    Some of Paddle's backward kernels crash when an operand or a result has none.
    """
    if all(x.stop_gradient for x in tensors):
        return list(tensors)
    zeros = [x.flatten()[:0].sum().astype(tensors[0].dtype) for x in tensors]
    zero = sum(zeros[1:], zeros[0])
    return [x - zero.astype(x.dtype) for x in tensors]


def as_factor(x: Tensor, other: Tensor) -> Tensor:
    """The gradient of a product fails if only a factor that is empty needs none."""
    is_alone = x.stop_gradient and not other.stop_gradient and paddle.in_dynamic_mode()
    if not is_alone or x.size:
        return x
    stand_in = x.detach()
    stand_in.stop_gradient = False
    return stand_in


def as_like_batches(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The gradient of a product fails if both have batch axes, but not equally many."""
    a, b = as_factor(a, b), as_factor(b, a)
    if a.ndim == b.ndim or min(a.ndim, b.ndim) < 3:
        return a, b
    added = list(range(abs(a.ndim - b.ndim)))
    return (a.unsqueeze(added), b) if a.ndim < b.ndim else (a, b.unsqueeze(added))
