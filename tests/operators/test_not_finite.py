"""NaN, infinity and the last digits, where Paddle's kernels and PyTorch's part."""

import math

import paddle
import pytest
import torch
import torch.nn.functional as F
import torchvision
from support.conversions import assert_same, convert_file, save, to_paddle
from support.moved_elements import same_gradients, together
from support.tensor_formulas import check_all
from torch import nn

SPECIAL = torch.tensor([math.nan, math.inf, -math.inf, 1.0, 2.0])


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def check_traced(function, *args, tolerance=1e-4):
    converted = convert_file(save(Calling(function), args))
    assert_same(converted.model(*to_paddle(args)), function(*args), tolerance)


def test_a_power_of_a_number_overflows_to_infinity():
    model = together("x: float, n: int", "x ** 2; x ** 3; n ** 2; (n * 2.0) ** 400")
    for x in (-1e200, 1.5):
        assert model.model(x, 9) == model.reference(x, 9)


def test_dropping_everything_keeps_nan():
    model = together(
        "x, p: float", "torch.dropout(x, 1.0, True); torch.dropout(x, p, True)"
    )
    model.check((SPECIAL, 1.0))
    layer = convert_file(save(nn.Sequential(nn.Dropout(1.0))))
    layer.model.train()
    assert_same(layer.model(to_paddle(SPECIAL)), F.dropout(SPECIAL, 1.0))


def test_inverse_roots_of_denormal_numbers():
    model = together("x", "x.rsqrt(); x.float().rsqrt(); x.float() ** -0.5")
    model.check((torch.tensor([1e-40, 1e-39, -1e-40, 0, math.inf]).repeat(4),))


def test_trapezoids_and_widest_gaps():
    formulas = (
        'torch.trapezoid(x); torch.trapezoid(x, dim=0); torch.cdist(x, x, float("inf"))'
    )
    together("x", formulas).check((torch.cartesian_prod(*[SPECIAL] * 3),))


@pytest.mark.parametrize("axes", [2, 3])
def test_coordinates_that_are_not_finite(axes):
    def sample(x, grid):
        return tuple(
            F.grid_sample(x, grid, mode, padding, corners)
            for mode in ("bilinear", "nearest")
            for padding in ("zeros", "border", "reflection")
            for corners in (False, True)
        )

    grid = torch.cartesian_prod(*[SPECIAL * 0.3] * axes).reshape(1, *[5] * axes, axes)
    check_traced(sample, torch.randn(1, 2, *[3] * axes), grid)


@pytest.mark.parametrize("size", [[5], [3, 5], [2, 3, 5]])
def test_resizing_an_axis_to_its_own_size(size):
    mode = ("linear", "bilinear", "trilinear")[len(size) - 1]
    x = torch.randn(1, 1, *[2, 3, 5][-len(size) :])
    x.view(-1)[-3] = math.inf
    check_traced(lambda x: F.interpolate(x, size, mode=mode), x)


@pytest.mark.parametrize("training", [False, True])
def test_float64_keeps_the_digits_of_epsilon(training):
    layers = (
        nn.BatchNorm2d(2),
        nn.LayerNorm(4),
        nn.GroupNorm(1, 2),
        nn.InstanceNorm2d(2),
    )
    x = torch.randn(2, 2, 3, 4, dtype=torch.float64) * 1e-3
    layers[0].running_var.fill_(1e-6)
    for layer in layers:
        model = nn.Sequential(layer).double().train(training)
        converted = convert_file(save(model))
        converted.model.train() if training else converted.model.eval()
        got = torch.from_numpy(converted.model(to_paddle(x)).numpy())
        torch.testing.assert_close(got, model(x), rtol=0, atol=1e-12)


def test_float64_keeps_the_digits_of_a_scale_of_boxes():
    x = torch.randn(2, 1, 9, 9, dtype=torch.float64)
    rois = torch.tensor([[1, 5, 7, 60, 70]], dtype=torch.float64)
    model = Calling(lambda x, rois: torchvision.ops.roi_align(x, rois, 2, 0.1, 2))
    got = convert_file(save(model, (x, rois))).model(*to_paddle((x, rois))).numpy()
    torch.testing.assert_close(
        torch.from_numpy(got), model(x, rois), rtol=0, atol=1e-12
    )


@pytest.mark.parametrize(
    "formula",
    [
        "torch.maximum(a, b); torch.minimum(a.float(), b.float()); a.clamp(min=b)",
        "a.clamp(b, c)",
        "torch.hypot(a, b)",
        "a.asinh(); a.float().asinh(); a.float().acosh()",
        "torch.as_strided_scatter(a, b[:60], [60], [2])",
        "a.index_reduce(0, torch.arange(125), b, 'prod')",
    ],
)
def test_gradients_at_values_that_are_not_finite(formula):
    values = torch.cartesian_prod(*[SPECIAL] * 3).t().contiguous()
    same_gradients(together("a, b, c", formula), *[row.clone() for row in values])


