"""Special functions: error, gamma and Bessel functions, and their relatives."""

from __future__ import annotations

from x2gen.emitters.aten.operands import as_floating
from x2gen.emitters.expression import paddle
from x2gen.emitters.registry import pure
from x2gen.emitters.rules import dtype, rank
from x2gen.emitters.rules.results import FLOATING, PROMOTED_FLOATING, Result
from x2gen.ir.graph import Layer

_unary = pure.of(result=FLOATING)
_binary = pure.of(result=PROMOTED_FLOATING)


def _stock(function: str, kernels: str) -> None:
    _unary.emit(kernels, lambda x: getattr(paddle, function)(as_floating(x)))


def _polygamma_dtype(layer: Layer) -> str | None:
    return layer.named["self"].facts.dtype


_stock("erf", "erf special_erf")
_stock("lgamma", "lgamma special_gammaln")
_stock("digamma", "digamma special_digamma special_psi")
_stock("i0", "i0 special_i0 special_modified_bessel_i0")
_stock("i1", "special_i1 special_modified_bessel_i1")
_stock("i0e", "special_i0e")
_stock("i1e", "special_i1e")

for _name in ("erfc", "erfinv", "logit", "sinc"):
    _unary.helper(f"{_name} special_{_name}", _name)
for _name in ("entr", "erfcx", "log_ndtr", "ndtr", "ndtri"):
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
