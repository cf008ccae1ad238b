"""What the emitters of convolutions, pools and normalisations ask of their arguments."""

from __future__ import annotations

from x2gen.emitters.expression import (
    OMIT,
    Arg,
    Expr,
    dtype_of,
    is_constant,
    ops,
    optional,
    rank_of,
)
from x2gen.ir import dtypes
from x2gen.ir.windows import compact, spread


def is_real(x: Arg) -> bool:
    """Whether a tensor is known to have a dtype that all of Paddle's kernels take."""
    return dtype_of(x) in dtypes.REAL


def in_paddle(function: Expr, x: Arg, **options: Arg) -> Expr:
    """Paddle's own function, which has no kernel for half precision."""
    if is_real(x):
        return function(x, **options)
    return ops.widened(function, x, **options)


def is_real_batch(x: Arg, axes: int) -> bool:
    return is_real(x) and rank_of(x) == axes + 2


def each_axis(values: Arg, axes: int) -> Arg:
    """A list whose length tells a helper how many axes there are."""
    is_listed = not isinstance(values, Expr)
    return spread(values, axes) if is_listed else ops.per_axis(values, axes)


def setting(values: Arg, default: int | None = None) -> Arg:
    """A per-axis argument at its shortest; left out if it is empty or the default."""
    if not is_constant(values):
        return values
    return optional(compact(spread(values, 1)), default) if values != [] else OMIT
