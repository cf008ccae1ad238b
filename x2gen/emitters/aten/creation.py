"""New tensors: constant ones, ranges, literals and windows."""

from __future__ import annotations

from typing import Any

from x2gen.emitters.aten.operands import converted, dtype_like
from x2gen.emitters.emitter import Unsupported
from x2gen.emitters.expression import (
    OMIT,
    Arg,
    Expr,
    F,
    cast,
    equals,
    is_constant,
    is_tensor,
    kind_of,
    ops,
    optional,
    paddle,
)
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import dtype, inputs, rank, sizes
from x2gen.emitters.rules.effects import MAY_RETURN_INPUT
from x2gen.emitters.rules.results import LIKE_INPUT, LIKE_INPUT_OR_ASKED, Result
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer

_like = pure.of(result=LIKE_INPUT_OR_ASKED, tags=Tag.MOVES | Tag.TAKES_SHAPE)
_new = _like.of(result=Result(dtype.asked_or(dtype.same), rank.sized))
_FLOATS = dtype.asked_or(dtype.fixed("float32"))
FLOAT_VECTOR = Result(_FLOATS, rank.exactly(1))
_data = pure.of(
    result=Result(dtype.asked_or(dtype.of_scalars("t", "data")), rank.nested)
)


def float_dtype(dtype: Arg) -> Any:
    """Left out where it is float32, the default on both sides."""
    return OMIT if dtype is None else optional(dtype, "float32")


def _blank(kernel: str) -> None:
    make, like = getattr(paddle, kernel), getattr(paddle, f"{kernel}_like")
    pure.emit(
        kernel,
        lambda size, dtype: make(size, dtype=float_dtype(dtype)),
        result=Result(_FLOATS, rank.sized),
        role="" if kernel == "empty" else kernel,
    )
    _like.emit(f"{kernel}_like", lambda x, dtype: like(x, dtype=optional(dtype)))
    _new.emit(
        f"new_{kernel}",
        lambda x, size, dtype: make(size, dtype=float_dtype(dtype_like(x, dtype))),
    )


for _kernel in ("zeros", "ones", "empty"):
    _blank(_kernel)
declare("ones new_ones ones_like", tags=Tag.ALL_ONES)
pure.emit("zero", lambda x: paddle.zeros_like(x), result=LIKE_INPUT, tags=Tag.STORES)
pure.emit(
    "empty_strided empty_permuted",
    lambda size, dtype: paddle.empty(size, dtype=float_dtype(dtype)),
    ignores="stride physical_layout",
    result=Result(_FLOATS, rank.sized),
)
_new.emit(
    "new_empty_strided",
    lambda x, size, dtype: paddle.empty(size, dtype=float_dtype(dtype_like(x, dtype))),
    ignores="stride",
)
pure.declare(
    "empty empty_like new_empty empty_strided empty_permuted new_empty_strided",
    tags=Tag.UNINITIALISED,
)


def _filled(size: Arg, value: Arg, dtype: Arg) -> Expr:
    """Paddle's default dtype is float32 for an integer too, and bool for a bool."""
    if dtype is None:
        dtype = dtypes.SCALAR_DTYPES.get(kind_of(value)) or ops.result_dtype(value)
    is_default = equals(dtype, "float32") and kind_of(value) in ("int", "float")
    return paddle.full(size, value, dtype=OMIT if is_default else dtype)


pure.emit(
    "full",
    lambda size, fill_value, dtype: _filled(size, fill_value, dtype),
    result=Result(dtype.asked_or(dtype.of_scalars("fill_value")), rank.sized),
)
_new.emit(
    "new_full",
    lambda x, size, fill_value, dtype: _filled(size, fill_value, dtype_like(x, dtype)),
)
pure.emit(
    "scalar_tensor",
    lambda s, dtype: _filled([], s, "float32" if dtype is None else dtype),
    result=Result(_FLOATS, rank.exactly(0)),
)


@_like.emit("full_like")
def _full_like(x: Arg, fill_value: Arg, dtype: Arg) -> Expr:
    """Paddle's `full_like` rounds large integers, and rejects some numbers for bool."""
    wanted = dtype_like(x, dtype)
    is_real = is_constant(wanted) and wanted in dtypes.REAL
    if is_real or equals(fill_value, 0) or equals(fill_value, 1):
        return paddle.full_like(x, fill_value, dtype=optional(dtype))
    return _filled(x.shape, fill_value, wanted)


pure.emit("fill.Scalar", lambda x, value: _full_like(x, value, None))


