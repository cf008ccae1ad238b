"""Complex numbers. A conjugate is computed at once, so none is left to resolve."""

from __future__ import annotations

from x2gen.emitters.expression import Arg, Expr, dtype_of, ops, paddle
from x2gen.emitters.registry import emit, helper
from x2gen.ir import dtypes


@emit("real", aliases=True)
def _real(x: Arg) -> Expr:
    return paddle.real(x) if dtype_of(x) in dtypes.COMPLEXES else ops.real(x)


emit("imag", lambda x: paddle.imag(x), aliases=True)
emit("view_as_real", lambda x: paddle.as_real(x), aliases=True)
emit("view_as_real_copy", lambda x: paddle.as_real(x).clone())
# PyTorch's operators keep a layout that Paddle's may not, and Paddle needs it dense.
emit("view_as_complex view_as_complex_copy", lambda x: paddle.as_complex(x.clone()))
emit("complex", lambda real, imag: paddle.complex(real, imag))
emit("resolve_conj resolve_neg", lambda x: x, aliases=True)
emit("_neg_view", lambda x: -x)
helper("conj _conj _conj_copy conj_physical _conj_physical", "conjugate")
helper("angle polar")
