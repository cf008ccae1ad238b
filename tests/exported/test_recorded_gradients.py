"""A graph that recorded `autograd.grad` holds the backward kernels."""

import pytest
import torch
import torch.nn.functional as F
from support.torch_export import exported
from torch.fx.experimental.proxy_tensor import make_fx

FUNCTIONS = [
    torch.tanh,
    torch.sigmoid,
    F.silu,
    F.relu,
    F.gelu,
    lambda x: F.gelu(x, approximate="tanh"),
    lambda x: F.softplus(x, 2, 1),
    lambda x: F.leaky_relu(x, 0.3),
    lambda x: F.celu(x, 0.7),
    lambda x: F.selu(x * 1, inplace=True),
    lambda x: x.softmax(0),
    lambda x: x.log_softmax(-1),
    lambda x: x[:, 1::2],
    lambda x: x[-1],
]


def slopes(x):
    x = x.detach().requires_grad_()
    return [torch.autograd.grad(f(x).sin().sum(), x)[0] for f in FUNCTIONS]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_backward_kernels(dtype):
    x = torch.randn(3, 5, dtype=dtype) * 2
    x[0, 0] = 0
    converted = exported(make_fx(slopes)(x), (x,), (-x,))
    assert "tanh_backward" in converted.code
