"""Neural-network operators at the edges of number, dtype and gradient."""

import math

import pytest
import torch
from support.conversions import scripted, to_paddle
from support.network_layers import check_both, check_gradients
from support.tensor_formulas import check_formulas, methods, split, values
from torch import nn

ACTIVATIONS = """
    F.relu(x); F.relu6(x); F.selu(x); F.silu(x); F.mish(x); F.hardswish(x)
    F.hardsigmoid(x); F.logsigmoid(x); F.elu(x, 0.3); F.celu(x, 2.0); F.softplus(x)
    F.leaky_relu(x, 0.2); F.leaky_relu(x, 0.0); F.hardtanh(x, -0.5, 3.0); F.rrelu(x)
    F.softshrink(x); F.hardshrink(x); F.threshold(x, 1.0, -4.0); F.softplus(x, 2.0, 6.0)
"""
POOLS = """
    F.max_pool2d(x, 2); F.max_pool2d(x, 3, 2, 1, ceil_mode=True); F.max_pool1d(x[0], 2)
    F.max_pool2d(x, 2, return_indices=True); F.max_pool2d(x, 2, 1, 0, 2); F.max_pool3d(x, 2)
    F.adaptive_max_pool2d(x, [2, 3]); F.adaptive_max_pool2d(x, 2, return_indices=True)
    F.adaptive_max_pool1d(x[0], 2); F.lp_pool2d(x, 2.0, 2)
"""


def diverged(dtype=torch.float32):
    """Windows with one NaN, with two, with only -inf, and with the lowest number."""
    x = torch.randn(2, 2, 4, 6, dtype=dtype)
    x[0, 0, 0, 0] = x[0, 1, 2, 2] = x[0, 1, 3, 2] = math.nan
    x[1] = -math.inf
    x[1, 0, 1, 1], x[1, 1, 3, 4] = torch.finfo(dtype).min, math.inf
    return x


def test_activations_keep_nan():
    check_both(ACTIVATIONS, [(values(torch.float32),), (values(torch.float64),)])


def test_small_results_keep_their_digits():
    text = """
        F.softplus(x).log(); F.mish(x).abs().log(); F.logsigmoid(-x).abs().log()
        F.elu(1e-9 * x) * 1e9; F.selu(1e-9 * x) * 1e9; F.celu(1e-9 * x) * 1e9
        F.softmax(x, 0).log(); F.softmin(-x, 0).log(); torch._safe_softmax(x, 0).log()
        F.binary_cross_entropy_with_logits(x, x * 0, reduction='none').log()
        F.binary_cross_entropy(x.exp(), x * 0, reduction='none').log()
    """
    check_both(text, [(torch.tensor([-1.0, -10.0, -14.0, -20.0, -80.0]),)])


def test_double_precision_is_kept():
    x = torch.linspace(-4, 4, 41, dtype=torch.float64)
    check_both(f"{ACTIVATIONS}; F.hardtanh(x, 0.1, 0.3)", [(x,)], tolerance=1e-12)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_gradients_at_corners_and_far_out(dtype):
    x = torch.tensor([-200, -6, -3, -0.5, 0, 0.5, 1, 3, 6, 200], dtype=dtype)
    check_gradients(ACTIVATIONS, x)


def test_gradients_at_the_infinities():
    text = "F.relu(x); F.relu6(x); F.elu(x); F.hardswish(x); F.softplus(x)"
    check_gradients(f"{text}; F.logsigmoid(x)", torch.tensor([-math.inf, 1, math.inf]))


def test_softmax_of_rows_that_are_not_finite():
    x = torch.zeros(4, 16)
    x[0, 0], x[1, 3], x[2], x[3, 1:] = math.nan, math.inf, -math.inf, -math.inf
    text = "F.softmax(x, 1); F.softmax(x, 1) > 0; F.log_softmax(x, 1)"
    check_both(f"{text}; torch._safe_softmax(x, 1)", [(x,)])


