import math

import pytest
from support.plain_expressions import check_expression, split

INTS = [-7, -1, 0, 2, 5]
FLOATS = [-2.5, -0.0, 0.1, 0.5, 1.0, 3.5, 800.0, math.inf, math.nan]
VALUES = {
    "i": ("int", INTS),
    "j": ("int", INTS),
    "x": ("float", FLOATS),
    "y": ("float", FLOATS),
    "p": ("bool", [False, True]),
    "q": ("bool", [False, True]),
    "z": ("complex", [1 + 2j, -0.5 + 0j, 0j, 800 + 1j]),
}
EXPRESSIONS = """
    i + j; i - x; i * j; -i; i / j; x / y; i / 2; i // j; x // y; i // x; i % (2 * j + 1); x % y
    x % j; divmod(i, j); (2 * i + 1) ** j; x ** abs(y); x ** 2; 2 ** i; i ** 0.5; i & j; i | j; i ^ j
    i << 2; i >> 1; p & q; p | q; p ^ q; not p; p and q; p or q; p == q; i < x; x != y
    abs(i); abs(x); min(i, j); max(i, x); min(x, y); max(x, y); max([x, y, 1.0])
    float(i); float(p); int(p); bool(i); bool(x); round(x); round(i); bin(i); hex(i)
    oct(i); z * z + x; z / 2j; abs(z); complex(i, x); math.floor(i); math.sqrt(x)
    math.sqrt(i); math.log(x); math.log(x, y); math.log10(i); math.log1p(x)
    math.exp(x); math.expm1(x); math.sin(x); math.cos(i); math.tan(x); math.asin(x)
    math.acos(x); math.atan(x); math.atan2(x, y); math.sinh(x); math.cosh(x)
    math.tanh(x); math.asinh(x); math.acosh(x); math.atanh(x); math.erf(x)
    math.erfc(x); math.fabs(i); math.copysign(x, y); math.fmod(x, y); math.fmod(i, j)
    math.gcd(i, j); math.degrees(x); math.radians(i); math.isnan(x); math.isinf(x)
    math.isfinite(x); math.ldexp(x, i); math.frexp(x); math.modf(x); math.pow(2, j)
    math.gamma(x); math.gamma(i); math.lgamma(x); math.lgamma(i); math.remainder(x, y)
    math.gamma(-x); math.lgamma(-x); math.factorial(i)
    1j / z; z ** -1.0; z ** z; cmath.sinh(z); cmath.cos(z * 1j); cmath.log10(z); cmath.atanh(z + 1)
    cmath.acos(z); cmath.atan(z + 1j); cmath.tan(z); cmath.log(z, 2.0); cmath.exp(z); cmath.sqrt(z); cmath.phase(z); cmath.log(z); str(x); str(i); str(p)
    (-2) ** 2; -(i - j); i - (j - 3); (i < j) == (j < 1); float("inf"); -0.0; 1e-30 * x
    [k for k in range(i, j)]; [k for k in range(i, j, -2)]
"""


@pytest.mark.parametrize("expression", split(EXPRESSIONS))
def test_numbers_follow_torchscript(expression):
    check_expression(expression, VALUES)
