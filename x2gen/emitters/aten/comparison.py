"""Comparisons, logical and bitwise operators, and selection by a mask."""

from __future__ import annotations

import operator

from x2gen.emitters.aten.operands import (
    WHOLE,
    converted,
    dtype_like,
    have_one_dtype,
    is_among,
    promote_alike,
    promoted,
    promoted_dtype,
    tensor_and_number,
)
from x2gen.emitters.expression import (
    Arg,
    Expr,
    cast,
    dtype_of,
    equals,
    is_constant,
    is_tensor,
    kind_of,
    ops,
    paddle,
    starred,
)
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import declare, pure, record_of
from x2gen.emitters.rules import demands, dtype, rank, sizes
from x2gen.emitters.rules.effects import operand
from x2gen.emitters.rules.results import LIKE_INPUT, PROMOTED, Result
from x2gen.emitters.rules.sizing import Sizes, Sizing, Untraceable
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer, Operand, Value, const
from x2gen.ir.types import Facts

_ORDERED = ("bool", *dtypes.WIDE)
_truth = pure.of(result=Result(dtype.fixed("bool"), rank.broadcast))
_comparison = _truth.of(tags=Tag.PROMOTES | Tag.COMPARES, role="mask")


def _order(kernel: str, synonym: str) -> None:
    function = getattr(operator, kernel)

    def build(x: Arg, other: Arg) -> Expr:
        if tensor_and_number(x, other) or have_one_dtype(x, other):
            return function(x, other)
        if operands := promoted(x, other, among=_ORDERED):
            return function(*operands)
        is_plain = promote_alike(x, other, among=dtypes.REAL)
        return (function if is_plain else getattr(ops, kernel))(x, other)

    _comparison.emit(f"{kernel} {synonym}", build, demands=demands.ordered)


def _equality(kernel: str, synonym: str = "") -> None:
    function = getattr(operator, kernel)

    def build(x: Arg, other: Arg) -> Expr:
        pair = tensor_and_number(x, other)
        if pair and _is_told_apart(*pair):
            return function(x, other)
        if operands := promoted(x, other, among=WHOLE):
            return function(*operands)
        if equals(other, 0) and is_tensor(x) and kernel == "eq":
            return ~x.astype("bool")
        if equals(other, 0) and is_tensor(x) and "bool" not in x.facts.possible:
            return converted(x, "bool")
        return getattr(ops, kernel)(x, other)

    _comparison.emit(f"{kernel} {synonym}", build)


def _is_told_apart(x: Expr, number: Arg) -> bool:
    """Paddle takes floats within 1e-15 for equal. From 1e-6 up, no float32 is so near."""
    if dtype_of(x) in WHOLE and kind_of(number) == "int":
        return True
    is_single = promoted_dtype(x, number) == "float32"
    return is_single and is_constant(number) and abs(number) >= 1e-6


_order("lt", "less")
_order("le", "less_equal")
_order("gt", "greater")
_order("ge", "greater_equal")
_equality("eq")
_equality("ne", "not_equal")
_truth.helper("isclose")
pure.helper("allclose equal")


def _bitwise(kernels: str, symbol: str, function: str) -> None:
    def build(x: Arg, other: Arg) -> Expr:
        if operands := promoted(x, other, among=WHOLE):
            return getattr(operator, symbol)(*operands)
        return getattr(paddle, function)(starred(ops.promote(x, other)))

    pure.emit(f"{kernels} {function}", build, result=PROMOTED, tags=Tag.MOVES)


