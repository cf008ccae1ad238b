"""Elementwise arithmetic, with PyTorch's type promotion."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from x2gen.emitters.aten.operands import (
    is_among,
    promote_alike,
    promoted,
    promoted_dtype,
    saved_number,
    tensor_and_number,
)
from x2gen.emitters.expression import (
    Arg,
    Expr,
    code,
    dtype_of,
    equals,
    has_axes,
    is_constant,
    is_tensor,
    kind_of,
    ops,
    optional,
    paddle,
)
from x2gen.emitters.record import OnQuantised, Tag
from x2gen.emitters.registry import declare, pure, record_of
from x2gen.emitters.rules import demands, dtype, neutral, rank, sizes
from x2gen.emitters.rules.effects import operand
from x2gen.emitters.rules.results import (
    BROADCAST_FLOATS,
    FLOATING,
    LIKE_INPUT,
    PROMOTED,
    Result,
)
from x2gen.ir import dtypes
from x2gen.ir.graph import Const, Layer, Operand, Value

_NUMERIC = (*dtypes.WIDE, *dtypes.COMPLEXES)
_SMALLEST_HALF, _LARGEST_HALF = 2.0**-14, 65504
_binary = pure.of(result=PROMOTED, tags=Tag.PROMOTES)


def _is_lost_in_a_graph(number: complex, dtype: str | None) -> bool:
    """A static graph rounds it to float32, which is too coarse, or may cost more than digits."""
    size = abs(number)
    if dtype in ("float32", "complex64") or size in (0, math.inf):
        return False
    is_rounded = math.frexp(size)[0] * 2**24 % 1 > 0
    if dtype in ("float64", "complex128") and is_rounded:
        return True
    if isinstance(number, int) and dtype not in dtypes.FRACTIONAL:
        return is_rounded
    return not 2.0**-126 <= size <= 2.0**126


def _is_kept(layer: Layer, x: Expr, scales: bool = False) -> bool:
    """Paddle rounds the layer's number to a float64, and then to the dtype of `x`."""
    dtype = dtype_of(x)
    number = next((arg for arg in layer.args if arg.type.kind != "tensor"), None)
    if isinstance(number, Const) and _is_lost_in_a_graph(number.value, dtype):
        return False
    if is_among(x, dtypes.FRACTIONAL) or dtype in dtypes.HALVES or number is None:
        return is_among(x, dtypes.FRACTIONAL)
    is_float = number.type.kind == "float"
    saved = saved_number(number)
    if saved is None:
        assert isinstance(number, Value)
        is_size = number.producer and record_of(number.producer).has(Tag.MEASURES)
        return bool(is_size or is_float) if dtype else bool(is_size and not scales)
    size = abs(saved)
    if dtype is None and size:  # it may be half precision
        if scales:
            return _SMALLEST_HALF <= size <= _LARGEST_HALF
        if _LARGEST_HALF < size <= 2 * _LARGEST_HALF:
            return False
    return is_float or size < 2 ** (53 if dtype == "int64" else 31)


def _infix(layer: Layer, function: Callable[..., Expr], a: Arg, b: Arg) -> Arg:
    """`a + b` and the like, where Paddle's operator is right; else None."""
    if pair := tensor_and_number(a, b):
        scales = function in (operator.mul, operator.truediv)
        # `n / x` divides tensors, and `x + 0` is never -0.
        is_exact = function is operator.truediv and pair[0] is b
        is_exact |= function is operator.add and (equals(a, 0) or equals(b, 0))
        if not _is_kept(layer, pair[0], scales):
            return None
        if is_exact or not layer.signs_zero:
            return function(a, b)
        # Two tensors keep the sign. `scale` with a bias of -0 would too, but then the
        # other operators of a static graph get -0 for their bias of 0.
        if not (scales and is_among(pair[0], dtypes.REAL)):
            return None
        return (ops.signed_mul if function is operator.mul else ops.signed_div)(*pair)
    if operands := promoted(a, b, among=_NUMERIC):
        return function(*operands)
    return function(a, b) if promote_alike(a, b, among=_NUMERIC) else None


def _inverted_base(layer: Layer) -> list[Operand]:
    exponent = layer.args[1]
    is_positive = isinstance(exponent, Const) and exponent.value.real >= 0
    return [] if is_positive else layer.args[:1]


def _sum(layer: Layer, kernel: str, x: Arg, other: Arg, alpha: Arg) -> Expr:
    function = getattr(operator, kernel)
    if equals(alpha, 1):
        if (plain := _infix(layer, function, x, other)) is not None:
            return plain
    elif not layer.signs_zero and (operands := promoted(x, other, among=dtypes.REAL)):
        return function(operands[0], alpha * operands[1])
    return getattr(ops, kernel)(x, other, alpha=optional(alpha, 1))


