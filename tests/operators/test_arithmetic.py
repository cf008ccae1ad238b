import pytest
import torch
from support.conversions import scripted, traced
from support.tensor_formulas import (
    DTYPES,
    check_all,
    check_known,
    code_of,
    layouts,
    pairings,
    values,
)

WITH_NUMBERS = """
    a + 2; a + 0.1; a + True; 3 - a; a - 0.5; a * 3; 0.1 * a; a * True; a / 3; a / 0.3
    2 / a; a / 0; a * -1e9; a // 2; a // 0.3; a % 3; a % -0.7; torch.remainder(5, a + 9)
    torch.add(a, 2, 3); torch.rsub(a, 2, 3); torch.fmod(a, 2); torch.fmod(a, -0.7); -a
    torch.div(a, 2, rounding_mode="trunc"); torch.div(a, -2, rounding_mode="floor")
    a ** 2; a ** 2.0; a ** 3; a ** 5; a ** 0.5; a ** -0.5; a ** -1.0; a ** 0.1; a ** 0
    a * a; a ** 1; 2 ** a; 0.1 ** a; a.square(); a.reciprocal(); torch.float_power(a, 2)
    a.clamp(min=0); a.clamp(max=1.5); a.clamp(-1, 2); a.clamp(0.1, 2.3); a.clamp(2, 1)
    a.clamp_min(0.1); a.clamp_max(1); a.clip(0, 1)
"""
BINARY = """
    a + b; a - b; a * b; a / b; a // b; a % b; a ** b; torch.add(a, b, alpha=2)
    torch.sub(a, b, alpha=0.1); torch.rsub(a, b, alpha=3); torch.fmod(a, b)
    torch.div(a, b, rounding_mode="trunc"); torch.float_power(a, b); torch.max(a, b)
    torch.minimum(a, b); torch.fmax(a, b); torch.fmin(a, b); torch.gcd(a, b)
    torch.lcm(a, b); a.clamp(min=b); a.clamp(b, a * 2); torch.lerp(a, b, 0.7)
    torch.lerp(a, b, b); torch.addcmul(a, b, b, value=2); torch.addcdiv(a, b, a, value=3)
"""
MIXTURES = [(dtype, dtype) for dtype in DTYPES] + [
    (torch.float32, torch.float64),
    (torch.int64, torch.float32),
    (torch.int32, torch.int64),
    (torch.float32, torch.bool),
]


def with_divisors(first, second):
    pairs = pairings(first, second)
    return [*pairs, (pairs[0][0], pairs[0][1][pairs[0][1] != 0])]


def test_tensors_with_numbers():
    check_all(WITH_NUMBERS, [(x,) for dtype in DTYPES for x in layouts(dtype)])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_numbers_with_a_known_dtype(dtype):
    check_known(WITH_NUMBERS, [(values(dtype),)])


def test_promotion_at_run_time():
    check_all(BINARY, [p for mix in MIXTURES for p in with_divisors(*mix)], "a, b")


@pytest.mark.parametrize("dtypes", MIXTURES[:1] + MIXTURES[2:3] + MIXTURES[4:], ids=str)
def test_promotion_of_known_dtypes(dtypes):
    check_known(BINARY, with_divisors(*dtypes), "a, b")


def test_numbers_known_only_at_run_time():
    formulas = """
        a + n; n - a; a * r; a / n; a // n; a % n; a ** n; a ** r; r ** a; n ** a
        a.clamp(r, n); torch.add(a, a, alpha=n); a * a.flatten()[0].item()
        a / a.flatten()[0].item()
    """
    calls = [(x, n, 0.5) for d in DTYPES for x in layouts(d) for n in (2, 5)]
    check_all(formulas, calls, "a, n: int, r: float")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.uint8], ids=str)
def test_narrow_dtypes(dtype):
    a = torch.tensor([0, 1, 3, 200]).to(dtype)
    formulas = "a + b; a * b; a / b; a * 1e-6; a * -1e9; torch.max(a, b); a ** 2"
    check_all(formulas, [(a, a.flip(0)), (a, torch.tensor(0.5).double())], "a, b")


def test_large_integers_stay_exact():
    formulas = """
        a + 9007199254740993; a * 9007199254740993; a ** 3; a ** 7; 3 ** (a % 39)
        a.clamp(min=0); a.trunc(); torch.add(a, a, alpha=9007199254740993); a // 3
    """
    calls = [(torch.tensor([2**63 - 1, -(2**60) - 1, 38, 1]),)]
    check_all(formulas, calls)
    check_known(formulas, calls)


def test_a_large_attribute_stays_exact():
    class Hash(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.prime = 2**61 - 1

        def forward(self, ids):
            return ids * self.prime, ids + self.prime

    scripted(Hash(), (torch.arange(4),))


def test_division_by_a_number_is_exact():
    formulas = "(a / 41).floor(); (a / 49).floor(); (a / 49.0).long()"
    multiples = torch.arange(64) * 41 * 49
    check_all(formulas, [(multiples.to(dtype),) for dtype in DTYPES[:3]])


def test_saved_traces_hold_numbers_as_tensors():
    def scale(x):
        return x * 1.5, x[0] * 0.5, 1 - x, x / x.size(0), x // 2

    traced(scale, *[(values(dtype)[1:6],) for dtype in DTYPES[:4]])


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a * 0.5 + 1", "a * 0.5 + 1"),
        ("a + b", "ops.add(a, b)"),
        (
            "a.float() + b.long()",
            'a.astype("float32") + b.detach().astype("int64").astype("float32")',
        ),
        ("a.float() ** 2", 'paddle.square(a.astype("float32"))'),
        ("a.float().clamp(min=0)", 'ops.clamp(a.astype("float32"), min=0)'),
        ("(-a * 2).exp()", "ops.exp(-a * 2)"),
        ("b / (-a * 2)", "ops.div(b, ops.mul(ops.negative(a), 2))"),
        ("b / (-a + 1)", "ops.div(b, 1 - a)"),
        ("a.float() * 2", 'ops.signed_mul(a.astype("float32"), 2)'),
    ],
)
def test_spelling(formula, expected):
    assert code_of(f"return {formula}", "a, b") == f"return {expected}"
