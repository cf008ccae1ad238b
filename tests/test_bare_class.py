"""The root class, built without `load()`, is a whole model."""

import numpy as np
import paddle
import pytest
import torch
from support.conversions import assert_same, scripted, to_paddle, traced
from torch import nn

CONSTANTS = {
    "range": (torch.arange(20).expand(1, 20).clone(), "paddle.arange(20).reshape("),
    "late range": (torch.arange(2.0, 22.0), "paddle.arange(2, 22"),
    "lower": (torch.ones(1, 5, 5, dtype=torch.bool).tril(), "paddle.tril("),
    "upper": (torch.full((4, 5), -torch.inf).triu(1), "paddle.triu("),
    "fill": (torch.full((30,), 0.1), "paddle.full([30], 0.1)"),
    "short": (torch.tensor([[0.485], [0.456]]), "[[0.485], [0.456]]"),
    "scalar": (torch.tensor(2**40 + 1), "1099511627777"),
    "table": (torch.arange(60.0).sin().view(3, 20).t(), "ops.stored("),
    "indices": (torch.arange(20).flip(0), "ops.stored("),
    "almost a triangle": (torch.ones(5, 5).tril().fill_diagonal_(2), "ops.stored("),
    "bfloat16": (torch.arange(3.0).bfloat16(), "ops.stored("),
    "complex": (torch.arange(3.0) * 1j, "ops.stored("),
    "empty": (torch.ones(0, 3), "paddle.zeros("),
}


class Holder(nn.Module):
    def __init__(self, constant):
        super().__init__()
        self.register_buffer("constant", constant)

    def forward(self):
        return self.constant


@pytest.mark.parametrize("kind", CONSTANTS)
def test_constants_have_their_values(kind):
    constant, text = CONSTANTS[kind]
    converted = scripted(Holder(constant), ())
    assert text in converted.code
    assert_same(type(converted.model)()(), constant, tolerance=0)


def test_constants_that_differ_between_instances():
    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = Holder(torch.ones(3)), Holder(torch.rand(3))

        def forward(self):
            return self.a(), self.b()

    original = Pair()
    assert_same(type(scripted(original, ()).model)()(), original(), tolerance=0)


@pytest.mark.parametrize(
    "make, x",
    [
        (lambda: nn.Linear(30, 400), torch.ones(2, 30)),
        (lambda: nn.Conv2d(8, 400, 3, groups=2), torch.ones(1, 8, 3, 3)),
        (lambda: nn.ConvTranspose1d(9, 400, 3), torch.ones(1, 9, 3)),
        (lambda: nn.Embedding(90, 40), torch.ones(2, dtype=torch.long)),
        (lambda: nn.LayerNorm((2, 3)), torch.ones(2, 3)),
        (lambda: nn.BatchNorm1d(3), torch.ones(2, 3)),
    ],
)
def test_stock_layers_start_as_in_pytorch(make, x):
    paddle.seed(0)
    trained = nn.Sequential(make()).eval()
    for tensor in trained.state_dict().values():
        tensor += 5
    bare = type(traced(trained, (x,)).model)()
    for ours, theirs in zip(bare.state_dict().values(), make().state_dict().values()):
        got, want = (np.quantile(t.numpy(), [0.1, 0.5, 0.9]) for t in (ours, theirs))
        np.testing.assert_allclose(got, want, atol=0.15 * np.ptp(want))


def test_other_parameters_start_with_their_mean_and_spread_and_stay_frozen():
    class Affine(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = nn.Parameter(torch.randn(4000) * 0.1 + 2)
            self.shift = nn.Parameter(torch.full((4000,), 0.5), requires_grad=False)

        def forward(self, x):
            return x * self.scale + self.shift

    bare = type(scripted(Affine(), (torch.ones(4000),)).model)()
    assert bare.scale.mean().item() == pytest.approx(2, abs=0.02)
    assert bare.scale.std().item() == pytest.approx(0.1, abs=0.02)
    assert (bare.shift == 0.5).all()
    assert bare.scale.trainable and not bare.shift.trainable


def test_a_quantised_model_has_its_weights():
    original = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 3)))
    x = torch.randn(2, 4)
    converted = scripted(original, (x,))
    bare = type(converted.model)()
    assert (bare(to_paddle(x)) == converted.model(to_paddle(x))).all()
