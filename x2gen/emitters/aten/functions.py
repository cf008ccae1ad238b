"""Elementwise mathematics: exponentials, trigonometry, rounding and signs."""

from __future__ import annotations

from x2gen.emitters.aten.operands import WHOLE, as_floating
from x2gen.emitters.expression import (
    Arg,
    Expr,
    dtype_of,
    equals,
    math,
    ops,
    optional,
    paddle,
)
from x2gen.emitters.record import Grid, Tag
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import dtype, rank, sizes
from x2gen.emitters.rules.effects import operand
from x2gen.emitters.rules.results import (
    BROADCAST_FLOATS,
    FLOATING,
    LIKE_INPUT,
    PROMOTED,
    PROMOTED_FLOATING,
    REAL_PART,
    Result,
)
from x2gen.ir import dtypes


def of_floats(kernels: str, stock: tuple[str, ...] = dtypes.REAL) -> None:
    """Map each operator to the function that is named like the first.

    That is Paddle's own for the dtypes `stock`, and else the helper.
    """
    name = kernels.split()[0].removeprefix("special_")

    def build(x: Arg) -> Expr:
        if ("float32" if dtype_of(x) in WHOLE else dtype_of(x)) in stock:
            return getattr(paddle, name)(as_floating(x))
        return getattr(ops, name)(x)

    pure.emit(kernels, build, result=FLOATING)


for _name in "log log2 log10 sin cos tan sinh cosh tanh".split():
    of_floats(_name)
for _name in "sin cos tan tanh".split():
    of_floats(f"a{_name} arc{_name}")
of_floats("asinh arcsinh", stock=("float64",))
of_floats("acosh arccosh", stock=("float64",))
of_floats("exp", stock=())
of_floats("sqrt", stock=("float64",))
of_floats("rsqrt", stock=("float64",))
of_floats("sigmoid special_expit")
of_floats("expm1 special_expm1")
of_floats("log1p special_log1p")
declare("rsqrt", shows_zero_sign=operand(0))
declare("cos", role="cos")
declare("sin", role="sin")
declare("sigmoid", quantised=Grid(1 / 256, 0), role="gate")
declare("tanh", quantised=Grid(1 / 128, 128))
pure.emit("exp2 special_exp2", lambda x: ops.power(2.0, x), result=FLOATING)
pure.emit("deg2rad", lambda x: ops.mul(x, math.pi / 180), result=FLOATING)
pure.emit("rad2deg", lambda x: ops.mul(x, 180 / math.pi), result=FLOATING)

_binary = pure.of(result=PROMOTED_FLOATING)
_binary.helper("atan2 arctan2", "atan2", shows_zero_sign=lambda layer: layer.args)
_binary.emit(
    "copysign",
    lambda x, other: ops.fractional(paddle.copysign, x, other),
    shows_zero_sign=operand(1),
)
pure.emit(
    "heaviside",
    lambda x, values: ops.elementwise(paddle.heaviside, x, values),
    result=PROMOTED,
)
pure.helper("hypot logaddexp logaddexp2 nextafter", result=PROMOTED)
pure.helper("ldexp", result=BROADCAST_FLOATS)
pure.helper("frexp", result=LIKE_INPUT.then(Result(dtype.fixed("int32"), rank.kept)))
pure.helper("nan_to_num", result=LIKE_INPUT)


@pure.emit("abs absolute prim::abs", result=REAL_PART)
def _abs(x: Arg) -> Expr:
    is_stock = dtype_of(x) in ("int32", "int64", *dtypes.COMPLEXES)
    return paddle.abs(x) if is_stock else ops.absolute(x)


pure.emit("floor", lambda x: paddle.floor(x), result=LIKE_INPUT)
pure.emit("ceil", lambda x: paddle.ceil(x), result=LIKE_INPUT)
pure.emit("frac", lambda x: ops.widened(paddle.frac, x), result=LIKE_INPUT)
pure.helper("sign sgn", "sign", result=LIKE_INPUT)


@pure.emit("round special_round", result=LIKE_INPUT)
def _round(x: Arg, decimals: Arg = 0) -> Expr:
    if equals(decimals, 0) and dtype_of(x) in dtypes.WIDE:
        return paddle.round(x)
    return ops.round_to(x, optional(decimals, 0))


@pure.emit("trunc fix", result=LIKE_INPUT)
def _trunc(x: Arg) -> Expr:
    return paddle.trunc(x) if dtype_of(x) in dtypes.REAL else ops.trunc(x)


declare("floor ceil round special_round trunc fix", tags=Tag.ROUNDS)
declare(
    """log log2 log10 log1p sin cos tan tanh exp expm1 sqrt rsqrt sigmoid abs sign floor
    ceil round nan_to_num""",
    sizes=sizes.kept,
)
declare("cos sin", tags=Tag.FORGETS_RESULT)
declare("sqrt rsqrt log log2 log10 reciprocal", tags=Tag.SINGULAR_AT_ZERO)
