"""Views: the same elements under another shape or order of axes."""

from __future__ import annotations

from x2gen.emitters.emitter import needs_second_derivative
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
from x2gen.emitters.record import OnQuantised, Tag, Undo
from x2gen.emitters.registry import declare, emit, helper, pure, stock
from x2gen.emitters.rules import demands, dtype, rank, regrouping, sizes
from x2gen.emitters.rules.effects import MAY_RETURN_INPUT
from x2gen.emitters.rules.results import LIKE_INPUT, REARRANGED, RESHAPED, Result
from x2gen.emitters.rules.stock import Usage
from x2gen.ir.graph import (
    Const,
    Layer,
    Operand,
    const,
    fixed_items,
    item_facts,
    producer,
)
from x2gen.ir.program import Setting, Stock
from x2gen.ir.subscript import INDEX, NEW_AXIS, SLICE, Part
from x2gen.ir.types import Facts

_turned = pure.of(result=LIKE_INPUT, tags=Tag.PERMUTES | Tag.SAME_OBJECT)


def _viewed_dtype(layer: Layer) -> str | None:
    return None if "dtype" in layer.named else dtype.same(layer)


def _widest(layer: Layer) -> Facts:
    items = item_facts(layer.args[0])
    least = max(facts.min_rank for facts in items)
    return Facts(None, None if any(f.rank is None for f in items) else least, least)


def _viewable(layer: Layer, x: Arg) -> Expr:
    """Paddle's `reshape` and `flatten` copy a 0-dim tensor."""
    return ops.at_least(x, 1) if layer.must_alias and not has_axes(x) else x


@pure.emit(
    "view.",
    aliases=True,
    result=Result(_viewed_dtype, rank.sized),
    tags=Tag.SAME_OBJECT,
    quantised=OnQuantised.MOVES,
)
@pure.emit(
    "reshape",
    aliases=True,
    result=RESHAPED,
    tags=Tag.SAME_OBJECT | Tag.VIEW_IF_DENSE,
    quantised=OnQuantised.MOVES,
)
@emit(
    "_unsafe_view",
    aliases=True,
    effects=MAY_RETURN_INPUT,
    result=RESHAPED,
    tags=Tag.SAME_OBJECT,
)
@pure.emit("_reshape_alias _reshape_from_tensor", aliases=True, result=RESHAPED)
def _reshape(layer: Layer, args: list[Arg]) -> Expr:
    return _viewable(layer, args[0]).reshape(args[1])


@pure.emit(
    "view_as",
    aliases=True,
    result=Result(dtype.same, rank.like("other")),
    tags=Tag.SAME_OBJECT,
)
@pure.emit(
    "reshape_as",
    aliases=True,
    result=Result(dtype.same, rank.like("other")),
    tags=Tag.SAME_OBJECT | Tag.VIEW_IF_DENSE,
)
def _reshape_as(layer: Layer, x: Arg, other: Arg) -> Expr:
    return _viewable(layer, x).reshape(other.shape)


pure.emit(
    "unflatten",
    lambda x, dim, sizes: ops.unflatten(x, dim, sizes),
    aliases=True,
    result=Result(dtype.same, rank.unflattened),
    tags=Tag.SAME_OBJECT,
    quantised=OnQuantised.MOVES,
)
pure.emit(
    "unsqueeze",
    lambda x, dim: x.unsqueeze(dim),
    aliases=True,
    result=Result(dtype.same, rank.plus(1)),
    quantised=OnQuantised.MOVES,
    subscript=lambda layer: (NEW_AXIS, []),
)
pure.emit(
    "permute",
    lambda x, dims: x.transpose(dims),
    aliases=True,
    result=RESHAPED,
    tags=Tag.PERMUTES,
    quantised=OnQuantised.MOVES,
)
_turned.emit("t", lambda x: x.t(), aliases=True, quantised=OnQuantised.MOVES)
_turned.emit("numpy_T", lambda x: x.T, aliases=True)
_turned.emit(
    "mT", lambda x: x.mT if has_axes(x) else ops.matrix_transpose(x), aliases=True
)
pure.emit(
    "mH adjoint matrix_H",
    lambda x: ops.adjoint(x),
    result=LIKE_INPUT,
    tags=Tag.PERMUTES,
)
pure.emit("mH adjoint matrix_H", lambda x: ops.adjoint_view(x), aliases=True)
pure.emit(
    "alias",
    lambda x: x,
    aliases=True,
    result=LIKE_INPUT,
    tags=Tag.SAME_OBJECT | Tag.MAY_BE_NO_STEP,
    rewrite=lambda layer: None if layer.must_alias else layer.args[0],
)
pure.emit(
    "_shape_as_tensor",
    lambda x: paddle.shape(ops.widen(x)),
    result=Result(dtype.fixed("int64"), rank.exactly(1)),
)

