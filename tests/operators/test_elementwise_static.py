"""The elementwise code that real models use must survive a static graph."""

import paddle
import pytest
import torch
from support.conversions import assert_same, from_text, scripted, to_paddle
from support.moved_elements import (
    same_gradients,
    same_in_the_predictor,
    same_when_static,
)
from support.tensor_formulas import methods

from x2gen.deploy.worker.loops import safe_loops

FORMULAS = """
    a + i, i / a, a / a.size(0), i // 2, a ** 3, a.abs() ** 1.5, 2.0 ** a, i ** 2,
    a.clamp(min=0), i.clamp(0, a.size(0)), torch.max(a, i), a == 0, i < a.size(0), i & 1,
    torch.where(a > 0, a, i), a.masked_fill(i > 1, float("-inf")), a.exp(), a.sign(),
    a.nan_to_num(), a.type_as(i), a.new_zeros([a.size(0)]), torch.full_like(i, 3),
    torch.arange(a.size(0), dtype=a.dtype), torch.arange(0, a.size(0), 0.5),
    torch.linspace(0, 1, a.size(0), dtype=a.dtype), torch.tensor([a.size(0), 2]),
    torch.dropout(a, 0.5, a.dim() > 5), torch.div(i, 2, rounding_mode="trunc"),
    a ** a.size(0), i ** i
"""


def test_a_free_batch_size():
    converted = methods([f"return ({FORMULAS})"], "a, i")
    spec = [paddle.static.InputSpec([None, 3], name) for name in ("float32", "int64")]
    static = paddle.jit.to_static(converted.model.f0, input_spec=spec, full_graph=True)
    for batch in (2, 5):
        args = torch.randn(batch, 3), torch.randint(1, 4, (batch, 3))
        with safe_loops():
            assert_same(tuple(static(*to_paddle(args))), converted.reference.f0(*args))


def test_adaptive_pools_at_unusual_ranks():
    pools = (
        "torch.adaptive_max_pool1d(a, [2]), torch._C._nn.adaptive_avg_pool2d(b, [1, 1])"
    )
    converted = methods([f"return {pools}"], "a, b")
    static = paddle.jit.to_static(converted.model.f0, full_graph=True)
    args = torch.randn(3, 5), torch.randn(2, 2, 3, 5, 7)
    want = paddle.utils.flatten(converted.reference.f0(*args))
    assert_same(paddle.utils.flatten(static(*to_paddle(args))), want)


def test_a_buffer_without_axes_is_written():
    class Counts(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("steps", torch.zeros([]))

        def forward(self, x):
            early = x * self.steps
            self.steps.add_(x.sum())
            return early + self.steps

    converted = scripted(Counts())
    paddle.jit.to_static(converted.model, full_graph=True)
    converted.check(*[(torch.rand(3),) for _ in range(3)])


def test_a_known_float64_keeps_the_digits_of_its_numbers():
    converted = methods(["return (a.double() * 0.1 + 0.7) / 1.1"], "a")
    static = paddle.jit.to_static(converted.model.f0, full_graph=True)
    x = torch.rand(4)
    assert_same(static(to_paddle(x)), converted.reference.f0(x), tolerance=1e-11)


def test_numbers_that_float32_does_not_hold():
    formulas = (
        "i * 16777217, i - 16777217, d * 1e300, (d * 0 + 1e-300) > 0, tiny.rsqrt()"
    )
    converted = methods([f"return {formulas}"], "i, d, tiny")
    static = paddle.jit.to_static(converted.model.f0, full_graph=True)
    for tiny in (1e-40, -1e-40, 0.0, -0.0, 1e-31, 1e38, torch.inf):
        args = torch.arange(3), torch.rand(3).double(), torch.full([16], tiny)
        assert_same(tuple(static(*to_paddle(args))), converted.reference.f0(*args))


@pytest.mark.parametrize("total", ["a.sum()", "a.sum(0)"])
def test_a_stored_write_in_a_branch(total):
    body = f"""total = {total}
 kept, before = [total], total * 2
 total.mul_(a[0, 0])
 if a[0, 1] > 0:
  total.add_(a.max())
 return (a * before + kept[0],)"""
    converted = scripted(from_text(f"def f(a):\n {body}"))
    assert "ops.store(" in converted.code
    if total == "a.sum()":
        with pytest.raises(NotImplementedError, match="0-dim"):
            same_when_static(converted, (torch.ones(2, 2),))
        return
    calls = [(torch.tensor([[3.0, sign], [2, 5]]),) for sign in (1, -1, 1)]
    same_in_the_predictor(converted, *calls, as_documented=True)
    same_when_static(converted, *calls)
    paddle.jit.to_static(converted.model, full_graph=True)
    same_gradients(converted, *calls[0])
