"""Normalisation."""

import pytest
import torch
from support.conversions import scripted, traced
from support.network_layers import check_both, check_gradients, check_layers, strided
from torch import nn

BY_CHANNEL = """
    F.batch_norm(x, b, w.abs()); F.batch_norm(x, b, w.abs(), w, b, False, 0.1, 0.5)
    F.batch_norm(x, None, None, w, None, True); F.batch_norm(x, None, None, None, b, True)
    F.batch_norm(x, None, None, w, b, True, 0.1, 0.5)
    F.instance_norm(x); F.instance_norm(x, None, None, w, b, True, 0.1, 0.5)
    F.instance_norm(x, b, w.abs(), w, b, False)
    F.group_norm(x, 2); F.group_norm(x, 1, w); F.group_norm(x, 2, None, b, 0.5)
    F.group_norm(x, 2, w, b); F.local_response_norm(x, 3, 0.5); F.normalize(x)
"""
BY_ROW = """
    F.layer_norm(x, [4]); F.layer_norm(x, [4], w[0], b[0]); F.layer_norm(x, [4], w[0])
    F.layer_norm(x, [4], None, b[0]); F.layer_norm(x, [3, 4], w, b)
    F.layer_norm(x, [4], w[:, 0].repeat(2)[:4], b[0], 0.5); F.layer_norm(x, [3, 4])
    F.rms_norm(x, [4]); F.rms_norm(x, [3, 4], w, 0.5)
    torch._weight_norm(w, b[:, :1], 0); torch._weight_norm(w, b[:1], 1)
"""


def doubled(args):
    return tuple(x.double() for x in args)


def test_by_channel():
    inputs = [*strided(3, 4, 5), torch.randn(2, 4, 3, 2), torch.randn(5, 4)]
    inputs += [torch.randn(2, 4, 1, 2, 1, 3), torch.randn(0, 4, 5)]
    calls = [(x, torch.randn(4), torch.randn(4)) for x in inputs]
    check_both(BY_CHANNEL, [*calls, doubled(calls[0])], "x, w, b")


def test_by_row():
    inputs = [*strided(2, 3, 4), torch.randn(3, 4), torch.randn(0, 3, 4)]
    calls = [(x, torch.randn(3, 4), torch.randn(4, 3).t()) for x in inputs]
    check_both(BY_ROW, [*calls, doubled(calls[0])], "x, w, b")


def test_gradients():
    text = BY_CHANNEL.replace("b, w.abs()", "b.detach(), w.detach().abs()")
    check_gradients(
        text, torch.randn(3, 4, 5), *torch.randn(2, 4), parameters="x, w, b"
    )
    args = torch.randn(2, 3, 4), *torch.randn(2, 3, 4)
    check_gradients(BY_ROW, *args, parameters="x, w, b")


def test_the_kernels_that_also_give_their_statistics():
    text = """
        torch.native_layer_norm(x, [5], None, None, 1e-5)
        torch.native_group_norm(x, w, b, 3, 4, 5, 2, 1e-5)
        torch.native_batch_norm(x, w, b, None, None, True, 0.1, 1e-5)
        torch.native_batch_norm(x, w, b, b, w.abs(), False, 0.1, 1e-5)
    """
    check_both(text, [(torch.randn(3, 4, 5), *torch.randn(2, 4))], "x, w, b")


@pytest.mark.parametrize("eps", [1e-5, 0.5])
@pytest.mark.parametrize("name", ["batch_norm", "instance_norm"])
def test_running_statistics_move_as_in_pytorch(name, eps):
    function = getattr(torch.nn.functional, name)

    def f(x, mean, variance):
        return function(x, mean, variance, None, None, True, 0.3, eps)

    traced(f, (torch.randn(2, 4, 3) * 2 + 1, torch.randn(4), torch.rand(4)))


def test_data_far_from_zero():
    text = "F.group_norm(x, 2); F.instance_norm(x); F.layer_norm(x, [64])"
    text += "; F.batch_norm(x, None, None, None, None, True)"
    check_both(text, [(torch.randn(2, 4, 16, 64) + 100,)], tolerance=2e-4)


def test_layers_over_images():
    check_layers(
        [2, 4, 3, 5],
        [
            (nn.BatchNorm2d(4), "ops.BatchNorm2D(4)"),
            (nn.BatchNorm2d(4, 1e-3, 0.01), "momentum=0.99, epsilon=0.001"),
            (nn.BatchNorm2d(4, affine=False), "weight_attr=False, bias_attr=False"),
            (nn.BatchNorm2d(4, momentum=None), "ops.CumulativeBatchNorm(4)"),
            (nn.BatchNorm2d(4, eps=0.5), None),
            (nn.BatchNorm2d(4, track_running_stats=False), None),
            (nn.InstanceNorm2d(4, affine=True), "ops.InstanceNorm(4)"),
            (nn.InstanceNorm2d(4), None),
            (nn.InstanceNorm2d(4, track_running_stats=True), None),
            (nn.GroupNorm(2, 4), "ops.GroupNorm(2, 4)"),
            (nn.GroupNorm(1, 4, affine=False), None),
            (nn.LayerNorm(5, 1e-12), "ops.LayerNorm(5, epsilon=1e-12)"),
            (nn.LayerNorm(5, bias=False), "ops.LayerNorm(5, bias_attr=False)"),
            (nn.LayerNorm([3, 5]), None),
            (nn.RMSNorm(5), None),
        ],
    )


@pytest.mark.parametrize(("shape", "axes"), [([3, 4, 5], 1), ([2, 4, 2, 3, 2], 3)])
def test_layers_over_other_axes(shape, axes):
    batch, instance = (getattr(nn, f"{k}Norm{axes}d") for k in ("Batch", "Instance"))
    layers = [
        (batch(4), f"ops.BatchNorm{axes}D(4)"),
        (instance(4, affine=True), "ops.InstanceNorm(4)"),
    ]
    check_layers(shape, layers)


def test_a_scripted_instance_norm_takes_an_input_without_a_batch_axis():
    model = nn.Sequential(nn.InstanceNorm1d(4, affine=True))
    scripted(model, (torch.randn(4, 5),), (torch.randn(2, 4, 5),))


def test_a_layer_norm_takes_a_single_vector():
    model = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4))
    traced(model, (torch.randn(3),), (torch.randn(2, 3),))