_binary.emit(
    "add",
    lambda layer, x, other, alpha: _sum(layer, "add", x, other, alpha),
    tags=Tag.PROMOTES | Tag.SHIFTS,
    on_integers=lambda layer: "aten::add",
)
_binary.emit(
    "sub subtract",
    lambda layer, x, other, alpha: _sum(layer, "sub", x, other, alpha),
    tags=Tag.PROMOTES | Tag.SHIFTS,
    on_integers=lambda layer: "aten::sub",
)
_binary.emit(
    "rsub",
    lambda layer, x, other, alpha: _sum(layer, "sub", other, x, alpha),
    on_integers=lambda layer: "aten::sub",
)


@_binary.emit("mul multiply", on_integers=lambda layer: "aten::mul")
def _mul(layer: Layer, x: Arg, other: Arg) -> Expr:
    plain = _infix(layer, operator.mul, x, other)
    return ops.mul(x, other) if plain is None else plain


def _is_made_whole(layer: Layer) -> bool:
    """Whether the result is rounded or cast to integers, where its last bit shows."""
    return any(
        record_of(user).has(Tag.ROUNDS)
        or (record_of(user).has(Tag.CASTS) and "int" in (user.output.facts.dtype or ""))
        for user in layer.output.uses
        if isinstance(user, Layer)
    )


declare("add sub mul div", tags=Tag.TAKES_NUMBER)


def _integer_division(layer: Layer) -> str | None:
    by_rounding = {"floor": "aten::floordiv", "trunc": "x2gen::truncated_division"}
    return by_rounding.get(layer.attrs.get("rounding_mode", ""))


@_binary.emit(
    "div divide true_divide",
    result=Result(dtype.divided, rank.broadcast),
    on_integers=_integer_division,
)
def _div(layer: Layer, x: Arg, other: Arg, rounding_mode: Arg = None) -> Expr:
    if equals(rounding_mode, "floor"):
        return _floor_divide(layer, x, other)
    if rounding_mode is not None:
        return ops.div(x, other, rounding_mode=rounding_mode)
    if is_tensor(x) and is_tensor(other) and promoted_dtype(x, other) == "int64":
        return x.astype("float32") / other.astype("float32")
    if not is_tensor(other) and _is_made_whole(layer):
        return ops.div(x, other)  # Paddle 3.2's `/` multiplies by a rounded 1 / other
    plain = _infix(layer, operator.truediv, x, other)
    return ops.div(x, other) if plain is None else plain


@_binary.emit("floor_divide", on_integers=lambda layer: "aten::floordiv")
def _floor_divide(layer: Layer, x: Arg, other: Arg) -> Expr:
    # With a number, Paddle gives a 0-dim tensor an axis.
    is_stock = has_axes(x) and dtype_of(x) in dtypes.WIDE and kind_of(other) == "int"
    if is_stock and _is_kept(layer, x):
        return x // other
    operands = promoted(x, other)
    return operands[0] // operands[1] if operands else ops.floor_divide(x, other)


@_binary.emit("remainder", on_integers=lambda layer: "aten::remainder")
def _remainder(layer: Layer, x: Arg, other: Arg) -> Expr:
    has_kernel = promoted_dtype(x, other) in dtypes.WIDE
    plain = _infix(layer, operator.mod, x, other) if has_kernel else None
    return ops.remainder(x, other) if plain is None else plain


@_binary.emit("pow", shows_zero_sign=_inverted_base)
def _pow(x: Arg, exponent: Arg) -> Expr:
    """Paddle's `**` is a hundred times slower than its square and its roots."""
    if equals(exponent, 2) and is_among(x, dtypes.REAL):
        return paddle.square(x)
    dtype = promoted_dtype(x, exponent)
    if is_constant(exponent) and dtype in dtypes.WIDE and dtype == dtype_of(x):
        if exponent == 3:
            return x * x * x
        if exponent == 0.5:
            return ops.sqrt(x)
        if exponent == 2:
            return paddle.square(x)
        if exponent == -0.5 and dtype in dtypes.REAL:
            return ops.rsqrt(x)
        if dtype == "float32" and exponent % 1:
            return x**exponent
    if kind_of(x) in ("int", "float") and dtype in dtypes.REAL:
        return code(x) ** exponent
    operands = promoted(x, exponent, among=dtypes.REAL) if is_tensor(exponent) else None
    return operands[0] ** operands[1] if operands else ops.power(x, exponent)


def _squared_dtype(layer: Layer) -> str | None:
    return dtypes.result_dtype([layer.args[0].facts], ["int"])


@pure.emit("square", result=Result(_squared_dtype, rank.kept))
def _square(x: Arg) -> Expr:
    return paddle.square(x) if dtype_of(x) in _NUMERIC else ops.power(x, 2)