def test_the_gradient_of_a_divergence_at_a_target_of_zero():
    model = together("x, y", "torch.kl_div(x, y, 0)")
    same_gradients(model, torch.randn(3), torch.tensor([0, 0.3, 0.7]))


@pytest.mark.parametrize(
    "formula",
    [
        "x.index_add(0, i, y); x.index_copy(0, i, y); x.index_put([i], y)",
        "x.scatter(0, i, y); x.scatter_add(0, i, y); x.put(i, y)",
        "x.masked_scatter(x > 99, y)",
        "torch.slice_scatter(x, y, 0, 1, 1)",
        "torch.cat([x, y])",
    ],
)
def test_an_empty_source_has_an_empty_gradient(formula):
    args = torch.randn(3), torch.zeros(0, dtype=torch.int64), torch.zeros(0)
    same_gradients(together("x, i, y", formula), *args)


def test_empty_batches_of_mixed_dtypes():
    model = together("a, b", "a.bmm(b); a.float() @ b.double()")
    model.check((torch.ones(0, 3, 2), torch.ones(0, 2, 3, dtype=torch.float64)))


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_dropout_never_makes_a_value_finite(value):
    x = torch.full((4, 4, 8), value)
    calls = together(
        "x",
        "torch.dropout(x, 0.5, True); torch.alpha_dropout(x, 0.5, True)",
        "torch.feature_dropout(x, 0.5, True); torch.feature_alpha_dropout(x, 0.5, True)",
    )
    layer = convert_file(save(nn.Sequential(nn.Dropout(0.5))))
    layer.model.train()
    found = [*calls.model(to_paddle(x)), layer.model(to_paddle(x))]
    for got, want in zip(found, [*calls.reference(x), F.dropout(x)], strict=True):
        assert want.isnan().any() and not want.isfinite().any()
        assert got.isnan().any() and not got.isfinite().any()


@pytest.mark.parametrize("size", [(4, 9), (7, 5), (4, 3)])
@pytest.mark.parametrize("corners", [False, True])
def test_resizing_one_axis_spreads_nothing_along_the_other(size, corners):
    x = torch.randn(1, 3, 4, 5)
    x[0, 0, 2, 2], x[0, 1, 0, 0], x[0, 2, 3, 4] = math.inf, -math.inf, math.nan
    check_traced(lambda x: F.interpolate(x, size, None, "bilinear", corners), x)


@pytest.mark.parametrize("free", [2, 3])
def test_resizing_one_free_axis_spreads_nothing_along_the_other(free):
    x = torch.randn(2, 3, 4, 5)
    x[0, 0, 2, 2], x[0, 1, 0, 0], x[1, 2, 3, 4] = math.inf, -math.inf, math.nan
    resized = "torch._C._nn.upsample_bilinear2d(x, {}, {}, {})".format
    calls = [resized([4, 9], True, None), resized([7, 5], False, None)][3 - free]
    scaled = [resized(None, False, scales) for scales in ([1.0, 2.0], [2.0, 1.0])]
    converted = together("x", calls, *scaled)
    shape = [None if axis in (0, free) else n for axis, n in enumerate(x.shape)]
    spec = [paddle.static.InputSpec(shape)]
    static = paddle.jit.to_static(converted.model, spec, full_graph=True)
    assert_same(tuple(static(to_paddle(x))), converted.reference(x))


def test_searching_among_nan():
    rows = (
        torch.randint(4, (20, 7)).float().masked_fill(torch.rand(20, 7) < 0.3, math.nan)
    )
    formulas = """
        torch.searchsorted(a, b); torch.searchsorted(a, b, right=True)
        torch.bucketize(b, a[0]); torch.bucketize(b[0, 0], a[1], right=True)
    """
    ordered = rows.sort().values
    check_all(formulas, [(ordered, rows), (ordered.nan_to_num(9), rows)], "a, b")


@pytest.mark.parametrize("call", ["x.mode()[0]", "torch.unique(x, dim=0)"])
def test_an_undefined_order_among_nan_raises(call):
    converted, x = together("x", call), torch.tensor([[1.0, 1, 2], [1, 1, 2]])
    converted.check((x,))
    x[1, 1] = math.nan
    with pytest.raises(AssertionError, match="no defined result among NaN"):
        converted.model(to_paddle(x))


def test_one_of_equal_values_has_the_gradient_of_a_quantile():
    """Which one differs between PyTorch's own kernels, for few and for many quantiles."""
    x = torch.randint(4, (600,)).float().requires_grad_()
    few, many = x.quantile(0.4), x.quantile(torch.linspace(0.4, 1, 500))[0]
    few, many = (torch.autograd.grad(y, x)[0] for y in (few, many))
    assert not torch.allclose(few, many)
    given = to_paddle(x)
    given.stop_gradient = False
    together("x", "x.quantile(0.4)").model(given)[0].backward()
    totals = x.long().bincount(few), x.long().bincount(torch.tensor(given.grad.numpy()))
    torch.testing.assert_close(*totals)