def test_a_masked_key_leaks_nothing():
    v = torch.randn(1, 2, 8, 4)
    v[:, :, -1] = 3e30
    text = """
        F.scaled_dot_product_attention(q, q, v, is_causal=True)[:, :, :-1]
        F.scaled_dot_product_attention(q, q, v, (torch.arange(8) < 7)[None])
    """
    check_both(text, [(torch.randn(1, 2, 8, 4), v)], "q, v")


def test_pools_keep_nan_and_minus_infinity():
    check_both(POOLS, [(diverged(),), (diverged(torch.float64),)])


def test_gradients_of_pools_at_ties():
    text = POOLS.replace("F.lp_pool2d(x, 2.0, 2)", "")
    check_gradients(text, torch.ones(1, 2, 4, 6))
    check_gradients(text, diverged())


def test_long_sums():
    x = torch.full([1, 2, 512, 1024], 0.7)
    x[..., ::64] = 0.2
    text = """
        F.adaptive_avg_pool2d(x, 1); F.instance_norm(x); F.group_norm(x, 1)
        F.layer_norm(x, [512, 1024]); F.batch_norm(x, None, None, training=True)
        F.rms_norm(x, [512, 1024]); F.mse_loss(x, x * 0); F.l1_loss(x, x * 0)
    """
    check_both(text, [(x,)])


def test_gradients_of_losses_at_their_corners():
    text = """
        F.binary_cross_entropy(x, y.detach()); F.l1_loss(x, y); F.huber_loss(x, y)
        F.smooth_l1_loss(x, y); F.binary_cross_entropy_with_logits(x, y)
        F.margin_ranking_loss(x, y, torch.ones(4)); F.hinge_embedding_loss(x, -torch.ones(4))
        F.multi_margin_loss(x, torch.tensor(1)); F.triplet_margin_loss(x, y, y, 1.0, 2.0, 0.0)
        F.multilabel_margin_loss(x, torch.tensor([1, -1, 0, 0]))
    """
    x, y = torch.tensor([0.0, 1, 0, 1]), torch.tensor([0.0, 0, 1, 1])
    for formula in split(text):
        check_gradients(formula, x, y, parameters="x, y")


@pytest.mark.parametrize("index", [-1, -2, 3])
def test_an_index_out_of_range_raises(index):
    text = """
        embedding(i, x); embedding_bag(i[None], x); nll_loss(x[:1], i)
        cross_entropy(x[:1], i); multi_margin_loss(x[:1], i)
        max_unpool1d(x[None, :1, :1], i[None, None], [3])
    """
    bodies = [f"return torch.nn.functional.{formula}" for formula in split(text)]
    converted = methods(bodies, "x, i")
    args = torch.randn(3, 3), torch.tensor([index])
    for number in range(len(bodies)):
        with pytest.raises((RuntimeError, IndexError)):
            getattr(converted.reference, f"f{number}")(*args)
        with pytest.raises((ValueError, IndexError)):
            getattr(converted.model, f"f{number}")(*to_paddle(args))
    with pytest.raises(ValueError, match="embedding"):
        scripted(nn.Embedding(3, 2)).model(to_paddle(args[1]))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_that_only_an_argument_brings(dtype):
    text = f"""{ACTIVATIONS}; {POOLS.replace("F.lp_pool2d(x, 2.0, 2)", "")}
        F.gelu(x); F.glu(x); F.softmax(x, 1); F.log_softmax(x, 1); F.prelu(x, x[0, :, 0, 0])
        F.linear(x, x[0, 0], x[0, 0, :, 0]); F.conv2d(x, x); F.conv_transpose2d(x, x)
        F.layer_norm(x, [6]); F.group_norm(x, 1); F.avg_pool2d(x, 2); F.pad(x, [1, 1])
        F.pad(x, [1, 1, 1, 1], 'reflect'); F.pad(x, [1, 1, 1, 1], 'replicate')
        F.adaptive_avg_pool2d(x, 1); F.interpolate(x, [3, 5], mode='bilinear')
        F.scaled_dot_product_attention(x, x, x); F.dropout(x, 0.5, False); F.dropout(x, 1.0)
        F.mse_loss(x, x[:1]); F.unfold(x, 2); F.bilinear(x[0, 0], x[0, 1], x[0, :, :1].expand(2, 6, 6))
        torch.rand_like(x) < 2; torch.randn_like(x) < 99; x.clone().uniform_() < 2
        torch.poisson(x.clone().zero_()); torch.multinomial(x[0, 0, :, :1] > -9, 1)
        torch.multinomial(F.softmax(x[0, 0, :, :1], 1), 1); torch.normal(x, 0.0)
    """.replace("F.", "torch.nn.functional.")
    x = torch.randn(2, 2, 4, 6).to(dtype)
    check_formulas(text, [(x,)], "x", tolerance=0.04)
    layers = nn.Tanh(), nn.GELU(), nn.Sigmoid(), nn.Hardtanh(), nn.Dropout(), nn.GLU()
    layers += nn.Upsample(scale_factor=2), nn.AvgPool2d(2), nn.AlphaDropout()
    layers += nn.Dropout2d(), nn.LayerNorm(3, elementwise_affine=False)
    scripted(nn.Sequential(*layers[:-1]).eval(), (x,), tolerance=0.04)
    scripted(nn.Sequential(layers[-1]), (x[..., :3],), tolerance=0.04)


