"""Fully connected layers."""

import torch
from support.network_layers import check_both, check_gradients, check_layers, strided
from torch import nn

LINEAR = "F.linear(x, w); F.linear(x, w, b); F.linear(x, w[0]); F.linear(x, w, b[0])"
BILINEAR = "F.bilinear(x, x[..., 1:], w[:, :, None] * b[1:], b)"


def test_a_square_weight_is_not_transposed():
    inputs = [*strided(2, 3, 4), torch.randn(4), torch.randn(0, 4)]
    calls = [(x, torch.randn(4, 4), torch.randn(4)) for x in inputs]
    calls += [
        tuple((t * 9).to(dtype) for t in calls[0]) for dtype in (torch.int64, float)
    ]
    check_both(f"{LINEAR}; {BILINEAR}", calls, "x, w, b")


def test_gradients():
    args = torch.randn(2, 3, 4), torch.randn(4, 4), torch.randn(4)
    text = f"F.linear(x, w, b); F.linear(x, w[0]); {BILINEAR}"
    check_gradients(text, *args, parameters="x, w, b")


def test_layers():
    layers = [
        (nn.Linear(4, 4), "nn.Linear(4, 4)"),
        (nn.Linear(4, 1, bias=False), "nn.Linear(4, 1, bias_attr=False)"),
    ]
    check_layers([2, 3, 4], layers)
