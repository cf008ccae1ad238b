"""What is exact in dygraph stays so in the predictor and in ONNX."""

import math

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


def test_a_negative_token_raises_in_the_predictor():
    converted = packaged(nn.Sequential(nn.Embedding(9, 2)))
    export(converted, "?x3:int64")
    with pytest.raises(ValueError, match="embedding"):
        create_predictor(prefix_of(converted)).run(
            [to_paddle(torch.tensor([[0, -1, 2]]))]
        )
