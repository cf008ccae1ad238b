"""`x[...]` with integers, slices, None and an ellipsis: read and written."""

from __future__ import annotations

import ast
from typing import Any

from x2gen.emitters.emitter import needs_second_derivative
from x2gen.emitters.expression import (
    Arg,
    Expr,
    assign,
    dtype_of,
    has_axes,
    is_constant,
    is_tensor,
    ops,
    statement,
)
from x2gen.emitters.language.collections import python_slice
from x2gen.emitters.record import OnQuantised, Tag, Undo
from x2gen.emitters.registry import declare, emit, pure, record_of
from x2gen.emitters.rules import dtype, rank, regrouping
from x2gen.emitters.rules.effects import ACTS, PURE
from x2gen.emitters.rules.results import Result
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer, Operand, Value
from x2gen.ir.subscript import INDEX, NEW_AXIS, REST, SLICE, parts

_LARGEST_EXACT_FLOAT = 2**53


def _key(pattern: tuple[str, ...], operands: list[Arg]) -> Arg:
    items: list[Arg] = []
    for kind, given in parts(pattern, operands):
        if kind == SLICE:
            items.append(python_slice(*given))
        else:
            items.append(
                given[0] if kind == INDEX else {NEW_AXIS: None, REST: ...}[kind]
            )
    return items[0] if len(items) == 1 else tuple(items) or ...


pure.helper("x2gen::fitting_out")
pure.helper("x2gen::positions", result=Result(dtype.fixed("int64"), rank.kept))
emit("x2gen::share_gradient", lambda args: ops.share_gradient(*args), effects=ACTS)


@pure.emit(
    "x2gen::subscript",
    aliases=True,
    result=Result(dtype.same, rank.subscripted),
    tags=Tag.SAME_OBJECT,
    quantised=OnQuantised.MOVES,
    undo=Undo.POSITIONS,
)
def _read(layer: Layer, args: list[Arg]) -> Expr:
    key = _key(layer.pattern, args[1:])
    return args[0][_shortened(key, layer) if isinstance(key, tuple) else key]


def _shortened(key: tuple[Any, ...], layer: Layer) -> Arg:
    """`x[..., :4]` and `x[:, :n]`, where a graph names each axis."""
    unnamed = (layer.args[0].facts.rank or 0) - len(key)
    if {*layer.pattern} - {SLICE, INDEX} or unnamed < 0:
        return key
    is_whole = [
        isinstance(item, slice)
        and all(n is None for n in (item.start, item.stop, item.step))
        for item in key
    ]
    if all(is_whole):
        return key
    before, after = is_whole.index(False), is_whole[::-1].index(False)
    if after > 1 or unnamed:
        return key[: len(key) - after] if len(key) - after > 1 else key[0]
    if before > 2 or (before == 2 and "[..., " in layer.source.own_line):
        return ..., *key[before:]
    return key


@pure.emit("x2gen::assign", aliases=True)
def _write(layer: Layer, args: list[Arg]) -> ast.stmt:
    base, *operands, value = args
    key = _key(layer.pattern, operands)
    pattern = tuple(kind for kind in layer.pattern if kind != NEW_AXIS)
    if pattern != layer.pattern:  # which Paddle rejects in a write
        spread, key = ops.filled_with(base[key], value), _key(pattern, operands)
        value = spread.reshape(base[key].shape if pattern else base.shape)
    target = base
    if needs_second_derivative(layer):
        target = ops.TwiceDifferentiable(base)
    elif set(pattern) <= {REST} and not has_axes(base):
        return statement(ops.store(base, value))
    if pattern != layer.pattern:
        return assign(target[key], value)
    if not is_tensor(value) and not _is_exact(value, dtype_of(base)):
        value = ops.scalar_like(value, base)
    elif is_tensor(value) and _may_be_empty(key) and not _is_new(layer.args[-1]):
        value = ops.storable(value)
    return assign(target[key], value)


def _may_be_empty(key: Arg) -> bool:
    """Whether a slice may leave nothing of an axis that has elements."""
    return any(
        part.start is not None
        or not is_constant(part.stop)
        or (part.stop is not None and part.stop < 1)
        for part in (key if isinstance(key, tuple) else [key])
        if isinstance(part, slice)
    )


def _is_new(value: Operand) -> bool:
    """Whether it is certainly no empty view."""
    made = value.producer if isinstance(value, Value) else None
    if value.facts.rank == 0:
        return True
    if not made or made.schema.plain or record_of(made).effects != PURE:
        return False
    return not any(argument.aliased for argument in made.schema.arguments)


def _is_exact(number: Arg, dtype: str | None) -> bool:
    """Paddle passes a stored number through a float64."""
    is_small = is_constant(number) and abs(number) < _LARGEST_EXACT_FLOAT
    return is_small or dtype in dtypes.FLOATS or isinstance(number, float)


declare("x2gen::subscript", sizes=regrouping.subscripted)
declare("x2gen::assign", sizes=regrouping.assigned)