# Paddle's operators take any layout, and its `contiguous` unties a view from its base.
pure.emit(
    "contiguous",
    lambda x: x,
    result=LIKE_INPUT,
    tags=Tag.PACKS
    | Tag.VIEW_IF_DENSE
    | Tag.DENSE_RESULT
    | Tag.FRAGILE_VIEW
    | Tag.MAY_BE_NO_STEP,
    quantised=OnQuantised.MOVES,
    rewrite=lambda layer: None if layer.must_alias else layer.args[0],
)
pure.helper("contiguous", aliases=True)
pure.emit(
    "ravel",
    lambda x: x.flatten(),
    result=Result(dtype.same, rank.exactly(1)),
    tags=Tag.VIEW_IF_DENSE | Tag.FRAGILE_VIEW,
)
pure.emit("ravel", lambda x: ops.at_least(ops.contiguous(x), 1).flatten(), aliases=True)

# Paddle's `expand` copies.
pure.emit(
    "expand broadcast_to",
    lambda x, size: x.expand(size),
    result=RESHAPED,
    tags=Tag.EXPANDS | Tag.FRAGILE_VIEW,
    quantised=OnQuantised.MOVES,
)
pure.emit(
    "expand_as",
    lambda x, other: x.expand(other.shape),
    result=Result(dtype.same, rank.like("other")),
    tags=Tag.FRAGILE_VIEW,
)
helper(
    "broadcast_tensors",
    effects=MAY_RETURN_INPUT,
    result=Result(dtype.same, _widest),
    tags=Tag.FRAGILE_VIEW,
)
pure.helper("x2gen::expand_contiguous", aliases=True, result=RESHAPED)


@pure.emit(
    "flatten",
    aliases=True,
    result=Result(dtype.same, rank.flattened),
    tags=Tag.VIEW_IF_DENSE | Tag.KEEPS_OBJECT,
    quantised=OnQuantised.MOVES,
)
def _flatten(layer: Layer, x: Arg, start_dim: Arg, end_dim: Arg) -> Expr:
    x = _viewable(layer, x)
    if needs_second_derivative(layer):
        return ops.flattened(x, start_dim, end_dim)
    if equals(end_dim, -1):
        return x.flatten(optional(start_dim, 0))
    return x.flatten(start_dim, end_dim)


@pure.emit(
    "squeeze",
    aliases=True,
    result=REARRANGED,
    tags=Tag.SAME_OBJECT,
    quantised=OnQuantised.MOVES,
)
def _squeeze(x: Arg, dim: Arg = None) -> Expr:
    if isinstance(dim, Expr) and dim.static_type.kind == "list":
        return ops.squeeze_axes(x, dim)
    return x if equals(dim, []) else x.squeeze(optional(dim))


@_turned.emit("transpose swapaxes swapdims", aliases=True, quantised=OnQuantised.MOVES)
def _swap(args: list[Arg]) -> Expr:
    x, *axes = args
    if has_axes(x) or any(is_constant(axis) and axis not in (0, -1) for axis in axes):
        return x.transpose(*axes)
    return ops.swap_axes(x, *axes)


@_turned.emit("movedim moveaxis", aliases=True)
def _move(x: Arg, source: Arg, destination: Arg) -> Expr:
    if has_axes(x) and kind_of(source) == "int":
        return x.moveaxis(source, destination)
    return ops.move_axes(x, source, destination)


def _axes_wanted(layer: Layer) -> Facts:
    return rank.raised_to(int(layer.kernel[-2]))(layer)


