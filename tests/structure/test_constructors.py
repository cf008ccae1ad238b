"""A class takes few arguments, and works out the rest."""

from collections import OrderedDict

import pytest
import torch
from support.conversions import traced
from torch import nn

X = torch.randn(2, 6, 3, 3)


class Block(nn.Module):
    def __init__(self, width, times, act):
        super().__init__()
        self.enter = nn.LazyConv2d(width, 1)
        self.up, self.down = nn.Conv2d(width, times * width, 1), nn.Conv2d(
            times * width, width, 1
        )
        self.tail = nn.Sequential(nn.Conv2d(width, width, 1), act)
        self.gain, self.width = nn.Parameter(torch.rand(width)), width

    def forward(self, x):
        x = self.tail(self.down(self.up(self.enter(x))))
        return x * self.gain.view(self.width, 1, 1) * 0.7


def blocks(*times):
    acts = nn.ReLU(), nn.Identity(), nn.Tanh()
    model = nn.Sequential(*map(Block, (4, 5, 7), times, acts))
    model(X)
    return traced(model, (X,)).code


def test_a_multiple_and_a_shape_follow_from_the_width():
    code = blocks(3, 3, 3)
    assert "3 * out_channels" in code and "[self.out_channels, 1, 1]" in code
    assert "activation: nn.Layer" in code and ": list" not in code


def test_widths_in_no_fixed_ratio_are_arguments_of_their_own():
    assert "* out_channels" not in blocks(3, 3, 2)


class Stage(nn.Module):
    def __init__(self, *acts):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(6, 6, 1), *acts)

    def forward(self, x):
        return x + self.body(x)


@pytest.mark.parametrize("count, is_whole", [(1, False), (3, True)])
def test_a_child_that_differs_in_many_layers_is_passed_whole(count, is_whole):
    stages = (Stage(*(act() for _ in range(count))) for act in (nn.ReLU, nn.Tanh))
    first, second = stages
    if is_whole:  # so that they are no run of equal layers
        first.body[2], second.body[2] = nn.Sigmoid(), nn.GELU()
    assert (
        "body: nn.Layer" in traced(nn.Sequential(first, second), (X,)).code
    ) == is_whole


def test_a_chain_whose_children_are_called_one_by_one_needs_no_class():
    class Headed(nn.Module):
        def __init__(self):
            super().__init__()
            layers = OrderedDict(norm=nn.LayerNorm(3), fc=nn.Linear(3, 2))
            self.head = nn.Sequential(layers)

        def forward(self, x):
            return self.head.fc(self.head.norm(x).sin())

    assert traced(Headed(), (X,)).code.count("class ") == 1