pure.emit(
    "neg negative",
    lambda layer, x: ops.negative(x) if layer.signs_zero else -x,
    tags=Tag.LOSES_SIGN,
    result=LIKE_INPUT,
    on_integers=lambda layer: "aten::neg",
)
pure.emit("positive", lambda x: x, aliases=True, result=LIKE_INPUT)
declare(
    "mul multiply div divide true_divide add sub subtract rsub", tags=Tag.LOSES_SIGN
)
declare("div divide true_divide floor_divide", shows_zero_sign=operand(1))
declare("addcdiv", shows_zero_sign=operand(2))
declare("float_power", shows_zero_sign=_inverted_base)


@pure.emit("reciprocal", result=FLOATING, shows_zero_sign=operand(0))
def _reciprocal(x: Arg) -> Expr:
    """Paddle's `reciprocal` has no second derivative."""
    return 1 / x if dtype_of(x) in dtypes.REAL else ops.div(1, x)


@pure.emit("gcd lcm")
def _gcd_or_lcm(layer: Layer, x: Arg, other: Arg) -> Expr:
    function = getattr(paddle, layer.kernel.removeprefix("aten::"))
    operands = promoted(x, other)
    return function(*operands) if operands else ops.elementwise(function, x, other)


pure.emit("maximum max", lambda x, other: ops.maximum(x, other))
pure.emit("minimum min", lambda x, other: ops.minimum(x, other))
declare("maximum minimum fmax fmin gcd lcm", result=PROMOTED)
pure.emit("fmax", lambda x, other: ops.ignoring_nan(paddle.maximum, x, other))
pure.emit("fmin", lambda x, other: ops.ignoring_nan(paddle.minimum, x, other))


@pure.emit(
    "clamp clip clamp_min clamp_max",
    result=Result(dtype.promoted(0, 3), rank.broadcast),
    quantised=OnQuantised.KEEPS_SCALE,
)
def _clamp(x: Arg, min: Arg = None, max: Arg = None) -> Expr:
    """Paddle's `clip` has a gradient at a bound, which only integers can ignore."""
    is_range = isinstance(min, int) and isinstance(max, int) and min <= max
    if is_range and dtype_of(x) in ("int32", "int64"):
        return x.clip(min, max)
    return ops.clamp(x, min=optional(min), max=optional(max))


declare("clamp clip clamp_min clamp_max", demands=demands.ordered)
pure.helper("clamp clip", "clamp")  # for bounds that may be None at run time


@pure.emit("addcmul", tags=Tag.LOSES_SIGN)
def _addcmul(layer: Layer, x: Arg, tensor1: Arg, tensor2: Arg, value: Arg) -> Arg:
    operands = promoted(x, tensor1, tensor2, among=dtypes.REAL)
    if not operands or layer.signs_zero:
        return NotImplemented
    x, first, second = operands
    return x + (first if equals(value, 1) else value * first) * second


pure.helper("addcmul addcdiv lerp", result=BROADCAST_FLOATS)
_binary.helper("fmod")


def _double_dtype(layer: Layer) -> str | None:
    own = dtype.promoted()(layer)
    return own and dtypes.promote(own, "float64")


pure.helper("float_power", result=Result(_double_dtype, rank.broadcast))


def _unshifted(layer: Layer) -> Operand | None:
    """Adding 0 makes -0 positive, and an infinite `alpha` makes NaN of it."""
    is_seen = layer.signs_zero and layer.kernel == "aten::add"
    is_plain = not is_seen and layer.attrs.get("alpha") == 1
    return (
        neutral.beside(0, either_side=layer.kernel == "aten::add")(layer)
        if is_plain
        else None
    )


def _undivided(layer: Layer) -> Operand | None:
    mode = layer.named.get("rounding_mode")
    return neutral.beside(1, whole=bool(mode and mode.type.kind != "none"))(layer)


declare("add sub subtract", copies=_unshifted)
declare("mul multiply", copies=neutral.beside(1, either_side=True))
declare("div divide true_divide", copies=_undivided)
declare("floor_divide", copies=neutral.beside(1, whole=True))
declare("pow", copies=neutral.beside(1))
declare("rsub", tags=Tag.REVERSED)
declare("mul multiply div divide true_divide", tags=Tag.SCALES)
declare("pow div true_divide", tags=Tag.SINGULAR_AT_ZERO)
declare("neg rsub", tags=Tag.FORGETS)
declare("mul", tags=Tag.FORGETS_RESULT, outcome="product")
declare("add", outcome="total")
declare("sub rsub", outcome="difference")
declare("div", outcome="ratio")
declare(
    """add sub subtract rsub mul multiply div divide true_divide floor_divide remainder
    pow square neg negative reciprocal maximum minimum clamp clip clamp_min clamp_max
    addcmul addcdiv lerp""",
    sizes=sizes.elementwise,
)
