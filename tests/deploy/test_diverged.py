"""What is exact in dygraph stays so in the predictor and in ONNX."""

import math
from pathlib import Path

import paddle
import pytest
import torch
import torch.nn.functional as F
from support.conversions import to_paddle
from support.deployment import export, packaged, predicts_as_torch, prefix_of
from torch import nn

from x2gen.deploy.worker.predictor import create_predictor


class Edges(nn.Module):
    def __init__(self):
        super().__init__()
        kinds = nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.Hardsigmoid, nn.ELU, nn.Mish
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Conv2d(2, 2, 1), kind()) for kind in kinds
        )

    def forward(self, x, masked):
        pools = [
            F.max_pool2d(masked, 3, 2, 1),
            F.max_pool2d(masked, 2, 2, 1, ceil_mode=True),
            F.adaptive_max_pool2d(masked, 1),
            F.adaptive_avg_pool2d(x, 1),
        ]
        shares = [masked.softmax(-1), masked.softmax(1), masked.log_softmax(-1)]
        others = [
            (x + torch.tensor([70.0] + [0.0] * 15)).softmax(-1) * 1e30 > 1,
            F.softplus(x),
            torch.ones(1) / x.relu(),
            x.float().reciprocal(),
            x**-1,
            2.0**x,
            x.clamp(-1, 0.5),
            x.clamp(min=0),
            x.exp(),
            x.rsqrt(),
            masked.exp(),
            masked.clamp(min=-2),
        ]
        return [head(x) for head in self.heads] + pools + shares + others


def diverged():
    x, masked = torch.randn(2, 2, 7, 16), torch.randn(2, 2, 7, 16)
    x[0, 0, 0, 0] = masked[0, 0, 2, 2] = math.nan
    masked[1, 0], masked[1, 1, :, 5:] = -math.inf, -math.inf
    return x, masked


@pytest.mark.parametrize("sizes", ["?x2x7x16", "2x2x7x16"])
def test_nan_and_small_values_in_the_predictor(sizes):
    converted = packaged(Edges().eval(), diverged())
    assert export(converted, sizes, sizes)["onednn"] == "all"
    for onednn in ("all", "none"):
        predicts_as_torch(converted, diverged(), onednn=onednn)


def test_the_same_spellings_export_to_onnx():
    converted = packaged(Edges().eval(), diverged())
    export(
        converted, "?x2x7x16", "?x2x7x16", flags=("--format", "onnx"), real_worker=True
    )


class Deep(nn.Module):
    """Its weights allow overflow, so the shortcut has to look more than once."""

    def __init__(self, gain=1.0):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(2, 4, 3, padding=1),
            nn.BatchNorm2d(4),
            nn.ReLU(),
            nn.MaxPool2d(2, 2, 1, ceil_mode=True),
        )
        self.body = nn.Sequential(
            *(m for _ in range(4) for m in (nn.Conv2d(4, 4, 1, bias=False), nn.ReLU()))
        )
        self.head = nn.Sequential(nn.Conv2d(4, 4, 1, groups=4), nn.ReLU6())
        self.rows = nn.Sequential(nn.Linear(9, 3), nn.ReLU())
        # Only one product can overflow, and NaN comes from two infinite channels. Where
        # an overflow meets an opposite infinity, kernels with and without FMA disagree.
        weight = torch.eye(4) - 0.1
        weight[0, 0], weight[1, 0] = gain, 0.1
        for convolution in self.body[::2]:
            convolution.weight.data = weight.clone()[..., None, None]

    def forward(self, x):
        x = self.stem(x)
        deep = self.body(x)
        last = self.head(deep + x)
        return x, last, self.rows(x), torch.ones(1) / deep > 0


def operators_outside_branches(converted):
    program = paddle.static.Program()
    paddle.base.core.deserialize_pir_program(f"{prefix_of(converted)}.json", program)
    return {op.name().removeprefix("pd_op.") for op in program.global_block().ops}


@pytest.mark.parametrize("gain", [1.0, 1e9])
def test_stock_activations_run_only_where_no_nan_can_reach_them(gain):
    x = torch.randn(2, 2, 7, 16)
    converted = packaged(Deep(gain).eval(), (x,))
    assert export(converted, "?x2x7x16")["onednn"] == "all"
    found = operators_outside_branches(converted)
    assert {"relu", "clip", "if"} <= found and not {"elu", "tanh"} & found
    calls = [(x,), (x * 1e8,), (x * 1e30,), (x[:1],)]
    for value in (math.nan, math.inf, -math.inf):
        calls += [(x.index_put((torch.tensor(0),) * 4, torch.tensor(value)),), (x,)]
    for onednn in ("all", "none"):
        predicts_as_torch(converted, *calls, onednn=onednn)


class Stretches(nn.Module):
    """Convolutions before and after a write, in a branch, and in a loop."""

    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(2, 2, 1) for _ in range(4))
        self.up = nn.ConvTranspose2d(2, 2, 2, 2)

    def forward(self, x):
        first = self.convs[0](x).relu()
        y = first * 2
        y[:, 0, 0] = 1.0
        if x.size(0) > 1:
            y = self.convs[1](y).relu()
        for _ in range(x.size(0)):
            y = self.convs[2](y).relu()
        return first, self.convs[3](self.up(y).relu()).relu()


def test_each_straight_stretch_has_stock_activations():
    converted, x = packaged(Stretches().eval()), torch.randn(2, 2, 3, 5)
    onednn = export(converted, "?x2x3x5")["onednn"]
    found = operators_outside_branches(converted)
    assert "relu" in found and "elu" not in found
    assert Path(f"{prefix_of(converted)}.json").read_text().count('"1.relu"') == 5
    calls = [(x,), (x[:1],), (x * 1e30,)]
    for value in (math.nan, math.inf, -math.inf):
        calls += [(x.index_put((torch.tensor(1),) * 4, torch.tensor(value)),), (x,)]
    predicts_as_torch(converted, *calls, onednn=onednn)


@pytest.mark.parametrize(
    "key, value", [("stem.1.running_var", -1.0), ("head.0.weight", math.nan)]
)
def test_diverged_weights_show_in_the_predictor(key, value):
    model, x = Deep().eval(), torch.randn(2, 2, 7, 16)
    model.state_dict()[key][0] = value
    converted = packaged(model, (x,))
    assert export(converted, "?x2x7x16")["onednn"] == "all"
    predicts_as_torch(converted, (x,))


def test_a_negative_token_raises_in_the_predictor():
    converted = packaged(nn.Sequential(nn.Embedding(9, 2)))
    export(converted, "?x3:int64")
    with pytest.raises(ValueError, match="embedding"):
        create_predictor(prefix_of(converted)).run(
            [to_paddle(torch.tensor([[0, -1, 2]]))]
        )


def test_a_long_way_before_the_first_relu_loads(monkeypatch):
    class Late(nn.Linear):
        def forward(self, x):
            x = super().forward(x)
            for _ in range(40):
                x = x + x.reshape(-1).tanh().reshape(x.shape)
            return x.tanh().relu()

    monkeypatch.setenv("X2GEN_TIMEOUT", "60")
    x = torch.randn(2, 3)
    converted = packaged(Late(3, 3), (x,))
    export(converted, "2x3", real_worker=True)
    assert "squared_l2_norm" in prefix_of(converted).with_suffix(".json").read_text()
    predicts_as_torch(converted, (x,), (x * math.nan,))
