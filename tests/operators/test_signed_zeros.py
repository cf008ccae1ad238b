"""A -0 reaches the caller, and the code stays plain where none can."""

import numpy as np
import paddle
import pytest
import torch
from support.conversions import assert_same, scripted, to_paddle, traced
from support.tensor_formulas import code_of, methods, split
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
VALUES = torch.tensor([0.0, -0.0, 1, -1, 0.3, -4])
FORMULAS = split("""
    -a; a * 2; a * -2; a * 0; a / 2; a / -2; 2 / a; a - 0; 0 - a; a + 0; (a + 0) * 2
    -(-a); (a * b) * 3; -a + -b; -a - b; torch.add(a, b, alpha=-2); a.abs() * -1
    torch.addcmul(a, a, b, value=2); (a > 0) * -1.0; (a > 0).float() * -3; a / a.size(0)
    a.relu(); (-a).relu(); a.relu() * 2; torch._C._nn.relu6(a); torch._C._nn.hardtanh(a)
    a.clamp(min=0); a.clamp(-1, 1); a.clamp(max=0); torch.threshold(a, -5.0, 1.0)
    torch.threshold(a, 0.5, 0.0); torch._C._nn.leaky_relu(a); torch._C._nn.elu(a)
    torch.selu(a); a.erfinv(); a.sqrt(); torch.xlogy(a, b); torch.where(b > 0, a, 2.0)
    torch.where(b[:1] >= 0, -a, b); -torch.max_pool1d(-a[None, None], 1)
    torch._C._nn.hardswish(a + 0.5) * 2; torch.cat([a.exp(), -b]).tanh()
    (a.exp() - 9) / float("inf") * 2
    torch._C._nn.nll_loss(a[:, None], torch.zeros_like(a).long(), None, 0)
""")


def same_bits(got, want, at=""):
    assert_same(got, want, at=at)
    is_zero = want.numpy(force=True) == 0
    signs = np.signbit(got.numpy()), np.signbit(want.numpy(force=True))
    assert (signs[0] == signs[1])[is_zero].all(), f"{at}: {got}, not {want}"


@pytest.mark.parametrize("prologue", ["", "a, b = a.float(), b.float()\n "])
def test_results(prologue):
    converted = methods([f"{prologue}return [{', '.join(FORMULAS)}]"], "a, b")
    args = VALUES.repeat_interleave(6), VALUES.repeat(6)
    with torch.jit.optimized_execution(False):
        wanted = converted.reference.f0(*args)
    free = [paddle.static.InputSpec([None], stop_gradient=True)] * 2
    static = paddle.jit.to_static(converted.model.f0, free, full_graph=True)
    runs = [(converted.model.f0, True), (converted.model.f0, False), (static, True)]
    for function, stops in runs[: 3 if prologue else 2]:
        a, b = to_paddle(args)
        a.stop_gradient = stops
        for formula, got, want in zip(FORMULAS, function(a, b), wanted):
            same_bits(got, want, formula)


def test_arguments_buffers_and_stock_layers():
    class Writes(nn.Module):
        def __init__(self):
            super().__init__()
            self.act = nn.ReLU()
            self.register_buffer("last", torch.ones(6))

        def forward(self, x, y):
            x[1:].mul_(-2)
            self.last.copy_(-y)
            return self.act(y)

    converted = scripted(Writes())
    theirs = VALUES.clone(), VALUES.clone()
    ours = to_paddle(theirs)
    ours[1].stop_gradient = False
    result = converted.model(*ours)
    same_bits(result, converted.reference(*theirs))
    same_bits(ours[0], theirs[0])
    same_bits(converted.model.last, converted.reference.last)
    result.sum().backward()
    assert ours[1].grad.tolist() == (VALUES > 0).tolist()


@pytest.mark.parametrize(
    "body",
    [
        "(-a).exp()",
        "a * 2 + 1",
        "a.sum() * 0.5",
        "a.sigmoid() * a.abs() / 2",
        "(a.sum(0) + a * -2).relu() * 2",
        "-a > 0",
    ],
)
def test_plain_where_no_negative_zero_comes_out(body):
    code = code_of(f"a = a.float()\n return {body}")
    assert not any(name in code for name in ("mul", "div", "negative", "signed"))


def test_instances_keep_one_class():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(3, 3)

        def forward(self, x):
            return -self.fc(x)

    code = traced(nn.Sequential(Block(), Block()), (torch.randn(2, 3),)).code
    assert code.count("negative(") == 1 and "if " not in code
