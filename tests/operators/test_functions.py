import torch
from support.tensor_formulas import (
    DTYPES,
    check_all,
    check_known,
    layouts,
    pairings,
    values,
)

NAMES = """
    exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos tan asin acos atan sinh cosh
    tanh asinh arccosh atanh sigmoid deg2rad rad2deg abs floor ceil round trunc frac sign
    sgn nan_to_num frexp
"""
UNARY = ";".join(f"torch.{name}(a)" for name in NAMES.split()) + """
    torch.round(a * 1.01, decimals=1); torch.round(a, decimals=-1); abs(a)
    a.nan_to_num(1.0, 2.0, -3.0)
"""


def test_unary_functions():
    check_all(UNARY, [(x,) for dtype in DTYPES for x in layouts(dtype)])


def test_unary_functions_of_known_dtypes():
    for dtype in (torch.float32, torch.int64):
        check_known(UNARY, [(values(dtype),)])


def test_binary_functions():
    names = "atan2 copysign heaviside hypot logaddexp logaddexp2 ldexp nextafter"
    mixtures = [*zip(DTYPES, DTYPES), DTYPES[:2], DTYPES[1:3], (DTYPES[2], DTYPES[0])]
    calls = [pair for mixture in mixtures for pair in pairings(*mixture)]
    check_all(";".join(f"torch.{name}(a, b)" for name in names.split()), calls, "a, b")


def test_extreme_magnitudes():
    formulas = "a.hypot(a).log(); a.frexp(); a.frexp()[0].ldexp(a.frexp()[1]).log()"
    single = torch.tensor([1e-42, 1e-30, 1 - 2**-24, 2**20, 2e38])
    double = torch.tensor([5e-324, 2**60 - 2.0**7, 1e308], dtype=torch.float64)
    check_all(formulas, [(single[1:],), (double[1:],)])
    check_all("a.frexp()", [(single,), (double,)])