_bitwise("__and__", "and_", "bitwise_and")
_bitwise("__or__", "or_", "bitwise_or")
_bitwise("__xor__", "xor", "bitwise_xor")
_bitwise("__lshift__", "lshift", "bitwise_left_shift")
_bitwise("__rshift__", "rshift", "bitwise_right_shift")
pure.emit("bitwise_not", lambda x: ~x, result=LIKE_INPUT, tags=Tag.MOVES)
_truth.emit("logical_not", lambda x: ~cast(x, "bool"))
_truth.emit("logical_and", lambda x, other: cast(x, "bool") & cast(other, "bool"))
_truth.emit("logical_or", lambda x, other: cast(x, "bool") | cast(other, "bool"))
_truth.emit("logical_xor", lambda x, other: cast(x, "bool") ^ cast(other, "bool"))


def _test(kernel: str) -> None:
    function = getattr(paddle, kernel)
    _truth.emit(
        kernel, lambda x: function(x if dtype_of(x) in dtypes.WIDE else ops.widen(x))
    )


for _kernel in "isnan isinf isfinite isposinf isneginf isreal signbit".split():
    _test(_kernel)
declare("signbit", shows_zero_sign=operand(0))


def _branch(value: Arg, dtype: str | None) -> Arg:
    """Paddle makes a float32 of a float and an int64 of an int, whatever they meet."""
    if is_tensor(value):
        return cast(value, dtype)
    if dtype == "float32" and is_constant(value):
        return float(value)
    is_own = dtypes.SCALAR_DTYPES.get(kind_of(value)) == dtype
    return value if is_own else paddle.full([], value, dtype)


def _chosen_dtype(layer: Layer) -> str | None:
    """With one argument, `where` gives indices."""
    return dtype.promoted(1, 3)(layer) if len(layer.args) > 1 else "int64"


def _chosen_rank(layer: Layer) -> Facts:
    return rank.broadcast(layer) if len(layer.args) > 1 else Facts(rank=1)


@pure.emit("where", result=Result(_chosen_dtype, _chosen_rank))
def _where(layer: Layer, condition: Arg, self: Arg, other: Arg) -> Expr:
    if layer.signs_zero:
        return ops.where(condition, self, other, signed=True)
    dtype = promoted_dtype(self, other) or layer.output.facts.dtype
    is_alike = have_one_dtype(self, other) and is_among(self, _ORDERED)
    if not (dtype in _ORDERED or is_alike) or dtype_of(condition) == "uint8":
        return ops.where(condition, self, other)
    return paddle.where(condition, _branch(self, dtype), _branch(other, dtype))


pure.helper("where.", "true_indices")


@pure.emit("masked_fill", result=Result(dtype.same, rank.broadcast))
def _masked_fill(x: Arg, mask: Arg, value: Arg) -> Expr:
    if not is_tensor(value):
        return x.masked_fill(mask, value)
    # Paddle's `masked_fill` passes no gradient to the value.
    choose = paddle.where if dtype_of(x) in _ORDERED else ops.where
    return choose(mask, cast(value, dtype_like(x)), x)


def _beside_true(layer: Layer) -> Operand | None:
    for mask, other in layer.args, layer.args[::-1]:
        made = other.producer if isinstance(other, Value) else None
        is_ones = made and record_of(made).has(Tag.ALL_ONES) and other.facts.rank == 0
        is_true = other == const(True) or (is_ones and other.uses == [layer])  # type: ignore[union-attr]
        if is_true and mask.facts.dtype == layer.output.facts.dtype == "bool":
            return mask
    return None


declare(
    "__and__ bitwise_and logical_and",
    role="mask",
    tags=Tag.CONJOINS,
    copies=_beside_true,
)
declare("where", tags=Tag.LOSES_SIGN)
declare("masked_fill", tags=Tag.FORGETS, filler="value")
declare(
    """lt le gt ge eq ne __and__ __or__ bitwise_and bitwise_or bitwise_not logical_not
    logical_and logical_or isnan isinf isfinite masked_fill""",
    sizes=sizes.elementwise,
)


def _chosen_sizes(call: Sizing) -> Sizes:
    if not call.has(1):
        raise Untraceable
    return sizes.elementwise(call)


declare("where", sizes=_chosen_sizes)
