"""Resizing, sampling on a grid, and the layers that reshape or pad."""

import itertools
from typing import List, Optional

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

MODES = {
    1: ["nearest", "nearest-exact", "area", "linear"],
    2: ["nearest", "nearest-exact", "area", "bilinear", "bicubic"],
    3: ["nearest", "nearest-exact", "area", "trilinear"],
}
RESIZES = """
    F.interpolate(x, scale_factor=2.0); F.interpolate(x, size=[7, 3])
    F.interpolate(x, scale_factor=2.0, mode='bilinear')
    F.interpolate(x, scale_factor=[3.0, 2.0], mode='bicubic', align_corners=True)
    F.interpolate(x, size=[4, 9], mode='bilinear', align_corners=True)
    F.interpolate(x, size=[5, 3], mode='bicubic'); F.interpolate(x, size=1, mode='bilinear')
    F.interpolate(x, size=[2, 8], mode='bicubic', antialias=True)
    F.interpolate(x, scale_factor=0.7, mode='bilinear', antialias=True)
    F.interpolate(x, scale_factor=1.7, mode='bilinear', recompute_scale_factor=True)
    F.interpolate(x, scale_factor=0.6, mode='area')
"""
SAMPLES = "; ".join(
    f"F.grid_sample(x, grid, {mode!r}, {padding!r}, {corners})"
    for mode in ("bilinear", "nearest", "bicubic")
    for padding in ("zeros", "border", "reflection")
    for corners in (None, True)
)


def resize(
    x,
    size: Optional[List[int]],
    scale: Optional[List[float]],
    mode: str,
    corners: Optional[bool],
):
    return F.interpolate(x, size, scale, mode, corners)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_every_mode_to_awkward_sizes(axes):
    model, x = scripted(resize), torch.randn(1, 2, *[5, 6, 4][:axes])
    sizes = [([1, 4, 9], None), ([10, 1, 1], None), ([5, 13, 3], None)]
    scales = [(None, [scale] * 3) for scale in (0.5, 1.05, 1.7, 2.0, 3.0)]
    for mode, (size, scale) in itertools.product(MODES[axes], sizes + scales):
        size, scale = size and size[:axes], scale and scale[:axes]
        for corners in (False, True) if mode[-3:] in ("ear", "bic") else (None,):
            model.check((x, size, scale, mode, corners))


def test_images():
    inputs = [*strided(2, 3, 5, 6), torch.randn(0, 3, 5, 6), torch.randn(1, 1, 2, 2)]
    check_both(RESIZES, list(zip([*inputs, inputs[0].double()])))
    check_gradients(RESIZES, inputs[0])


def test_a_trace_follows_the_size_of_its_input():
    def f(x, other):
        return (
            F.interpolate(x, other.shape[2:], mode="bilinear"),
            F.interpolate(x, other.shape[2:]),
            F.interpolate(x, scale_factor=1.5),
        )

    traced(
        f,
        (torch.randn(1, 2, 3, 4), torch.randn(1, 1, 6, 8)),
        (torch.randn(1, 2, 7, 5), torch.randn(1, 1, 1, 13)),
    )


def test_bytes_are_picked_and_blended_in_a_trace():
    x = torch.randint(255, (1, 2, 3, 4), dtype=torch.uint8)
    traced(lambda x: F.interpolate(x, scale_factor=1.5), (x,))
    traced(lambda x: F.interpolate(x.byte(), [5, 5], mode="bilinear"), (x,))


def test_sampling_on_a_grid():
    calls = [(x, torch.randn(2, 3, 4, 2) * 1.5) for x in strided(2, 3, 5, 6)]
    calls += [(torch.randn(1, 2, 1, 4).double(), torch.randn(1, 3, 2, 2).double())]
    calls += [(torch.randn(1, 2, 3, 4, 5), torch.randn(1, 2, 3, 2, 3))]
    check_both(SAMPLES, calls, "x, grid")
    check_gradients(SAMPLES, *calls[0], parameters="x, grid")


def test_affine_grids():
    text = """
        F.affine_grid(x[:, :2, :3], [2, 1, 3, 4]); F.affine_grid(x, [2, 1, 2, 1, 3], True)
        F.affine_grid(x[:, :2, :3], [2, 1, 1, 4], True); F.affine_grid(x, [2, 1, 2, 3, 4])
    """
    check_both(text, list(zip(strided(2, 3, 4))))
    check_gradients(text, torch.randn(2, 3, 4))


def test_a_whole_scale_gives_paddles_own_call():
    code = settled_code("F.interpolate(x, scale_factor=2.0)", torch.ones(1, 1, 2, 2))
    assert "F.interpolate(x, scale_factor=2.0)" in code


def test_layers():
    check_layers(
        [2, 4, 4, 6],
        [
            (nn.Upsample(scale_factor=2), "nn.Upsample(scale_factor=2.0)"),
            (nn.Upsample((5, 3), mode="bicubic"), 'size=(5, 3), mode="bicubic"'),
            (nn.UpsamplingBilinear2d(scale_factor=3), "align_corners=True"),
            (nn.Upsample(scale_factor=1.3), "ops.Upsample(scale_factor=1.3)"),
            (nn.Upsample(1, mode="bilinear"), 'ops.Upsample(size=1, mode="bilinear")'),
            (nn.Upsample(scale_factor=1.3, recompute_scale_factor=True), None),
            (nn.PixelShuffle(2), "nn.PixelShuffle(2)"),
            (nn.PixelUnshuffle(2), "nn.PixelUnshuffle(2)"),
            (nn.ChannelShuffle(2), "nn.ChannelShuffle(2)"),
            (nn.Flatten(), "nn.Flatten()"),
            (nn.Flatten(0, 2), "nn.Flatten(start_axis=0, stop_axis=2)"),
            (nn.Unflatten(3, (2, -1)), "nn.Unflatten(3, (2, -1))"),
            (nn.ZeroPad2d((1, 0, 2, 3)), "nn.Pad2D((1, 0, 2, 3))"),
            (nn.ConstantPad2d(1, 3.5), "nn.Pad2D(1, value=3.5)"),
            (nn.ReflectionPad2d((1, 2, 0, 3)), 'mode="reflect"'),
            (nn.ReplicationPad2d(2), 'nn.Pad2D(2, mode="replicate")'),
            (nn.ZeroPad2d((1, -1, 0, 0)), None),
            (nn.ZeroPad1d(1), None),
        ],
    )
