"""`x[...]` with integers, slices, None and an ellipsis: read and written."""

from __future__ import annotations

import ast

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
from x2gen.emitters.record import Quantised, Tag
from x2gen.emitters.registry import pure
from x2gen.emitters.rules import dtype, rank
from x2gen.emitters.rules.results import Result
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer
from x2gen.ir.subscript import INDEX, NEW_AXIS, REST, SLICE, parts

_LARGEST_EXACT_FLOAT = 2**53


def _key(layer: Layer, operands: list[Arg]) -> Arg:
    items: list[Arg] = []
    for kind, given in parts(layer.pattern, operands):
        if kind == SLICE:
            items.append(python_slice(*given))
        else:
            items.append(
                given[0] if kind == INDEX else {NEW_AXIS: None, REST: ...}[kind]
            )
    return items[0] if len(items) == 1 else tuple(items) or ...


pure.helper("x2gen::fitting_out")


@pure.emit(
    "x2gen::subscript",
    aliases=True,
    result=Result(dtype.same, rank.subscripted),
    tags=Tag.SAME_OBJECT,
    quantised=Quantised.MOVES,
)
def _read(layer: Layer, args: list[Arg]) -> Expr:
    return args[0][_key(layer, args[1:])]


@pure.emit("x2gen::assign", aliases=True)
def _write(layer: Layer, args: list[Arg]) -> ast.stmt:
    base, *operands, value = args
    key = _key(layer, operands)
    if NEW_AXIS in layer.pattern or not (layer.pattern or has_axes(base)):
        return statement(ops.store(base[key] if layer.pattern else base, value))
    if not is_tensor(value) and not _is_exact(value, dtype_of(base)):
        value = ops.scalar_like(value, base)
    return assign(base[key], value)


def _is_exact(number: Arg, dtype: str | None) -> bool:
    """Paddle passes a stored number through a float64."""
    is_small = is_constant(number) and abs(number) < _LARGEST_EXACT_FLOAT
    return is_small or dtype in dtypes.FLOATS or isinstance(number, float)
