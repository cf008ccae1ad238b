import torch
from support.tensor_formulas import DTYPES, check_all, layouts, pairings

NAMES = """
    erf erfc erfcx erfinv gammaln digamma i0 i0e i1 i1e logit sinc entr ndtr log_ndtr
    ndtri expit
"""


def test_unary_functions():
    formulas = ";".join(f"torch.special.{name}(a)" for name in NAMES.split()) + """
        a.logit(0.2); a.logit(0.6); a.logit(0.0); (a.abs() + 2).mvlgamma(3)
        torch.polygamma(0, a); torch.polygamma(1, a + 0.25); torch.polygamma(2, a + 0.25)
        torch.xlogy(a, 2); torch.xlogy(0, a)
    """
    check_all(formulas, [(x,) for dtype in DTYPES for x in layouts(dtype)])


def test_binary_functions():
    formulas = "a.xlogy(b); torch.special.xlog1py(a, b); a.igamma(b); a.igammac(b)"
    mixtures = [*zip(DTYPES, DTYPES), DTYPES[1:3]]
    check_all(formulas, [p for mix in mixtures for p in pairings(*mix)], "a, b")


def test_tails_keep_their_digits():
    formulas = """
        a.erfc().log(); torch.special.erfcx(a * 100).log(); torch.special.log_ndtr(-a)
        (-torch.special.log_ndtr(a)).log(); torch.special.ndtri((-a * a).exp())
    """
    check_all(formulas, [(torch.linspace(0.2, 25, 125, dtype=torch.float64),)])
