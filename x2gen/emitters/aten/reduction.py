"""Reductions and scans: sums, extremes, statistics and running totals."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from x2gen.emitters.expression import (
    OMIT,
    Arg,
    Expr,
    cast,
    dtype_of,
    equals,
    has_axes,
    is_constant,
    ops,
    optional,
    paddle,
)
from x2gen.emitters.registry import emit, helper
from x2gen.ir.dtypes import COMPLEXES, REAL, WIDE

# Dtypes that a product keeps in both frameworks.
_UNWIDENED = ("int64", *REAL, *COMPLEXES)


def axes(dim: Arg) -> Arg:
    """`dim` at its shortest, left out where it means every axis."""
    if dim is None or equals(dim, []):
        return OMIT
    return dim[0] if isinstance(dim, list) and len(dim) == 1 else dim


def _over(function: Expr, dim: Arg, keepdim: Arg) -> Expr:
    return function(axis=axes(dim), keepdim=optional(keepdim, False))


def _method(method: str, dtypes: tuple[str, ...]) -> Callable[..., Any]:
    """Paddle's method, for a tensor known to be of one of `dtypes`."""

    def build(x: Arg, dim: Arg = None, keepdim: Arg = False, dtype: Arg = None) -> Any:
        summed = dtype_of(x) if dtype is None else dtype
        if summed in dtypes and (dtype is None or dtype in _UNWIDENED):
            return _over(getattr(cast(x, dtype), method), dim, keepdim)
        return NotImplemented

    return build


def _helper(name: str) -> Callable[..., Any]:
    def build(x: Arg, dim: Arg = None, keepdim: Arg = False, dtype: Arg = None) -> Expr:
        flags = {"keepdim": optional(keepdim, False), "dtype": optional(dtype)}
        return getattr(ops, name)(x, dim=axes(dim), **flags)

    return build


emit("sum", _method("sum", ("bool", "int32", *_UNWIDENED)))
emit("sum", _helper("reduce_sum"))
emit("prod", _method("prod", ("int64",)))
emit("prod", _helper("reduce_prod"))
emit("nansum", _helper("nansum"))
emit("nanmean", _helper("nanmean"))
emit("logsumexp special_logsumexp", _helper("logsumexp"))
emit("count_nonzero", lambda x, dim: x.astype("bool").sum(axis=axes(dim)))
helper("sum_to_size _grad_sum_to_size", "sum_to_size", aliases=True)


@emit("mean")
def _mean(x: Arg, dim: Arg = None, keepdim: Arg = False, dtype: Arg = None) -> Expr:
    if is_constant(dtype) and dtype in (None, *REAL, *COMPLEXES):
        return _over(cast(x, dtype).mean, dim, keepdim)
    return ops.widened(paddle.mean, cast(x, dtype), dim, keepdim)


def _truth(method: str) -> Callable[..., Any]:
    def build(x: Arg, dim: Arg = None, keepdim: Arg = False) -> Any:
        if dtype_of(x) in ("bool", *WIDE) and dim != []:
            return _over(getattr(x, method), dim, keepdim)
        return NotImplemented

    return build


emit("all", _truth("all"))
helper("all", "reduce_all")
emit("any", _truth("any"))
helper("any", "reduce_any")
emit("_is_all_true", lambda x: x.all())
emit("_is_any_true", lambda x: x.any())


def _extreme(kind: str) -> Callable[..., Expr]:
    def build(x: Arg, dim: Arg = None, keepdim: Arg = False) -> Expr:
        if dtype_of(x) in WIDE:
            return _over(getattr(x, kind), dim, keepdim)
        return _helper(f"a{kind}")(x, dim, keepdim)

    return build


def _place(kind: str, plain: tuple[str, ...] = WIDE) -> Callable[..., Expr]:
    def build(x: Arg, dim: Arg, keepdim: Arg) -> Expr:
        if dtype_of(x) in plain and (has_axes(x) or equals(keepdim, False)):
            return _over(getattr(x, f"arg{kind}"), dim, keepdim)
        return _helper(f"arg{kind}")(x, dim, keepdim)

    return build


def _extreme_and_place(kind: str) -> Callable[..., Any]:
    def build(x: Arg, dim: Arg, keepdim: Arg) -> Any:
        if dtype_of(x) not in WIDE:
            return NotImplemented
        return _extreme(kind)(x, dim, keepdim), _place(kind)(x, dim, keepdim)

    return build


emit("amax max.", _extreme("max"))
emit("amin min.", _extreme("min"))
# Paddle's own skip NaN, which only integers are sure not to hold.
emit("argmax", _place("max", ("int32", "int64")))
emit("argmin", _place("min", ("int32", "int64")))
emit("max", _extreme_and_place("max"))
emit("min", _extreme_and_place("min"))
helper("max", "max_along")
helper("min", "min_along")


@emit("aminmax _aminmax")
def _extremes(x: Arg, dim: Arg = None, keepdim: Arg = False) -> tuple[Expr, Expr]:
    return _extreme("min")(x, dim, keepdim), _extreme("max")(x, dim, keepdim)


def _spread(method: str, name: str, with_mean: bool = False) -> Callable[..., Any]:
    def build(
        x: Arg,
        dim: Arg = None,
        unbiased: Arg = True,
        correction: Arg = None,
        keepdim: Arg = False,
    ) -> Any:
        if correction is None:
            correction = int(unbiased) if is_constant(unbiased) else unbiased
        kept = optional(keepdim, False)
        is_stock = is_constant(correction) and correction in (0, 1)
        if is_stock and dtype_of(x) in REAL and has_axes(x):
            flag = optional(bool(correction), True)
            spread = getattr(x, method)(axis=axes(dim), unbiased=flag, keepdim=kept)
        else:
            given = optional(correction, 1)
            spread = getattr(ops, name)(
                x, dim=axes(dim), correction=given, keepdim=kept
            )
        return (spread, _mean(x, dim, keepdim)) if with_mean else spread

    return build


emit("var", _spread("var", "variance"))
emit("std", _spread("std", "deviation"))
emit("var_mean", _spread("var", "variance", with_mean=True))
emit("std_mean", _spread("std", "deviation", with_mean=True))
helper("cov", "covariance")
helper("corrcoef", "correlation")
helper("median", "median_along")
helper("median.")
emit(
    "nanmedian",
    lambda x, dim, keepdim: ops.median_along(x, dim, keepdim, skip_nan=True),
)
emit("nanmedian.", lambda x: ops.median(x, skip_nan=True))
helper("mode", "mode_along")
helper("quantile")


@emit("nanquantile")
def _nanquantile(x: Arg, q: Arg, dim: Arg, keepdim: Arg, interpolation: Arg) -> Expr:
    return ops.quantile(x, q, dim, keepdim, interpolation, skip_nan=True)


@emit("cumsum")
def _cumsum(x: Arg, dim: Arg, dtype: Arg) -> Any:
    if dtype is None and dtype_of(x) in ("bool", *WIDE):
        return cast(x, "int64" if dtype_of(x) == "bool" else None).cumsum(axis=dim)
    return cast(x, dtype).cumsum(axis=dim) if dtype in _UNWIDENED else NotImplemented


@emit("cumprod")
def _cumprod(x: Arg, dim: Arg) -> Any:
    return (
        x.cumprod(dim) if dtype_of(x) in _UNWIDENED and has_axes(x) else NotImplemented
    )


helper("cumsum cumprod cummax cummin logcumsumexp _logcumsumexp diff")
helper("trapezoid trapz", "trapezoid")
helper("cumulative_trapezoid")
helper("gradient", "numerical_gradient")
