import pytest
import torch
from support.tensor_formulas import (
    DTYPES,
    check_all,
    check_known,
    code_of,
    layouts,
    pairings,
    values,
)

UNARY = """
    a > 0; a <= 0.1; 2 >= a; a == 0; a == 1; a != 0.5; a == 0.1; a == True; a < True
    a >= 0.1; a < 0.1; a > -0.3; a <= -0.3; a & 3; a | True; a ^ 1; a << 2; a >> 1; ~a; a.logical_not(); a.isnan(); a.isinf()
    a.isfinite(); a.isposinf(); a.isneginf(); a.isreal(); a.signbit(); torch.where(a)
    torch.where(a > 0, a, 0); torch.where(a > 0, 0.1, a); torch.where(a > 0, 1, 0)
    torch.where(a > 0, 1, 0.5); torch.where(a > 0, True, False); a.masked_fill(a > 0, 3)
    a.masked_fill(a > 0, -0.1); a.masked_fill(a < 1, float("-inf"))
"""
BINARY = """
    a < b; a <= b; a > b; a >= b; a == b; a != b; a & b; a | b; a ^ b; a << b; a >> b
    a.logical_and(b); a.logical_or(b); a.logical_xor(b); torch.where(a > b, a, b)
    torch.isclose(a, b); torch.isclose(a, b, 0.5, 0.2, True); torch.allclose(a, b)
    torch.equal(a, b); torch.equal(a, a); a.masked_fill(a > 0, b); a.masked_fill(b > 0, 1)
"""
MIXTURES = [(dtype, dtype) for dtype in DTYPES] + [
    (torch.float32, torch.float64),
    (torch.int64, torch.float32),
    (torch.int32, torch.int64),
    (torch.bool, torch.int64),
]


def test_with_numbers():
    check_all(UNARY, [(x,) for dtype in DTYPES for x in layouts(dtype)])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_with_numbers_and_a_known_dtype(dtype):
    check_known(UNARY, [(values(dtype),)])


def test_promotion_at_run_time():
    check_all(BINARY, [pair for mix in MIXTURES for pair in pairings(*mix)], "a, b")


@pytest.mark.parametrize("dtypes", MIXTURES[:1] + MIXTURES[4:], ids=str)
def test_promotion_of_known_dtypes(dtypes):
    check_known(BINARY, pairings(*dtypes), "a, b")


@pytest.mark.parametrize("dtype", [*DTYPES[:2], torch.complex64], ids=str)
def test_nearly_equal_floats_differ(dtype):
    formulas = "a == 0; a != 0; a == 1; a == a * 2; torch.equal(a, a * 1.0000000001)"
    calls = [(torch.tensor([1e-20, 0, 1 + 1e-12, 1], dtype=dtype),)]
    check_all(formulas, calls)
    check_known(formulas, calls)


def test_masks_broadcast_over_strided_tensors():
    formulas = """
        a.masked_fill(b, -1e9); torch.where(b, a, a * 2); torch.where(b, 0.0, a); a * b
        (a > 0) & b; a == a.flip(0); torch.max(a, b)
    """
    scores = torch.randn(2, 5, 3, 5).transpose(1, 2)
    shapes = [(2, 1, 1, 5), (5, 5), (3, 1, 1), (1, 1, 5, 1), (2, 1, 1, 1, 5), ()]
    masks = [torch.rand(shape) > 0.5 for shape in shapes]
    check_all(formulas, [(scores, m) for m in (*masks, masks[1].t())], "a, b")


def test_where_keeps_half_precision():
    x = torch.tensor([-1.0, 2.0]).half()
    check_all("torch.where(a > 0, a, 0.0)", [(x,)])


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a.masked_fill(a > 0, 1.0)", "a.masked_fill(a > 0, 1.0)"),
        ("(a > 0) & ~(a > 2)", "(a > 0) & ~(a > 2)"),
        (
            "torch.where(a > 0, a.float(), 0) + 1",
            'paddle.where(a > 0, a.astype("float32"), 0.0) + 1',
        ),
    ],
)
def test_spelling(formula, expected):
    assert code_of(f"return {formula}") == f"return {expected}"
