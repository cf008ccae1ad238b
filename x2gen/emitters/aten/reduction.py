"""Reductions and scans: sums, extremes, statistics and running totals."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from x2gen.emitters.aten.operands import converted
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
)
from x2gen.emitters.record import OnQuantised, Tag
from x2gen.emitters.registry import declare, helper, pure
from x2gen.emitters.rules import demands, dtype, rank, sizes
from x2gen.emitters.rules.effects import MAY_RETURN_INPUT
from x2gen.emitters.rules.results import LIKE_INPUT, REARRANGED, Result
from x2gen.ir.dtypes import COMPLEXES, REAL, WIDE
from x2gen.ir.graph import Layer

# Dtypes that a product keeps in both frameworks.
_UNWIDENED = ("int64", *REAL, *COMPLEXES)
_STEADY = ("int64", "float64", "complex128")  # those in which long sums do not drift
_INTEGERS = ("int32", "int64")


def _reduced(of_dtype: dtype.Rule) -> Result:
    return Result(of_dtype, rank.reduced)


def _truth_dtype(layer: Layer) -> str | None:
    own = dtype.same(layer)
    return own if own in (None, "uint8") else "bool"


def _extreme_dtype(layer: Layer) -> str | None:
    """With `other`, `max` is `maximum`."""
    return (dtype.promoted() if "other" in layer.named else dtype.same)(layer)


_EXTREME = _reduced(_extreme_dtype).with_indices()
_TOTAL = _reduced(dtype.asked_or(dtype.summed))
_MEAN = _reduced(dtype.asked_or(dtype.same))
_SPREAD = _reduced(dtype.real)
_PICKED = _reduced(dtype.same)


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
            return _over(getattr(converted(x, dtype), method), dim, keepdim)
        return NotImplemented

    return build


def _helper(name: str) -> Callable[..., Any]:
    def build(x: Arg, dim: Arg = None, keepdim: Arg = False, dtype: Arg = None) -> Expr:
        flags = {"keepdim": optional(keepdim, False), "dtype": optional(dtype)}
        return getattr(ops, name)(x, dim=axes(dim), **flags)

    return build


@pure.emit("sum", result=_TOTAL, role="total")
def _sum(x: Arg, dim: Arg = None, keepdim: Arg = False, dtype: Arg = None) -> Any:
    """In single precision Paddle's drifts, unless it is over all axes."""
    stock = _UNWIDENED if axes(dim) is OMIT else _STEADY
    return _method("sum", ("bool", "int32", *stock))(x, dim, keepdim, dtype)


pure.emit("sum", _helper("reduce_sum"))
pure.emit("prod", _method("prod", ("int64",)), result=_TOTAL)
pure.emit("prod", _helper("reduce_prod"))
pure.emit("nansum", _helper("nansum"), result=_TOTAL)
pure.emit("nanmean", _helper("nanmean"), result=_MEAN)
pure.emit(
    "logsumexp special_logsumexp",
    _helper("logsumexp"),
    result=_reduced(dtype.floating(dtype.same)),
)
pure.emit(
    "count_nonzero",
    lambda x, dim: x.astype("bool").sum(axis=axes(dim)),
    result=_reduced(dtype.fixed("int64")),
)
helper(
    "sum_to_size",
    aliases=True,
    effects=MAY_RETURN_INPUT,
    result=Result(dtype.of_floats, rank.sized),
)
pure.helper(
    "_grad_sum_to_size",
    "sum_to_size",
    aliases=True,
    result=Result(dtype.of_floats, rank.sized),
)


@pure.emit(
    "mean",
    result=_MEAN,
    quantised=OnQuantised.AVERAGES,
    role="mean",
)
def _mean(x: Arg, dim: Arg = None, keepdim: Arg = False, dtype: Arg = None) -> Expr:
    if dtype is None and dtype_of(x) in _STEADY:
        return _over(x.mean, dim, keepdim)
    return _helper("reduce_mean")(x, dim, keepdim, dtype)


def _truth(method: str) -> Callable[..., Any]:
    def build(x: Arg, dim: Arg = None, keepdim: Arg = False) -> Any:
        if dtype_of(x) in ("bool", *WIDE) and dim != []:
            return _over(getattr(x, method), dim, keepdim)
        return NotImplemented

    return build


pure.emit("all", _truth("all"), result=_reduced(_truth_dtype))
pure.helper("all", "reduce_all")
pure.emit("any", _truth("any"), result=_reduced(_truth_dtype))
pure.helper("any", "reduce_any")
pure.emit("_is_all_true", lambda x: x.all(), result=_PICKED)
pure.emit("_is_any_true", lambda x: x.any(), result=_PICKED)


def _extreme(kind: str) -> Callable[..., Expr]:
    def build(x: Arg, dim: Arg = None, keepdim: Arg = False) -> Expr:
        if dtype_of(x) in WIDE:
            return _over(getattr(x, kind), dim, keepdim)
        return _helper(f"a{kind}")(x, dim, keepdim)

    return build


def _place(kind: str) -> Callable[..., Expr]:
    """Paddle's own skips NaN, which only integers are sure not to hold."""

    def build(x: Arg, dim: Arg, keepdim: Arg) -> Expr:
        if dtype_of(x) in _INTEGERS and (has_axes(x) or equals(keepdim, False)):
            return _over(getattr(x, f"arg{kind}"), dim, keepdim)
        return _helper(f"arg{kind}")(x, dim, keepdim)

    return build


