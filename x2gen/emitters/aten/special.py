"""Special functions: error, gamma and Bessel functions, and their relatives."""

from __future__ import annotations

from x2gen.emitters.aten.functions import of_floats
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import dtype, rank, sizes
from x2gen.emitters.rules.results import FLOATING, PROMOTED_FLOATING, Result
from x2gen.ir.graph import Layer

_unary = pure.of(result=FLOATING)
_binary = pure.of(result=PROMOTED_FLOATING)


def _polygamma_dtype(layer: Layer) -> str | None:
    return layer.named["self"].facts.dtype


of_floats("erf special_erf")
of_floats("lgamma special_gammaln")
of_floats("digamma special_digamma special_psi", stock=())
of_floats("i0 special_i0 special_modified_bessel_i0")
of_floats("special_i1 special_modified_bessel_i1")
of_floats("special_i1e")

for _name in ("erfc", "erfinv", "logit", "sinc"):
    _unary.helper(f"{_name} special_{_name}", _name)
for _name in ("entr", "erfcx", "i0e", "log_ndtr", "ndtr", "ndtri"):
    _unary.helper(f"special_{_name}", _name)
_unary.helper("mvlgamma special_multigammaln", "mvlgamma")
_binary.helper("xlogy special_xlogy", "xlogy")
_binary.helper("special_xlog1py", "xlog1py")
_binary.helper("igamma special_gammainc", "igamma")
_binary.helper("igammac special_gammaincc", "igammac")
pure.helper(
    "polygamma special_polygamma",
    "polygamma",
    result=Result(dtype.floating(_polygamma_dtype), rank.like("self")),
)
declare("erf", sizes=sizes.kept)
