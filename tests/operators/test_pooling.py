"""Pooling."""

import itertools
from typing import List, Optional

import pytest
import torch
import torch.nn.functional as F
from support.conversions import scripted
from support.network_layers import (
    check_both,
    check_gradients,
    check_layers,
    settled_code,
    strided,
)
from torch import nn

POOLS = """
    F.max_poolNd(x, 2); F.max_poolNd(x, 3, 2, 1); F.max_poolNd(x, 3, 2, 0, 1, True)
    F.max_poolNd(x, 2, 2, 1, 1, True); F.max_poolNd(x, 2, 1, 1, 2)
    F.avg_poolNd(x, 2); F.avg_poolNd(x, 3, 2, 1); F.avg_poolNd(x, 3, 2, 1, False, False)
    F.avg_poolNd(x, 3, 2, 1, True); F.avg_poolNd(x, 3, 2, 0, True)
    F.avg_poolNd(x, 2, 2, 1, True); F.avg_poolNd(x, 3, 2, 1, True, False)
    F.adaptive_avg_poolNd(x, 1); F.adaptive_avg_poolNd(x, 3); F.adaptive_avg_poolNd(x, 7)
    F.adaptive_max_poolNd(x, 1); F.adaptive_max_poolNd(x, 4); F.lp_poolNd(x, 2.0, 2)
"""
WITH_INDICES = """
    F.max_poolNd_with_indices(x, 3, 2, 1); F.max_poolNd_with_indices(x, 2, 2, 1, 2, True)
    F.adaptive_max_poolNd_with_indices(x, 3)
"""


def shape_of(axes):
    return [2, 3, *[6, 5, 4][:axes]]


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_pools(axes):
    shape = shape_of(axes)
    inputs = [*strided(*shape), torch.randn(shape[1:]), torch.randn(0, *shape[1:])]
    inputs += [torch.randn(shape).double(), torch.randint(-9, 9, shape)]
    inputs += [torch.randint(2, shape).float()]  # ties
    text = f"{POOLS}; {WITH_INDICES}".replace("Nd", f"{axes}d")
    check_both(text, list(zip(inputs)))


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_gradients(axes):
    check_gradients(POOLS.replace("Nd", f"{axes}d"), torch.randn(shape_of(axes)))


def test_every_small_window():
    def f(
        x,
        kernel: List[int],
        stride: List[int],
        pad: List[int],
        ceil: bool,
        divisor: Optional[int],
    ):
        return (
            F.max_pool2d(x, kernel, stride, pad, 1, ceil),
            F.max_pool2d_with_indices(x, kernel, stride, pad, [1, 2], ceil),
            F.avg_pool2d(x, kernel, stride, pad, ceil, True, divisor),
            F.avg_pool2d(x, kernel, stride, pad, ceil, False, divisor),
        )

    model, x = scripted(f), torch.randn(1, 2, 5, 8)
    for k, step, pad, ceil, divisor in itertools.product(
        (1, 2, 3, 4), (1, 2, 3), (0, 1, 2), (False, True), (None, -3)
    ):
        if 2 * pad <= k:
            model.check((x, [k], [step, step + 1], [pad], ceil, divisor))


def test_unpooling():
    text = """
        F.max_unpool2d(x[:, :, :2, :2], i, [2, 2]); F.max_unpool1d(x[:, 0, :2, :2], i[:, 0] % 4, [2])
        F.max_unpool2d(x[0, :, :2, :2], i[0], [2, 2], [2, 2], [0, 0], [5, 4])
    """
    places = torch.tensor([[1, 6], [8, 15]]).repeat(2, 3, 1, 1)
    calls = [(x, places) for x in strided(2, 3, 4, 4)]
    check_both(text, calls, "x, i")
    check_gradients(text, *calls[0], parameters="x, i")


def test_fractional_pools_use_the_given_samples():
    text = """
        torch._C._nn.fractional_max_pool2d(x[:, :, 0], [2, 3], [3, 4], u[..., :2])
        torch._C._nn.fractional_max_pool3d(x, [2, 2, 3], [2, 4, 3], u)
    """
    calls = [(x, torch.rand(2, 3, 3)) for x in strided(2, 3, 5, 7, 9)]
    check_both(text, calls, "x, u")


def test_a_fractional_power_of_a_negative_number_stays_nan():
    check_both("F.lp_pool1d(x, 1.5, 2)", [(torch.tensor([[[1.0, 2, -1, 3]]]),)])


def test_a_known_rank_gives_paddles_own_call():
    text = "F.avg_pool2d(x, 3, 1, 1), F.adaptive_avg_pool2d(x, 2)"
    assert "ops." not in settled_code(text, torch.ones(1, 1, 4, 4))


def test_layers_over_images():
    check_layers(
        [2, 3, 6, 5],
        [
            (nn.MaxPool2d(3, 2, 1), "ops.MaxPool((3, 3), stride=2, padding=1)"),
            (nn.MaxPool2d(3, 2, ceil_mode=True), "stride=2, ceil_mode=True"),
            (nn.MaxPool2d(2, 2, 1, ceil_mode=True), "ops.MaxPool((2, 2), padding=1"),
            (nn.MaxPool2d(2, dilation=2), "ops.MaxPool((2, 2), dilation=2)"),
            (nn.AvgPool2d((2, 1)), "nn.AvgPool2D((2, 1))"),
            (nn.AvgPool2d(3, 2, 1, ceil_mode=True), "exclusive=False"),
            (nn.AvgPool2d(3, 2, 1, count_include_pad=False), None),
            (nn.AvgPool2d(2, divisor_override=3), "ops.AvgPool((2, 2), divisor=3)"),
            (nn.AdaptiveAvgPool2d(1), "ops.AdaptiveAvgPool((1, 1))"),
            (nn.AdaptiveMaxPool2d((4, 3)), "ops.AdaptiveMaxPool((4, 3))"),
        ],
    )


@pytest.mark.parametrize("axes", [1, 3])
def test_layers_over_other_axes(axes):
    kinds = {
        "Max": (3, 2, 1),
        "Avg": (3, 2, 1),
        "AdaptiveAvg": (3,),
        "AdaptiveMax": (3,),
    }
    layers = [
        (
            getattr(nn, f"{kind}Pool{axes}d")(*args),
            f"ops.{kind}Pool((3" if "Max" in kind else f"nn.{kind}Pool{axes}D(3",
        )
        for kind, args in kinds.items()
    ]
    check_layers(shape_of(axes), layers)


def test_scripted_layers_take_an_input_without_a_batch_axis():
    pools = (
        nn.MaxPool2d(2),
        nn.AvgPool2d(3, 1, 1, False, False),
        nn.AdaptiveAvgPool1d(2),
    )
    calls = (torch.randn(2, 6, 8),), (torch.randint(9, (2, 6, 8)).double(),)
    assert scripted(nn.Sequential(*pools), *calls).code.count("class ") == 1
