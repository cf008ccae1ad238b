"""Views: the same elements under another shape or order of axes."""

from __future__ import annotations

from x2gen.emitters.expression import (
    Arg,
    Expr,
    equals,
    has_axes,
    is_constant,
    is_tensor,
    kind_of,
    ops,
    optional,
    paddle,
)
from x2gen.emitters.registry import emit, helper
from x2gen.ir.graph import Layer


def _viewable(layer: Layer, x: Arg) -> Expr:
    """Paddle's `reshape` and `flatten` copy a 0-dim tensor."""
    return ops.at_least(x, 1) if layer.must_alias and not has_axes(x) else x


@emit("view. _unsafe_view reshape _reshape_alias _reshape_from_tensor", aliases=True)
def _reshape(layer: Layer, args: list[Arg]) -> Expr:
    return _viewable(layer, args[0]).reshape(args[1])


@emit("view_as reshape_as", aliases=True)
def _reshape_as(layer: Layer, x: Arg, other: Arg) -> Expr:
    return _viewable(layer, x).reshape(other.shape)


emit("unflatten", lambda x, dim, sizes: ops.unflatten(x, dim, sizes), aliases=True)
emit("unsqueeze", lambda x, dim: x.unsqueeze(dim), aliases=True)
emit("permute", lambda x, dims: x.transpose(dims), aliases=True)
emit("t", lambda x: x.t(), aliases=True)
emit("numpy_T", lambda x: x.T, aliases=True)
emit("mT", lambda x: x.mT if has_axes(x) else ops.matrix_transpose(x), aliases=True)
emit("mH adjoint matrix_H", lambda x: ops.adjoint(x))
emit("mH adjoint matrix_H", lambda x: ops.adjoint_view(x), aliases=True)
emit("alias", lambda x: x, aliases=True)
emit("_shape_as_tensor", lambda x: paddle.shape(ops.widen(x)))

# Paddle's operators take any layout, and its `contiguous` unties a view from its base.
emit("contiguous", lambda x: x)
helper("contiguous", aliases=True)
emit("ravel", lambda x: x.flatten())
emit("ravel", lambda x: ops.at_least(ops.contiguous(x), 1).flatten(), aliases=True)

# Paddle's `expand` copies.
emit("expand broadcast_to", lambda x, size: x.expand(size))
emit("expand_as", lambda x, other: x.expand(other.shape))
helper("broadcast_tensors")
helper("x2gen::expand_contiguous", aliases=True)


@emit("flatten", aliases=True)
def _flatten(layer: Layer, x: Arg, start_dim: Arg, end_dim: Arg) -> Expr:
    x = _viewable(layer, x)
    if equals(end_dim, -1):
        return x.flatten(optional(start_dim, 0))
    return x.flatten(start_dim, end_dim)


@emit("squeeze", aliases=True)
def _squeeze(x: Arg, dim: Arg = None) -> Expr:
    if isinstance(dim, Expr) and dim.static_type.kind == "list":
        return ops.squeeze_axes(x, dim)
    return x if equals(dim, []) else x.squeeze(optional(dim))


@emit("transpose swapaxes swapdims", aliases=True)
def _swap(args: list[Arg]) -> Expr:
    x, *axes = args
    if has_axes(x) or any(is_constant(axis) and axis not in (0, -1) for axis in axes):
        return x.transpose(*axes)
    return ops.swap_axes(x, *axes)


@emit("movedim moveaxis", aliases=True)
def _move(x: Arg, source: Arg, destination: Arg) -> Expr:
    if has_axes(x) and kind_of(source) == "int":
        return x.moveaxis(source, destination)
    return ops.move_axes(x, source, destination)


@emit("atleast_1d atleast_2d atleast_3d", aliases=True)
def _at_least(layer: Layer, x: Arg) -> Expr:
    rank = int(layer.kernel[-2])
    if not is_tensor(x):
        return ops.each_at_least(x, rank)
    return x if x.facts.min_rank >= rank else ops.at_least(x, rank)


@emit("narrow", aliases=True)
def _narrow(x: Arg, dim: Arg, start: Arg, length: Arg) -> Expr:
    if not is_constant([dim, start]) or start < 0:
        return ops.narrow(x, dim, start.item() if is_tensor(start) else start, length)
    part = slice(start or None, start + length if start else length)
    whole = [slice(None)] * (dim if dim >= 0 else -dim - 1)
    key = (*whole, part) if dim >= 0 else (..., part, *whole)
    return x[key if len(key) > 1 else part]


@emit("diagonal linalg_diagonal", aliases=True)
def _diagonal(x: Arg, offset: Arg, dim1: Arg, dim2: Arg) -> Expr:
    return x.diagonal(
        offset=optional(offset, 0), axis1=optional(dim1, 0), axis2=optional(dim2, 1)
    )


helper("select", "select_along", aliases=True)
helper("slice", "slice_along", aliases=True)
