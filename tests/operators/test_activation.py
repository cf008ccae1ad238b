"""Activation functions and softmax."""

import math

import paddle
import pytest
import torch
from support.conversions import from_text, scripted, to_paddle, traced
from support.network_layers import (
    check_both,
    check_gradients,
    check_layers,
    settled_code,
    strided,
)
from support.tensor_formulas import values
from torch import nn

ACTIVATIONS = """
    F.relu(x); F.relu6(x); F.selu(x); F.silu(x); F.mish(x); F.gelu(x)
    F.gelu(x, approximate='tanh'); F.hardswish(x); F.hardsigmoid(x); F.logsigmoid(x)
    F.elu(x); F.elu(x, 0.3); torch.ops.aten.elu(x, 0.5, 2, 3); F.celu(x); F.celu(x, 2.0)
    F.leaky_relu(x); F.leaky_relu(x, -2.0); F.hardtanh(x); F.hardtanh(x, -2.0, 3.0)
    F.softplus(x); F.softplus(x, 3.0, 2.0); F.softshrink(x); F.softshrink(x, 2.0)
    F.hardshrink(x); F.hardshrink(x, 2.0); F.threshold(x, 1.0, -4.0); F.softsign(x)
    F.tanhshrink(x); F.rrelu(x); F.rrelu(x, -1.0, 4.0)
"""
SOFTMAXES = """
    F.softmax(x, -1); F.softmax(x, 0); F.log_softmax(x, -1); F.log_softmax(x, 0)
    F.softmin(x, 0); F.softmax(x, 0, dtype=torch.float64); torch._softmax(x, 0, False)
    F.log_softmax(x, -1, dtype=torch.float64); torch._log_softmax(x, 0, False)
"""


def finite(dtype):
    x = values(dtype)
    return x[x.isfinite()]


def test_every_activation_on_its_corners_and_in_every_layout():
    inputs = [finite(torch.float32)[None], *strided(3, 4), torch.randn(0, 2)]
    inputs += [torch.tensor(-0.7), finite(torch.float64), values(torch.int64)]
    check_both(ACTIVATIONS, list(zip(inputs)))


def test_infinities():
    text = """
        F.relu(x); F.logsigmoid(x); F.softshrink(x); F.threshold(x, 1.0, 2.0); F.elu(x)
        F.leaky_relu(x); F.hardtanh(x); F.softplus(x); F.hardsigmoid(x); F.relu6(x)
        F.hardshrink(x); F.selu(x); F.celu(x)
    """
    check_both(text, [(torch.tensor([-math.inf, math.inf, -1e30, 1e30]),)])


def test_gradients():
    check_gradients(f"{ACTIVATIONS}; {SOFTMAXES}; F.glu(x)", torch.randn(5, 6) * 3)


def test_gradients_at_zero():
    text = "F.relu(x); F.relu6(x); F.elu(x, 0.5); F.logsigmoid(x)"
    check_gradients(f"{text}; F.prelu(x, x[:1] + 0.25)", torch.zeros(2))


def test_softmax():
    inputs = [*strided(3, 8), torch.randn(0, 2), torch.randn(2, 0), torch.tensor(2.0)]
    inputs += [torch.randn(4).double(), torch.arange(3)]
    check_both(SOFTMAXES, list(zip(inputs)))


def test_log_softmax_goes_below_minus_64():
    x = torch.tensor([[0.0, -100.0, -1e4, -math.inf] * 2])
    check_both("F.log_softmax(x, -1); F.softmax(x, -1)", [(x,)])


def test_the_safe_softmax_of_a_masked_row_is_zero():
    x = torch.tensor([[-math.inf] * 8, [1.0, -math.inf] * 4])
    check_both("torch._safe_softmax(x, -1)", [(x,)])


def test_gated_units_and_learned_slopes():
    text = "F.glu(x); F.glu(x, 0); F.prelu(x, w); F.prelu(x, w[:1])"
    inputs = [*strided(2, 4, 6), torch.randn(2, 4), torch.randn(4), torch.tensor(-1.0)]
    check_both(text, [(x, torch.randn(4)) for x in inputs], "x, w")


def test_random_slopes_lie_in_their_range():
    model = scripted(from_text("def f(x):\n return torch.rrelu(x, 0.5, 2.0, True)\n"))
    slopes = -model.model(to_paddle(-torch.ones(4000)))
    assert 0.5 <= slopes.min() < 0.6 and 1.9 < slopes.max() <= 2
    assert paddle.equal_all(model.model(paddle.ones([9])), paddle.ones([9]))


def test_a_known_dtype_gives_paddles_own_call():
    code = settled_code("F.glu(x), F.gelu(x)", torch.ones(2))
    assert "ops." not in code


def test_layers():
    check_layers(
        [3, 4, 6],
        [
            (nn.ReLU(inplace=True), "ops.SignedReLU()"),  # since the caller sees its -0
            (nn.ReLU6(inplace=True), "ops.ReLU6()"),
            (nn.Hardtanh(-0.5, 0.25), "ops.Hardtanh(min=-0.5, max=0.25)"),
            (nn.SiLU(inplace=True), "ops.Silu()"),
            (nn.GELU("tanh"), "nn.GELU(approximate=True)"),
            (nn.ELU(0.5), "ops.ELU(alpha=0.5)"),
            (nn.CELU(2.0), "ops.CELU(alpha=2.0)"),
            (nn.SELU(), "ops.SELU()"),
            (nn.Mish(), "ops.Mish()"),
            (nn.Tanh(), "nn.Tanh()"),
            (nn.Sigmoid(), "nn.Sigmoid()"),
            (nn.Hardswish(), "ops.Hardswish()"),
            (nn.Hardsigmoid(), "ops.Hardsigmoid()"),
            (nn.LeakyReLU(0.2), "ops.LeakyReLU(negative_slope=0.2)"),
            (nn.Softplus(2.0, 1.0), "ops.Softplus(beta=2.0, threshold=1.0)"),
            (nn.Hardshrink(0.3), None),
            (nn.Softmax(1), "ops.Softmax(axis=1)"),
            (nn.GLU(1), "nn.GLU(axis=1)"),
            (nn.PReLU(4), "nn.PReLU(num_parameters=4)"),
            (nn.PReLU(), "nn.PReLU()"),
            (nn.RReLU(0.1, 0.4), "ops.RReLU(lower=0.1, upper=0.4)"),
            (nn.LogSoftmax(1), "ops.LogSoftmax(axis=1)"),
            (nn.Softsign(), None),
            (nn.Identity(), None),
        ],
    )


@pytest.mark.parametrize("convert", [scripted, traced])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_half_precision_model_that_starts_with_layers_without_weights(convert, dtype):
    layers = nn.ReLU(), nn.Dropout(), nn.Softmax(-1), nn.Upsample(scale_factor=2)
    model = nn.Sequential(*layers, nn.Conv2d(2, 2, 1), nn.MaxPool2d(2), nn.GELU())
    convert(model.to(dtype).eval(), (torch.randn(1, 2, 4, 4, dtype=dtype),))
