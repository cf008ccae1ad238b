"""Fine-tuning needs PyTorch's gradients, also where a helper treats a value apart."""

import paddle
import pytest
import torch
from support.conversions import assert_same, to_paddle
from support.tensor_formulas import methods, split

FORMULAS = split("""
    a * b; a / 3; 2 / b; a - b.double(); a ** 2; a ** 3; b ** 1.7; b ** a; 2.0 ** a
    a.clamp(min=0.1); a.clamp(-1, 2); a.float().clamp(-1, 2); a.to(torch.bool) * a
    a.clamp(min=b); torch.max(a, b); torch.min(a, a * 1); a.abs(); a % b; a.fmod(b)
    torch.lerp(a, b, 0.7); torch.addcdiv(a, a, b, value=2); torch.hypot(a, b)
    torch.logaddexp(a, b); torch.atan2(a, b); torch.where(b > 1, a, b); a.nan_to_num()
    a.masked_fill(b > 1, 0.0); b.masked_fill(a > 0, 0.0); a.masked_fill(a > 0, b[0])
    a.sinc(); a.erfc(); torch.special.log_ndtr(a); a.xlogy(b); a.sigmoid().logit(0.2)
    a.sign() * a; a.round() + a; a.detach() * a; a.long() * a; torch.fill(a, b[1])
    torch.div(a, b, rounding_mode="floor") + a; a.trunc() + a
    torch.zeros_like(a) + b; torch.polar(b, a).abs() * a; a.copysign(-b)
""")


@pytest.fixture(scope="module")
def converted():
    return methods([f"return {formula}" for formula in FORMULAS], "a, b")


@pytest.mark.parametrize("index", range(len(FORMULAS)), ids=FORMULAS)
def test_gradients(converted, index):
    theirs = torch.tensor([[-2.2, 0, 1], [0.5, 3.7, -0.4]]), torch.tensor([0.5, 2, 1.5])
    ours = to_paddle(theirs)
    for tensor, twin in zip(theirs, ours):
        tensor.requires_grad, twin.stop_gradient = True, False
    weights = torch.rand(2, 3)
    with torch.jit.optimized_execution(False):
        want = getattr(converted.reference, f"f{index}")(*theirs)
    got = getattr(converted.model, f"f{index}")(*ours)
    (want.float() * weights).sum().backward()
    (got.astype("float32") * to_paddle(weights)).sum().backward()
    for tensor, twin in zip(theirs, ours):
        assert_same(
            paddle.zeros_like(twin) if twin.grad is None else twin.grad,
            torch.zeros_like(tensor) if tensor.grad is None else tensor.grad,
        )
