"""Elementwise mathematics: exponentials, trigonometry, rounding and signs."""

from __future__ import annotations

from x2gen.emitters.aten.operands import as_floating, promoted
from x2gen.emitters.expression import Arg, Expr, dtype_of, equals, math, ops, paddle
from x2gen.emitters.record import Grid
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import dtype, rank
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


def _of_floats(kernels: str) -> None:
    """Map each operator to the Paddle function that is named like the first."""
    function = getattr(paddle, kernels.split()[0])
    pure.emit(kernels, lambda x: function(as_floating(x)), result=FLOATING)


for _name in "exp log log2 log10 sqrt rsqrt sin cos tan sinh cosh tanh".split():
    _of_floats(_name)
for _name in "sin cos tan sinh cosh tanh".split():
    _of_floats(f"a{_name} arc{_name}")
_of_floats("sigmoid special_expit")
_of_floats("expm1 special_expm1")
_of_floats("log1p special_log1p")
declare("sigmoid", quantised=Grid(1 / 256, 0), role="gate")
declare("tanh", quantised=Grid(1 / 128, 128))
pure.emit("exp2 special_exp2", lambda x: 2.0**x, result=FLOATING)
pure.emit("deg2rad", lambda x: x * (math.pi / 180), result=FLOATING)
pure.emit("rad2deg", lambda x: x * (180 / math.pi), result=FLOATING)


@pure.emit("atan2 arctan2", result=PROMOTED_FLOATING)
def _atan2(x: Arg, other: Arg) -> Expr:
    operands = promoted(x, other, among=dtypes.REAL)
    return (
        paddle.atan2(*operands) if operands else ops.fractional(paddle.atan2, x, other)
    )


pure.emit(
    "copysign",
    lambda x, other: ops.fractional(paddle.copysign, x, other),
    result=PROMOTED_FLOATING,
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

pure.emit("abs absolute prim::abs", lambda x: paddle.abs(x), result=REAL_PART)
pure.emit("floor", lambda x: paddle.floor(x), result=LIKE_INPUT)
pure.emit("ceil", lambda x: paddle.ceil(x), result=LIKE_INPUT)
pure.emit("frac", lambda x: paddle.frac(x), result=LIKE_INPUT)
pure.helper("sign sgn", "sign", result=LIKE_INPUT)


@pure.emit("round special_round", result=LIKE_INPUT)
def _round(x: Arg, decimals: Arg = 0) -> Expr:
    return paddle.round(x) if equals(decimals, 0) else ops.round_to(x, decimals)


@pure.emit("trunc fix", result=LIKE_INPUT)
def _trunc(x: Arg) -> Expr:
    return paddle.trunc(x) if dtype_of(x) in dtypes.REAL else ops.trunc(x)
