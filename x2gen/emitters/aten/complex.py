"""Complex numbers. A conjugate is computed at once, so none is left to resolve."""

from __future__ import annotations

from x2gen.emitters.expression import Arg, Expr, dtype_of, ops, paddle
from x2gen.emitters.registry import helper, pure
from x2gen.emitters.rules.effects import MAY_RETURN_INPUT
from x2gen.emitters.rules.results import REAL_PART
from x2gen.ir import dtypes


@pure.emit("real", aliases=True, result=REAL_PART)
def _real(x: Arg) -> Expr:
    return paddle.real(x) if dtype_of(x) in dtypes.COMPLEXES else ops.real(x)


pure.emit("imag", lambda x: paddle.imag(x), aliases=True, result=REAL_PART)
pure.emit("view_as_real", lambda x: paddle.as_real(x), aliases=True)
pure.emit("view_as_real_copy", lambda x: paddle.as_real(x).clone())
# PyTorch's operators keep a layout that Paddle's may not, and Paddle needs it dense.
pure.emit(
    "view_as_complex view_as_complex_copy", lambda x: paddle.as_complex(x.clone())
)
pure.emit("complex", lambda real, imag: paddle.complex(real, imag))
pure.emit("resolve_conj resolve_neg", lambda x: x, aliases=True)
pure.emit("_neg_view", lambda x: -x)
pure.helper("conj _conj _conj_copy _conj_physical", "conjugate")
helper("conj_physical", "conjugate", effects=MAY_RETURN_INPUT)
pure.helper("angle polar")