@emit(
    "atleast_1d atleast_2d atleast_3d",
    aliases=True,
    effects=MAY_RETURN_INPUT,
    result=Result(dtype.same, _axes_wanted),
)
def _at_least(layer: Layer, x: Arg) -> Expr:
    rank = int(layer.kernel[-2])
    if not is_tensor(x):
        return ops.each_at_least(x, rank)
    return x if x.facts.min_rank >= rank else ops.at_least(x, rank)


def _sliced(layer: Layer) -> Part:
    start, end, step = layer.args[2:]
    start = const(None) if start == const(0) else start
    if isinstance(end, Const) and end.value is not None and end.value >= 2**62:
        end = const(None)
    return SLICE, [start, end, step]


@pure.emit("narrow", aliases=True, result=LIKE_INPUT, quantised=OnQuantised.MOVES)
def _narrow(x: Arg, dim: Arg, start: Arg, length: Arg) -> Expr:
    return ops.narrow(x, dim, start.item() if is_tensor(start) else start, length)


@pure.emit(
    "diagonal linalg_diagonal", aliases=True, result=Result(dtype.same, rank.plus(-1))
)
def _diagonal(x: Arg, offset: Arg, dim1: Arg, dim2: Arg) -> Expr:
    return x.diagonal(
        offset=optional(offset, 0), axis1=optional(dim1, 0), axis2=optional(dim2, 1)
    )


pure.helper(
    "select",
    "select_along",
    aliases=True,
    result=Result(dtype.same, rank.plus(-1)),
    quantised=OnQuantised.MOVES,
    subscript=lambda layer: (INDEX, [layer.args[2]]),
)
pure.helper(
    "slice",
    "slice_along",
    aliases=True,
    result=LIKE_INPUT,
    quantised=OnQuantised.MOVES,
    subscript=_sliced,
)


@stock("Flatten", "flatten")
def _flatten_layer(usage: Usage) -> Stock:
    start = Setting("start_axis", usage.attrs["start_dim"], 1)
    return Stock(
        "nn.Flatten", [start, Setting("stop_axis", usage.attrs["end_dim"], -1)]
    )


@stock("Unflatten", "unflatten")
def _unflatten_layer(usage: Usage) -> Stock | None:
    sizes = tuple(usage.attrs["sizes"])
    settings = [Setting("axis", usage.attrs["dim"]), Setting("shape", sizes)]
    return Stock("nn.Unflatten", settings) if all(sizes) else None


declare(
    "view reshape view_as reshape_as flatten unflatten ravel squeeze unsqueeze alias contiguous",
    undo=Undo.RESHAPE,
)


def _in_own_shape(layer: Layer) -> Operand | None:
    x, shape = layer.args[:2]
    asked = producer(shape, "aten::size")
    is_own = shape is x or bool(asked and asked.args == [x] and shape.uses == [layer])  # type: ignore[union-attr]
    sizes = [producer(size, "aten::size") or size for size in fixed_items(shape) or ()]
    if sizes and len(sizes) == x.facts.rank:
        is_own = all(
            size == const(-1) or getattr(size, "args", None) == [x, const(axis)]
            for axis, size in enumerate(sizes)
        )
    return x if is_own and not layer.must_alias else None


declare("view reshape view_as reshape_as expand expand_as", rewrite=_in_own_shape)
declare("transpose", demands=demands.has_axes("dim0", "dim1"))
declare("t numpy_T mT transpose swapaxes swapdims", undo=Undo.REPEAT)
declare("permute", undo=Undo.INVERSE_ORDER)
declare("movedim moveaxis narrow select slice diagonal", undo=Undo.POSITIONS)
declare("view reshape _unsafe_view", sizes=regrouping.reshaped)
declare("view_as reshape_as", sizes=regrouping.reshaped_as)
declare("unflatten", sizes=regrouping.unflattened)
declare("flatten", sizes=regrouping.flattened)
declare("unsqueeze", sizes=regrouping.unsqueezed)
declare("squeeze", sizes=regrouping.squeezed)
declare("permute", sizes=regrouping.permuted)
declare("transpose swapaxes swapdims mT", sizes=regrouping.swapped)
declare("t numpy_T", sizes=regrouping.reversed_axes)
declare("expand broadcast_to expand_as", sizes=regrouping.expanded)
declare("select", sizes=regrouping.selected)
declare("slice", sizes=regrouping.sliced)
declare("alias contiguous", sizes=sizes.copied)
