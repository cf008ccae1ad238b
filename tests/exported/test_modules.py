"""Classes, weights and modes come back from the flat graph."""

import json

import paddle
import pytest
import torch
import torchvision
from support.conversions import assert_same, to_paddle
from support.torch_export import FREE, Model, convert_file, export, exported, save
from torch import nn, randn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(4)
        self.fc = nn.Linear(4, 4)
        self.act = nn.ReLU(inplace=True)

    def forward(self, x):
        batch, length, _ = x.shape
        y = self.act(self.fc(self.act(self.norm(x))))
        return x + y.reshape(batch * length, 2, 2).flip(1).reshape(batch, length, 4)


def test_resnet18_is_short_source():
    model = torchvision.models.resnet18().eval()
    code = exported(model, (randn(1, 3, 32, 32),)).code
    assert code.count("\nclass ") <= 3
    assert len(code.splitlines()) <= 110
    assert "in_channels, 64, 7" in code


@pytest.mark.parametrize("how", [{}, {"strict": True}, {"decompose": True}], ids=str)
def test_instances_share_a_class_that_reads_its_own_sizes(how):
    model = nn.Sequential(Block(), nn.Identity(), Block(), nn.Dropout()).eval()
    calls = [(randn(2, 3, 4),), (randn(5, 2, 4),), (randn(1, 1, 4),)]
    code = exported(model, *calls, free=({0: FREE, 1: FREE},), **how).literal_code
    assert code.count("\nclass ") == 2
    assert code.count("def forward(self, x: paddle.Tensor) -> paddle.Tensor") == 1
    for layer in (".LayerNorm(4)", "nn.Linear(4, 4)", "ops.ReLU()"):
        assert code.count(layer) == 1


def test_every_kind_of_stored_tensor():
    def forward(self, ids):
        x = self.table(ids) * self.scale + self.plain + torch.tensor([1.0, 2.0, 3.0])
        return self.head(self.parts["a"](x) + self.extra[0])

    model = Model(
        forward,
        table=nn.Embedding(5, 3),
        head=nn.Linear(3, 5, bias=False),
        unused=nn.Conv1d(1, 2, 1),
        parts=nn.ModuleDict({"a": nn.Tanh(), "b": nn.Linear(1, 1)}),
        extra=nn.ParameterList([nn.Parameter(randn(3), requires_grad=False)]),
    )
    model.head.weight = model.table.weight
    model.register_buffer("scale", randn(3), persistent=False)
    model.plain = randn(3)
    converted = exported(model, (torch.tensor([[0, 4]]),))
    assert converted.model.head.weight is converted.model.table.weight
    frozen = [p for p in converted.model.parameters() if p.stop_gradient]
    assert [p.shape for p in frozen] == [[3]]
    manifest = json.loads((converted.folder / "x2gen.json").read_text())
    assert set(model.state_dict()) <= set(manifest["weights"])


def test_a_module_with_different_calls_and_with_a_weight_as_argument():
    class Mix(nn.Module):
        def forward(self, x, other=None):
            return (x * 2, x.sum()) if other is None else x + other

    def forward(self, x):
        doubled, total = self.mix(x)
        return self.mix(doubled, self.offset) / total

    model = Model(forward, mix=Mix(), offset=nn.Parameter(randn(3)))
    assert "self.offset)" in exported(model, (randn(2, 3),)).code


def test_a_cast_that_does_nothing_adds_no_result():
    model = Model(lambda self, x: self.norm(x) + x, norm=Model(lambda _, x: -x.float()))
    assert "tuple" not in exported(model, (randn(3),)).code


def test_a_module_that_its_caller_does_not_hold():
    def inner(self, x):
        return self.hidden[0](x).sin()

    shared = nn.Linear(3, 3)
    child = Model(inner, hidden=[shared])
    model = Model(lambda self, x: self.child(self.fc(x)), fc=shared, child=child)
    exported(model, (randn(2, 3),))


