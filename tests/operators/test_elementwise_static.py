"""The elementwise code that real models use must survive a static graph."""

import paddle
import torch
from support.conversions import assert_same, to_paddle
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
