"""What an export takes out of a graph, or spells anew, changes no result."""

import math

import paddle
import pytest
import torch
import torch.nn.functional as F
from support.deployment import (
    export,
    operators_of,
    packaged,
    predicts_as_torch,
    prefix_of,
)
from torch import nn

from x2gen.deploy.messages import Lighten
from x2gen.deploy.worker import lightening
from x2gen.deploy.worker.predictor import create_predictor


def copies_and_writes(x):
    kept, written = x.clone(), x * 2
    before = written.clone()
    written[0] = 5.0
    whole = x + 1
    earlier = whole * 3
    whole[...] = written - 1
    whole[-1] = 7.0
    spread = torch.zeros_like(x)
    spread[...] = x[:1]
    for _ in range(x.size(0)):
        last = kept.clone()
        kept[0] = kept[0] + 1
        spread = spread + last
    return kept, written, before, whole, earlier, spread


def test_a_copy_stays_where_a_write_could_tell():
    converted = packaged(copies_and_writes)
    onednn = export(converted, "?x4")["onednn"]
    calls = [(torch.randn(n, 4),) for n in (3, 1, 5)]
    predicts_as_torch(converted, *calls, onednn=onednn)


def test_views_between_1d_convolutions_cancel():
    layers = (m for _ in range(4) for m in (nn.Conv1d(2, 2, 3), nn.Tanh()))
    converted = packaged(nn.Sequential(*layers))
    export(converted, "?x2x12")
    assert not operators_of(converted)["squeeze"]
    predicts_as_torch(converted, (torch.randn(5, 2, 12),))


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(
            [
                nn.Conv2d(2, 3, (2, 3), (2, 3), (0, 1)),
                nn.Conv2d(2, 3, (5, 6), 4, 1, bias=False),  # one window sees it all
                nn.Conv2d(2, 3, 3, 4),  # one window sees a part
                nn.Conv2d(2, 4, 3, 2, groups=2),
                nn.Conv2d(2, 3, 2, dilation=2),
            ]
        )
        self.weight = nn.Parameter(torch.randn(5, 24))
        self.bias = nn.Parameter(torch.randn(5))

    def forward(self, x):
        results = [conv(x).relu() for conv in self.convs]
        return results + [F.linear(x.flatten(1), self.weight, self.bias)]


@pytest.mark.parametrize("batch", [1, 2])
def test_small_layers_without_onednn(batch):
    x = torch.randn(batch, 2, 3, 4)
    converted = packaged(Small().eval(), (x,))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("x2gen.deploy.formats._quicken", lambda *_: None)
        export(converted)
    prefix = str(prefix_of(converted))
    lightening.run(Lighten("", prefix, [], [], f"{prefix}.json", False), lambda _: None)
    found = operators_of(converted)
    assert [found[kind] for kind in ("conv2d", "unfold", "addmm", "elu")] == [
        1,
        2,
        1,
        0,
    ]
    spoilt = x.index_put((torch.tensor(0),) * 4, torch.tensor(math.nan))
    predicts_as_torch(converted, (x,), (spoilt,), onednn="none")
    with pytest.raises(ValueError, match="ReshapeOp"):  # its check of shapes is left
        create_predictor(prefix, "none").run([paddle.rand([batch, 2, 4, 3])])
