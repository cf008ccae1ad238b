"""Training on no rows, where Paddle's own backward pass of a product fails."""

import paddle
import pytest
import torch
from support.conversions import scripted, to_paddle
from support.gradients import same_backward
from support.torch_export import exported
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Products(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.randn(4, 4))
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.pair, self.cell = nn.Bilinear(4, 4, 2), nn.GRUCell(4, 4)

    def forward(self, x):
        h = self.first(x)
        with torch.no_grad():
            still = h * 2
        rows = x[x[:, 0] > 100]
        return (
            self.second(rows),
            x @ self.w,
            torch.addmm(self.w[0], rows, self.w),
            torch.mv(x, self.w[0]),
            nn.functional.linear(x, self.w),
            h.t() @ x,
            h.detach() @ self.w,
            still @ self.w,
            torch.ones_like(h) @ self.w,
            (h > 0).float() @ self.w,
            self.pair(x, h),
            self.cell(x),
            nn.functional.scaled_dot_product_attention(self.w[None], x[None], x[None]),
            torch.cdist(x, self.w, compute_mode="use_mm_for_euclid_dist"),
        )


@pytest.mark.parametrize("rows", [0, 3])
def test_products_with_an_empty_factor_that_has_no_gradient(rows):
    same_backward(scripted(Products()), torch.randn(rows, 4), to_inputs=[])


def test_a_head_on_layers_that_are_frozen_after_loading():
    converted = scripted(nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 2)))
    assert "ops.Linear" not in converted.code
    first, _, head = converted.model.children()
    first.weight.trainable = first.bias.trainable = False
    x = to_paddle(torch.zeros(0, 4))
    converted.model(x).sum().backward()
    assert x.stop_gradient and first.weight.grad is None
    assert paddle.equal_all(head.weight.grad, paddle.zeros([4, 2]))


def test_factors_that_train_meet_plainly():
    class Scores(nn.Module):
        def __init__(self):
            super().__init__()
            self.query, self.key = nn.Linear(4, 4), nn.Linear(4, 4)
            self.register_buffer("turn", torch.randn(4, 4))

        def forward(self, x):
            keys = torch.cat([x, self.key(x)]) @ self.turn.t()
            return self.query(x).mm(keys.t())

    converted = scripted(Scores())
    assert converted.code.count(" @ ") == 2
    same_backward(converted, torch.zeros(0, 4), to_inputs=[])


@pytest.mark.parametrize("selects", [False, True])
def test_fixed_sizes_are_empty_only_by_selection(selects):
    class Projects(nn.Module):
        def __init__(self):
            super().__init__()
            self.w = nn.Parameter(torch.randn(4, 2))

        def forward(self, x):
            return (x[x[:, 0] > 100] if selects else x) @ self.w

    x = torch.randn(3, 4)
    converted = exported(Projects(), (x,))
    assert (" @ " in converted.code) != selects
    same_backward(converted, x, to_inputs=[])
