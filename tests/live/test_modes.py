"""A live module's package does in `train()` and in `eval()` what the module does."""

import random
from unittest import mock

import paddle
import pytest
import torch
import torch.nn.functional as F
from support.conversions import to_paddle
from support.live import convert_live, in_both_modes, live
from support.torch_export import Model
from torch import nn
from torchvision.ops import StochasticDepth

CALLS = [(torch.randn(4, 3),), (torch.randn(3, 5).t(),)]


def layers():
    return {"a": nn.Linear(3, 3), "b": nn.Linear(3, 3), "norm": nn.BatchNorm1d(3)}


def auxiliary_head(m, x):
    x = m.a(x)
    return x, m.b(x).relu() if m.training else None


def teacher(m, x):
    with torch.no_grad():
        target = m.norm(m.b(x))
    return m.a(x) - target


def other_input(m, x):
    y = m.a(x)
    return m.norm(y if m.training else x) + y


def kept_mean(m, x):
    if m.training:
        m.mean = 0.9 * m.mean + 0.1 * x.detach().mean(0)
    return m.a(x - m.mean)


def norm_held_back(m, x):
    return m.norm.eval()(m.a(x))


def dropped_layer(m, x):
    if m.training and torch.rand([]) < 0.0:
        return x
    return m.a(x)


def attention(m, x):
    q = m.a(x)[None, None]
    rate = 1.0 if m.training else 0.0
    return x + F.scaled_dot_product_attention(q, q, q, dropout_p=rate)[0, 0]


@pytest.mark.parametrize(
    "function",
    [
        auxiliary_head,
        norm_held_back,
        teacher,
        other_input,
        kept_mean,
        dropped_layer,
        attention,
    ],
)
def test_code_that_goes_by_the_mode(function):
    in_both_modes(Model(function, mean=torch.zeros(3), **layers()), *CALLS)


def test_a_layer_keeps_its_own_branch():
    model = Model(lambda m, x: x + m.drop(m.a(x)), drop=StochasticDepth(1.0, "row"))
    model.a = nn.Linear(3, 3)
    code = in_both_modes(model, *CALLS).code
    assert code.count("self.training") == 1
    assert code.index("self.training") < code.index("class Model")


def test_stock_layers_come_back():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(0.0))
    assert "self.training" not in in_both_modes(model, *CALLS).code


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.LSTM(3, 3, 2),
        lambda: nn.GRUCell(3, 3),
        lambda: nn.TransformerEncoderLayer(3, 1, 4, dropout=0.0),
        lambda: nn.utils.spectral_norm(nn.Linear(3, 3)),
        lambda: nn.utils.parametrizations.weight_norm(nn.Linear(3, 3)),
    ],
)
def test_layers_of_torch(layer):
    in_both_modes(nn.Sequential(layer()), *CALLS)


class Frozen(nn.Sequential):
    def train(self, mode=True):
        super().train(mode)
        self[1].eval().requires_grad_(False)
        return self


@pytest.mark.parametrize("has_example", [True, False])
def test_an_overridden_train(has_example):
    model = Frozen(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh(), nn.BatchNorm1d(3))
    converted = convert_live(model, CALLS[0] if has_example else None)
    converted.model.train(), model.train()
    converted.check(*CALLS)
    trainable = [p for p in converted.model.parameters() if not p.stop_gradient]
    assert len(trainable) == 4


def test_the_package_starts_in_the_modes_of_the_module():
    model = nn.Sequential(nn.BatchNorm1d(3), nn.BatchNorm1d(3))
    model[1].eval()
    convert_live(model, CALLS[0]).check(*CALLS)


def python_noise(m, x):
    return m.a(x) * (random.random() if m.training else 1)


def needs_a_target(m, x):
    assert not m.training, "no target"
    return m.a(x)


@pytest.mark.parametrize(
    ("function", "cause"),
    [(python_noise, "random numbers"), (needs_a_target, "no target")],
)
def test_training_raises_if_it_cannot_be_captured(function, cause):
    converted = live(Model(function, **layers()), *CALLS)
    converted.model.train()
    with pytest.raises(NotImplementedError, match=f"training mode.*{cause}"):
        converted.model(paddle.ones([2, 3]))


def test_a_batch_of_one_still_trains_on_more():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)).eval()
    converted = convert_live(model, torch.randn(1, 3)).check((torch.randn(1, 3),))
    converted.model.train(), model.train()
    converted.check(*CALLS)


def test_dropout_draws_only_in_training():
    converted = live(Model(lambda m, x: F.dropout(x, 0.5, m.training)), *CALLS)
    converted.model.train()
    dropped = converted.model(to_paddle(torch.ones(100, 3)))
    assert set(dropped.flatten().tolist()) == {0, 2}


def long_inputs_in_training(m, x):
    is_long = x.shape[0] > 6
    return m.a(x * 2 if m.training and is_long else x)


def single_rows_in_training(m, x):
    if x.shape[0] == 1:
        return m.a(x) * (2 if m.training else 3)
    return m.a(x)


def test_a_branch_on_a_size_that_only_training_takes_is_not_missed():
    model = live(Model(long_inputs_in_training, **layers()), *CALLS).model
    model.train()
    with pytest.raises(ValueError, match="6"):
        model(paddle.randn([7, 3]))
    module = Model(single_rows_in_training, **layers())
    in_both_modes(module, *CALLS, (torch.randn(1, 3),))


class Rated(nn.Linear):
    def __init__(self, rate):
        super().__init__(3, 3)
        self.rate = rate

    def forward(self, x):
        return super().forward(x) + (self.rate if self.training else 0.0)


class Switched(nn.Linear):
    def train(self, mode=True):
        self.limit = 1e3 if mode else 1e6
        return super().train(mode)

    def forward(self, x):
        return super().forward(x).clamp(max=self.limit)


@pytest.mark.parametrize(
    ("module", "count"), [(Rated(0.0), 1), (Rated(0.5), 2), (Switched(3, 3), 2)]
)
def test_one_export_serves_modes_that_cannot_differ(module, count):
    with mock.patch("torch.export.export", wraps=torch.export.export) as export:
        in_both_modes(module, CALLS[0], (CALLS[0][0] * 1e4,))
    assert export.call_count == count
