"""Comparisons and selection on operands whose dtypes are known only at run time."""

from typing import Any

import paddle

from x2gen.runtime.arithmetic import elementwise
from x2gen.runtime.promotion import DTYPE_PLACES, floating, promote, widen, with_dtype


def lt(x: Any, other: Any) -> paddle.Tensor:
    """`x < other`, for any mixture of dtypes."""
    return paddle.less_than(*promote(x, other))


def le(x: Any, other: Any) -> paddle.Tensor:
    """`x <= other`, for any mixture of dtypes."""
    return paddle.less_equal(*promote(x, other))


def gt(x: Any, other: Any) -> paddle.Tensor:
    """`x > other`, for any mixture of dtypes."""
    return paddle.greater_than(*promote(x, other))


def ge(x: Any, other: Any) -> paddle.Tensor:
    """`x >= other`, for any mixture of dtypes."""
    return paddle.greater_equal(*promote(x, other))


def eq(x: Any, other: Any) -> paddle.Tensor:
    """Exact equality. Paddle's `==` takes floats within 1e-15 for equal."""
    a, b = promote(x, other)
    category = DTYPE_PLACES[a.dtype][0]
    if category == 3:
        a, b = paddle.as_real(a), paddle.as_real(b)
        return ((a <= b) & (a >= b)).all(axis=-1)
    return (a <= b) & (a >= b) if category == 2 else a == b


def ne(x: Any, other: Any) -> paddle.Tensor:
    """Exact inequality. Paddle's `!=` takes floats within 1e-15 for equal."""
    return ~eq(x, other)


def equal(x: paddle.Tensor, other: paddle.Tensor) -> bool:
    """Whether the shapes and all the values are the same."""
    return list(x.shape) == list(other.shape) and bool(eq(x, other).all())


def isclose(
    x: paddle.Tensor,
    other: paddle.Tensor,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    equal_nan: bool = False,
) -> paddle.Tensor:
    """Unlike Paddle's, it broadcasts and takes every dtype."""
    a, b = widen(floating(x)), widen(floating(other))
    gap = (a - b).abs()
    close = eq(x, other) | (paddle.isfinite(gap) & (gap <= atol + rtol * b.abs()))
    return close | (paddle.isnan(a) & paddle.isnan(b)) if equal_nan else close


def allclose(
    x: paddle.Tensor,
    other: paddle.Tensor,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    equal_nan: bool = False,
) -> bool:
    """Unlike Paddle's, it broadcasts and gives a bool."""
    return bool(isclose(x, other, rtol, atol, equal_nan).all())


def where(
    condition: paddle.Tensor, x: Any, other: Any, signed: bool = False
) -> paddle.Tensor:
    """`paddle.where`, for any mixture of dtypes. If `signed`, it keeps -0."""
    mask = with_dtype(condition, paddle.bool)

    def choose(a: paddle.Tensor, b: paddle.Tensor) -> paddle.Tensor:
        if not signed or paddle.in_dynamic_mode():
            return paddle.where(mask, a, b)
        ones = paddle.ones_like(mask.astype(a.dtype) + a + b)  # Paddle would add zeros
        return paddle.where(mask & ones.astype("bool"), a * ones, b * ones)

    return elementwise(choose, x, other)


def true_indices(condition: paddle.Tensor) -> list[paddle.Tensor]:
    """One tensor of indices an axis. Paddle's `nonzero` rejects a 0-dim tensor."""
    mask = with_dtype(condition, paddle.bool)
    found = paddle.nonzero(mask if mask.ndim else mask.reshape([1]))
    return [found[:, axis].clone() for axis in range(max(mask.ndim, 1))]
