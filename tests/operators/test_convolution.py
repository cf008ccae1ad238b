"""Convolutions, unfolding and folding."""

import itertools
from typing import List

import pytest
import torch
import torch.nn.functional as F
from support.conversions import scripted, traced
from support.network_layers import (
    check_both,
    check_gradients,
    check_layers,
    settled_code,
    strided,
)
from torch import nn

FORWARD = """
    F.convNd(x, w); F.convNd(x, w, b, 2, 1); F.convNd(x, w, b, 1, 2, 2)
    F.convNd(x, w, b, 1, 'same'); F.convNd(x, w, None, 1, 'same', 3)
    F.convNd(x, w, b, 2, 'valid'); F.convNd(x, w[:, :2], b, 1, 1, 1, 2)
    F.convNd(x, w[:, :1], b, 1, 'same', 1, 4)
"""
TRANSPOSED = """
    F.conv_transposeNd(x, w); F.conv_transposeNd(x, w, b, 2, 1, 1)
    F.conv_transposeNd(x, w[:, :2], b, 1, 0, 0, 2, 3)
    F.conv_transposeNd(x, w[:, :1], b, 2, 1, 0, 4)
    F.conv_transposeNd(x, w, b, 2, 1, 2, 1, 3); F.conv_transposeNd(x, w, b, 1, 2, 1, 1, 2)
"""


def operands(axes):
    sizes, kernel = [5, 4, 6][:axes], [2, 3, 2][:axes]
    return [2, 4, *sizes], torch.randn(4, 4, *kernel), torch.randn(4)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_convolutions(axes):
    shape, w, b = operands(axes)
    calls = [(x, w, b) for x in strided(*shape)]
    calls += [(torch.randn(shape[1:]), w, b), (torch.randn(0, *shape[1:]), w, b)]
    calls += [(torch.randn(shape), w.transpose(0, 1), b)]
    calls += [tuple(t.double() for t in calls[0])]
    calls += [tuple((t * 9).long() for t in calls[0])]
    text = f"{FORWARD}; {TRANSPOSED}".replace("Nd", f"{axes}d")
    check_both(text, calls, "x, w, b")


@pytest.mark.parametrize("axes", [1, 2])
def test_gradients(axes):
    shape, w, b = operands(axes)
    text = f"{FORWARD}; {TRANSPOSED}".replace("Nd", f"{axes}d")
    check_gradients(text, torch.randn(shape), w, b, parameters="x, w, b")


def test_settings_that_are_known_only_at_run_time():
    def f(x, w, stride: List[int], pad: List[int], extra: List[int], gap: List[int]):
        out = F.conv_transpose2d(x, w, None, stride, pad, extra, 1, gap)
        return out, F.conv2d(out, w, None, stride, pad, gap)

    x, w = torch.randn(1, 2, 4, 5), torch.randn(2, 2, 3, 2)
    settings = itertools.product([[1, 2], [3]], [[0], [2, 1]], [[0], [1, 2]], [[2, 3]])
    scripted(f, *[(x, w, *given) for given in settings])


def test_unfolding_and_folding():
    text = """
        F.unfold(x, 2); F.unfold(x, [2, 3], [2, 1], [1, 0], [1, 2])
        F.fold(F.unfold(x, [2, 3], 1, [0, 1], 2), [5, 6], [2, 3], 1, [0, 1], 2)
    """
    inputs = [*strided(2, 3, 5, 6), torch.randn(3, 5, 6).double()]
    check_both(text, list(zip([*inputs, torch.randn(1, 1, 5, 6) > 0])))
    check_gradients(text, inputs[0])


def test_time_first_convolution():
    calls = [(x, torch.randn(2, 3, 4), torch.randn(4)) for x in strided(5, 2, 3)]
    check_both("torch.conv_tbc(x, w, b); torch.conv_tbc(x, w, b, 2)", calls, "x, w, b")


def test_a_known_rank_gives_paddles_own_call():
    x, w = torch.ones(1, 1, 3, 3), torch.ones(1, 1, 2, 2)
    code = settled_code("F.conv2d(x, w, None, 2)", x, w, parameters="x, w")
    assert "F.conv2d(x, w, stride=2)" in code


def test_layers_over_images():
    check_layers(
        [2, 4, 6, 5],
        [
            (nn.Conv2d(4, 2, 3, 2, 1), "nn.Conv2D(4, 2, 3, stride=2, padding=1)"),
            (
                nn.Conv2d(4, 8, (1, 3), groups=4, bias=False),
                "groups=4, bias_attr=False",
            ),
            (nn.Conv2d(4, 2, 3, padding="same", dilation=2), "padding=2, dilation=2"),
            (nn.Conv2d(4, 2, (2, 4), padding="same"), "padding=(0, 1, 1, 2)"),
            (nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect"), '"reflect"'),
            (nn.Conv2d(4, 2, 3, padding=2, padding_mode="circular"), '"circular"'),
            (nn.Conv2d(4, 2, 3, padding=1, padding_mode="replicate"), '"replicate"'),
            (nn.Conv2d(4, 2, 3, padding=(1, 2), padding_mode="reflect"), None),
            (nn.ConvTranspose2d(4, 2, 3, 2, 1, 1), "nn.Conv2DTranspose(4, 2, 3"),
            (nn.ConvTranspose2d(4, 6, 2, groups=2, dilation=3), "dilation=3, groups=2"),
            (nn.ConvTranspose2d(4, 2, 2, 1, 0, 1, dilation=2), "ops.conv_transpose("),
            (nn.Unfold(2), None),
        ],
    )


def test_layers_over_sequences():
    check_layers(
        [2, 4, 7],
        [
            (nn.Conv1d(4, 2, 3, 2, 1, 2), "nn.Conv1D(4, 2, 3"),
            (nn.Conv1d(4, 4, 4, padding="same", groups=4), "padding=(1, 2)"),
            (nn.Conv1d(4, 2, 3, padding=2, padding_mode="circular"), '"circular"'),
            (nn.ConvTranspose1d(4, 2, 3, 3, 2, 1, 2), "nn.Conv1DTranspose(4, 2, 3"),
        ],
    )


def test_layers_over_volumes():
    check_layers(
        [2, 2, 3, 4, 5],
        [
            (nn.Conv3d(2, 2, (1, 2, 3), padding="same", groups=2), "nn.Conv3D(2, 2"),
            (nn.Conv3d(2, 1, 3, padding=1, padding_mode="replicate"), '"replicate"'),
            (
                nn.ConvTranspose3d(2, 2, 2, (1, 2, 3), 0, (0, 1, 2)),
                "nn.Conv3DTranspose(",
            ),
        ],
    )


def test_scripted_layers_take_an_input_without_a_batch_axis():
    model = nn.Sequential(nn.Conv2d(2, 3, 2), nn.ConvTranspose2d(3, 2, 2))
    scripted(model, (torch.randn(2, 4, 4),), (torch.randn(1, 2, 4, 4),))


@pytest.mark.parametrize("convert", [scripted, traced])
def test_an_output_size_given_to_a_transposed_layer(convert):
    class Grow(nn.Module):
        def __init__(self):
            super().__init__()
            self.up = nn.ConvTranspose2d(2, 2, 3, 2, 1)

        def forward(self, x):
            return self.up(x, output_size=[8, 7])

    convert(Grow(), (torch.randn(1, 2, 4, 4),))
