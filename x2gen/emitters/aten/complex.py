"""Complex numbers. A conjugate is computed at once, so none is left to resolve."""

from __future__ import annotations

from x2gen.emitters.expression import Arg, Expr, dtype_of, ops, paddle
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import dtype, rank
from x2gen.emitters.rules.effects import MAY_RETURN_INPUT, operand
from x2gen.emitters.rules.results import LIKE_INPUT, REAL_PART, Result
from x2gen.ir import dtypes


@pure.emit("real", aliases=True, result=REAL_PART)
def _real(x: Arg) -> Expr:
    return paddle.real(x) if dtype_of(x) in dtypes.COMPLEXES else ops.real(x)


pure.emit("imag", lambda x: paddle.imag(x), aliases=True, result=REAL_PART)
_to_pairs = pure.of(result=Result(dtype.real, rank.plus(1)))
_to_pairs.emit("view_as_real", lambda x: paddle.as_real(x), aliases=True)
_to_pairs.emit("view_as_real_copy", lambda x: paddle.as_real(x).clone())
# PyTorch's operators keep a layout that Paddle's may not, and Paddle needs it dense.
pure.emit(
    "view_as_complex view_as_complex_copy",
    lambda x: paddle.as_complex(x.clone()),
    result=Result(dtype.spectrum, rank.plus(-1)),
)
_from_parts = pure.of(result=Result(dtype.spectrum, rank.broadcast))
_from_parts.emit("complex", lambda real, imag: paddle.complex(real, imag))
_from_parts.helper("polar")
_alike = pure.of(result=LIKE_INPUT)
_alike.emit("resolve_conj resolve_neg", lambda x: x, aliases=True)
_alike.emit("_neg_view", lambda x: -x)
_alike.helper("conj _conj _conj_copy _conj_physical", "conjugate")
_alike.helper("conj_physical", "conjugate", effects=MAY_RETURN_INPUT)
pure.helper("angle", result=Result(dtype.floating(dtype.real), rank.kept))
# The sign of an imaginary zero picks the side of a branch cut.
declare("complex", shows_zero_sign=lambda layer: layer.args)
declare("angle", shows_zero_sign=operand(0))