@pytest.mark.parametrize("decompose", [False, True])
def test_each_layer_has_the_mode_of_its_graph(decompose):
    model = nn.Sequential(nn.BatchNorm1d(3).eval(), nn.BatchNorm1d(3), nn.ReLU())
    converted = exported(model, (randn(4, 3),), (randn(4, 3),), decompose=decompose)
    first, second, _ = converted.model
    assert (first.training, second.training) == (False, True)
    assert_same(second._mean, converted.reference.state_dict()["1.running_mean"])
    assert converted.literal_code.count("ops.BatchNorm1D(3)") >= 1


def test_dropout_that_was_on_stays_on():
    path = save(export(nn.Sequential(nn.Dropout(0.5)), (randn(200),)))
    values = convert_file(path).model(paddle.ones([200])).unique()
    assert values.tolist() == [0, 2]


@pytest.mark.parametrize("decompose", [False, True])
def test_convolutional_layers(decompose):
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1),
        nn.BatchNorm2d(4),
        nn.MaxPool2d(2),
        nn.GroupNorm(2, 4),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.AdaptiveAvgPool2d(3),
        nn.Flatten(),
        nn.Linear(36, 5),
        nn.Softmax(-1),
    ).eval()
    code = exported(model, (randn(2, 2, 6, 8),), decompose=decompose).code
    for layer in "Conv2D BatchNorm2D MaxPool GroupNorm Linear Softmax".split():
        assert f".{layer}(" in code


@pytest.mark.filterwarnings("ignore:The tensor attributes")
def test_recurrent_layers_and_attention():
    def forward(self, x):
        y, (h, c) = self.lstm(x)
        h, c = self.cell(self.gru(y[0]), (h[0], c[0]))
        return self.encoder(y), h, c

    model = Model(
        forward,
        lstm=nn.LSTM(4, 4),
        gru=nn.GRUCell(4, 4),
        cell=nn.LSTMCell(4, 4),
        encoder=nn.TransformerEncoderLayer(4, 2, 8),
    ).eval()
    calls = (randn(3, 2, 4),), (randn(3, 5, 4),)
    code = exported(model, *calls, free=[{1: FREE}]).code
    for layer in (
        "ops.LSTM(",
        "ops.GRUCell(",
        "ops.LSTMCell(",
        "out_proj = nn.Linear(",
    ):
        assert layer in code


def test_half_precision_can_become_float32():
    model, x = nn.Sequential(nn.Linear(3, 3), nn.Tanh()).half(), randn(2, 3).half()
    path = exported(model, (x,)).path
    widened = convert_file(path, dtype="float32").model(to_paddle(x.float()))
    assert_same(widened, model.float()(x.float()))


def test_rows_that_are_flattened_for_addmm_keep_their_axes():
    def run(self, x):
        def rows(**scales):
            return torch.addmm(self.bias, x.view(-1, 4), self.weight, **scales)

        batch, length, _ = x.shape
        kept, scaled = (y.view(batch, length, 5) for y in (rows(), rows(alpha=2)))
        return kept, scaled, rows().view(length, batch, 5)

    weight, bias = nn.Parameter(randn(4, 5)), nn.Parameter(randn(5))
    calls = [(randn(2, 3, 4),), (randn(5, 1, 4),)]
    model = Model(run, weight=weight, bias=bias)
    code = exported(model, *calls, free=({0: FREE, 1: FREE},)).code
    assert code.count(", self.weight) + self.bias") == 1


def test_a_spelled_out_gelu_is_the_operator():
    def gelu(x, cubic=0.044715, writes=False):
        gate = 1.0 + torch.tanh((2 / torch.pi) ** 0.5 * (x + cubic * x.pow(3.0)))
        if writes:
            x.neg_()
        return 0.5 * x * gate

    def run(self, x):
        return gelu(x), gelu(x, 0.4), gelu(x.clone(), writes=True)

    x = torch.tensor([-torch.inf, -1e20, -9, -1, 0, 1e-20, 2, 1e20, torch.inf])
    assert exported(Model(run), (x,), (x * torch.nan,)).code.count("F.gelu(") == 1