@_data.emit("tensor", aliases=True)
@_data.emit("as_tensor", aliases=True, effects=MAY_RETURN_INPUT)
def _literal(layer: Layer, x: Arg, dtype: Arg, requires_grad: Arg = False) -> Expr:
    if is_tensor(x):
        return converted(x, dtype)
    own = dtypes.SCALAR_DTYPES.get([*layer.args[0].type.walk()][-1].kind)
    if own is None:
        raise Unsupported("the type of the data is not known")
    detached = False if requires_grad else OMIT
    if own == "int64" and is_constant(dtype) and dtype in dtypes.REAL:
        return paddle.to_tensor(x, dtype=dtype, stop_gradient=detached)
    # TorchScript rounds floats to float32 first, whatever dtype is asked for.
    named = OMIT if _has_item(x) else own
    made = paddle.to_tensor(x, dtype=named, stop_gradient=detached)
    return made if equals(dtype, own) else cast(made, dtype)


def _has_item(data: Arg) -> bool:
    """From an empty list Paddle cannot tell the dtype."""
    if isinstance(data, list):
        return bool(data) and _has_item(data[0])
    return kind_of(data) != "list"


@pure.emit(
    "arange",
    result=Result(
        dtype.asked_or(dtype.of_scalars("start", "end", "step")), rank.exactly(1)
    ),
    role="positions",
)
def _arange(end: Arg, dtype: Arg, start: Arg = 0, step: Arg = 1) -> Expr:
    if any(kind_of(bound) != "int" for bound in (start, end, step)):
        return ops.arange(start, end, optional(step, 1), dtype=optional(dtype))
    is_count = equals(start, 0) and equals(step, 1)
    bounds = [end] if is_count else [start, end, optional(step, 1)]
    if dtype is None or (is_constant(dtype) and dtype in dtypes.WIDE):
        return paddle.arange(*bounds, dtype=optional(optional(dtype), "int64"))
    return paddle.arange(*bounds).astype(dtype)


pure.emit(
    "_dim_arange",
    lambda like, dim: paddle.arange(like.shape[dim]),
    result=Result(dtype.fixed("int64"), rank.exactly(1)),
)


def _spaced_dtype(layer: Layer) -> str | None:
    """A complex end makes it complex."""
    is_real = [
        end.type.kind in ("bool", "int", "float")
        or end.facts.dtype not in (None, *dtypes.COMPLEXES)
        for end in layer.args[:2]
    ]
    return "float32" if all(is_real) else None


@pure.emit("linspace.")
def _linspace(start: Arg, end: Arg, steps: Arg, dtype: Arg) -> Arg:
    if dtype not in (None, *dtypes.REAL) or "complex" in map(kind_of, (start, end)):
        return NotImplemented
    return paddle.linspace(start, end, steps, dtype=float_dtype(dtype))


pure.helper(
    "linspace logspace", result=Result(dtype.asked_or(_spaced_dtype), rank.exactly(1))
)
pure.helper("range", "closed_range", result=FLOAT_VECTOR)


@pure.emit("eye", result=Result(_FLOATS, rank.exactly(2)))
def _eye(n: Arg, dtype: Arg, m: Arg = OMIT) -> Expr:
    if dtype is None or (is_constant(dtype) and dtype in dtypes.WIDE):
        return paddle.eye(n, m, dtype=float_dtype(dtype))
    return paddle.eye(n, m).astype(dtype)


def _triangle(kernel: str) -> None:
    def build(row: Arg, col: Arg, offset: Arg, dtype: Arg) -> Expr:
        indices = getattr(paddle, kernel)(row, col, optional(offset, 0))
        return cast(indices, None if equals(dtype, "int64") else dtype)

    pure.emit(
        kernel, build, result=Result(dtype.asked_or(lambda _: None), rank.exactly(2))
    )


_triangle("tril_indices")
_triangle("triu_indices")


@pure.emit("one_hot", result=Result(dtype.fixed("int64"), rank.plus(1)))
def _one_hot(x: Arg, num_classes: Arg) -> Arg:
    if num_classes < 0:
        return NotImplemented
    return F.one_hot(x, num_classes).astype("int64")


pure.helper("one_hot")
pure.helper(
    "hann_window hamming_window blackman_window bartlett_window kaiser_window",
    result=FLOAT_VECTOR,
)


declare("one_hot", takes=inputs.Takes(inputs.labels))
declare(
    "zeros ones empty full new_zeros new_ones new_empty new_full", sizes=sizes.created
)
declare("zeros_like ones_like empty_like full_like", sizes=sizes.elementwise)
