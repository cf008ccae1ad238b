"""Special functions: error, gamma and Bessel functions, and their relatives."""

from __future__ import annotations

from x2gen.emitters.aten.operands import as_floating
from x2gen.emitters.expression import paddle
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules.results import FLOATING

pure.emit("erf special_erf", lambda x: paddle.erf(as_floating(x)), result=FLOATING)
pure.emit("lgamma special_gammaln", lambda x: paddle.lgamma(as_floating(x)))
pure.emit(
    "digamma special_digamma special_psi", lambda x: paddle.digamma(as_floating(x))
)
pure.emit(
    "i0 special_i0 special_modified_bessel_i0", lambda x: paddle.i0(as_floating(x))
)
pure.emit("special_i1 special_modified_bessel_i1", lambda x: paddle.i1(as_floating(x)))
pure.emit("special_i0e", lambda x: paddle.i0e(as_floating(x)))
pure.emit("special_i1e", lambda x: paddle.i1e(as_floating(x)))

for _name in ("erfc", "erfinv", "logit", "polygamma", "sinc", "xlogy"):
    pure.helper(f"{_name} special_{_name}", _name)
for _name in ("entr", "erfcx", "log_ndtr", "ndtr", "ndtri", "xlog1py"):
    pure.helper(f"special_{_name}", _name)
pure.helper("igamma special_gammainc", "igamma")
pure.helper("igammac special_gammaincc", "igammac")
pure.helper("mvlgamma special_multigammaln", "mvlgamma")
declare("erfc special_erfc", result=FLOATING)