def _extreme_and_place(kind: str) -> Callable[..., Any]:
    def build(layer: Layer, x: Arg, dim: Arg, keepdim: Arg) -> Any:
        if dtype_of(x) in _INTEGERS:
            values = _extreme(kind)(x, dim, keepdim)
        elif all(output.uses for output in layer.outputs):
            return NotImplemented
        else:
            values = _helper(f"{kind}_values")(x, dim, keepdim)
        return values, _place(kind)(x, dim, keepdim)

    return build


pure.emit("amax", _extreme("max"), result=_PICKED)
pure.emit("amin", _extreme("min"), result=_PICKED)
pure.emit("max.", _extreme("max"), result=_EXTREME)
pure.emit("min.", _extreme("min"), result=_EXTREME)
pure.emit("argmax", _place("max"), result=_reduced(dtype.fixed("int64")))
pure.emit("argmin", _place("min"), result=_reduced(dtype.fixed("int64")))
pure.emit("max", _extreme_and_place("max"))
pure.emit("min", _extreme_and_place("min"))
pure.helper("max", "max_along")
pure.helper("min", "min_along")


@pure.emit("aminmax _aminmax", result=_PICKED.then(_PICKED))
def _extremes(x: Arg, dim: Arg = None, keepdim: Arg = False) -> tuple[Expr, Expr]:
    return _extreme("min")(x, dim, keepdim), _extreme("max")(x, dim, keepdim)


def _spread(name: str, with_mean: bool = False) -> Callable[..., Any]:
    def build(
        x: Arg,
        dim: Arg = None,
        unbiased: Arg = True,
        correction: Arg = None,
        keepdim: Arg = False,
    ) -> Any:
        if correction is None:
            correction = int(unbiased) if is_constant(unbiased) else unbiased
        flags = {
            "correction": optional(correction, 1),
            "keepdim": optional(keepdim, False),
        }
        spread = getattr(ops, name)(x, dim=axes(dim), **flags)
        return (spread, _mean(x, dim, keepdim)) if with_mean else spread

    return build


pure.emit(
    "var",
    _spread("variance"),
    result=_SPREAD,
    role="variance",
)
pure.emit("std", _spread("deviation"), result=_SPREAD)
pure.emit("var_mean", _spread("variance", with_mean=True), result=_SPREAD.then(_MEAN))
pure.emit("std_mean", _spread("deviation", with_mean=True), result=_SPREAD.then(_MEAN))
declare("std std_mean", role="std mean")
declare("var_mean", role="variance mean")
pure.helper("cov", "covariance", result=Result(dtype.of_floats, rank.unknown))
pure.helper(
    "corrcoef", "correlation", result=Result(dtype.floating(dtype.same), rank.unknown)
)
pure.helper("median", "median_along", result=_PICKED.with_indices())
pure.helper("median.")
pure.emit(
    "nanmedian",
    lambda x, dim, keepdim: ops.median_along(x, dim, keepdim, skip_nan=True),
    result=_PICKED.with_indices(),
)
pure.emit("nanmedian.", lambda x: ops.median(x, skip_nan=True))
pure.helper("mode", "mode_along", result=_PICKED.with_indices())
pure.helper("quantile", result=REARRANGED)


@pure.emit("nanquantile", result=REARRANGED)
def _nanquantile(x: Arg, q: Arg, dim: Arg, keepdim: Arg, interpolation: Arg) -> Expr:
    return ops.quantile(x, q, dim, keepdim, interpolation, skip_nan=True)


@pure.emit("cumsum")
def _cumsum(x: Arg, dim: Arg, dtype: Arg) -> Any:
    if dtype is None and dtype_of(x) in ("bool", "int32", *_STEADY):
        return cast(x, "int64" if dtype_of(x) == "bool" else None).cumsum(axis=dim)
    return converted(x, dtype).cumsum(axis=dim) if dtype in _STEADY else NotImplemented


@pure.emit("cumprod")
def _cumprod(x: Arg, dim: Arg) -> Any:
    return x.cumprod(dim) if dtype_of(x) in _STEADY and has_axes(x) else NotImplemented


def _differenced_dtype(layer: Layer) -> str | None:
    ends = [end for end in layer.args[3:] if end.type.kind != "none"]
    own = dtype.same(layer)
    return own if all(end.facts.dtype == own for end in ends) else None


pure.helper("cumsum cumprod", result=Result(dtype.asked_or(dtype.summed), rank.kept))
pure.helper("cummax cummin", result=LIKE_INPUT.with_indices())
pure.helper("logcumsumexp _logcumsumexp", result=LIKE_INPUT)
pure.helper("diff", result=Result(_differenced_dtype, rank.kept))
pure.helper(
    "trapezoid trapz", "trapezoid", result=Result(dtype.of_floats, rank.unknown)
)
pure.helper("cumulative_trapezoid", result=Result(dtype.of_floats, rank.at_least(1)))
pure.helper("gradient", "numerical_gradient", result=Result(dtype.of_floats, rank.kept))
declare("sum mean", tags=Tag.FORGETS)
declare("sum", demands=demands.has_axes("dim"))
declare(
    "mean var std var_mean std_mean",
    demands=demands.each(demands.has_axes("dim"), demands.fractions),
)
declare(
    "sum mean var std amax amin max min argmax argmin logsumexp all any",
    sizes=sizes.reduced,
)
declare("cumsum", sizes=sizes.along)