def test_complex_convolutions():
    text = """
        F.conv2d(x, w, w[:, 0, 0, 0], 2, 1); F.conv1d(x[0], w[0, :, :2].repeat(1, 2, 1))
        F.conv_transpose2d(x, w, w[0, :, 0, 0], 2, 1, 1)
    """
    x, w = (torch.randn(2, 2, n, n, dtype=torch.complex64) for n in (4, 3))
    check_both(text, [(x, w)], "x, w")


def test_bytes_are_resized_to_the_same_bytes():
    text = ";".join(
        f"F.interpolate(x, {size}, mode='{mode}', {option})"
        for mode in ("bilinear", "bicubic")
        for size in ("[5, 40]", "[13, 2]", "scale_factor=1.7", "scale_factor=0.6")
        for option in ("", "antialias=True", "align_corners=True")
    )
    shapes = (2, 3, 13, 17), (1, 1, 20, 31), (1, 5, 2, 3)
    check_both(text, [(torch.randint(256, s, dtype=torch.uint8),) for s in shapes])


def test_a_recurrent_relu_keeps_nan():
    x = torch.randn(3, 2, 4)
    x[1, 0, 0] = math.nan
    for layer in (nn.RNN(4, 8, nonlinearity="relu"), nn.LSTM(4, 8), nn.GRU(4, 8)):
        scripted(nn.Sequential(layer), (x,))


def test_gradients_of_a_grid_on_the_outermost_pixels():
    text = ";".join(
        f"F.grid_sample(x, grid, padding_mode='{mode}', align_corners={aligned})"
        for mode in ("zeros", "border", "reflection")
        for aligned in (True, False)
    )
    steps = torch.tensor([-1.3, -1, -0.75, 0.1, 0.75, 1, 1.3])
    grid = torch.cartesian_prod(steps, steps).view(1, 7, 7, 2)
    check_gradients(text, torch.randn(1, 2, 4, 4), grid, parameters="x, grid")


def test_the_first_of_equal_rows_in_a_bag_takes_the_gradient():
    bags = "torch.tensor([2, 0, 1, 3, 1]), torch.tensor([0, 3, 3])"
    check_gradients(f"torch.embedding_bag(x, {bags}, False, 2)[0]", torch.ones(4, 3))


def test_margin_losses_over_classes_skip_nan():
    text = """
        F.multi_margin_loss(x, torch.tensor(0))
        F.multilabel_margin_loss(x, torch.tensor([0, -1, 0]))
    """
    check_both(text, [(torch.tensor([0.5, math.nan, 1]),)])
