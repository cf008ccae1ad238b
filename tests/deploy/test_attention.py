"""Attention has the stock softmax in the predictor, and stays right where that is not."""

import math

import pytest
import torch
import torch.nn.functional as F
from support.deployment import export, operators_of, packaged, predicts_as_torch
from torch import nn


def with_a_boolean_mask(x, mask):
    return F.scaled_dot_product_attention(x, x.sin(), x.cos(), mask > -1)


def with_an_added_mask(x, mask):
    return F.scaled_dot_product_attention(x, x.sin(), x.cos(), mask)


def with_a_filled_mask(x, mask):
    scores = (x @ x.sin().transpose(2, 3)).masked_fill(mask < -1, -math.inf)
    return scores.softmax(-1) @ x.cos()


def without_a_mask(x, mask):
    return (x @ x.sin().transpose(2, 3) / 3).softmax(-1) @ x.cos(), mask + 1


def calls(length):
    x, mask = torch.randn(2, 3, length, 4), torch.rand(2, 1, length, length)
    yield x, mask
    yield x * 1e20, mask
    for value in (-math.inf, torch.finfo().min, math.inf, math.nan):
        for place in ((0, 0, 1, 2), (1, 0, 2)):  # one key, and a whole row
            spoilt, hiding = x.clone(), mask.clone()
            spoilt[place] = hiding[place] = value
            yield x, hiding
            yield from [] if math.isfinite(value) else [(spoilt, mask)]


@pytest.mark.parametrize("onednn", ["all", "none"])
@pytest.mark.parametrize("specs", [("2x3x9x4", "2x1x9x9"), ("2,3,T,4", "2,1,T,T")])
@pytest.mark.parametrize(
    "source",
    [with_a_boolean_mask, with_an_added_mask, with_a_filled_mask, without_a_mask],
)
def test_hidden_rows_and_nan(source, specs, onednn):
    converted = packaged(source)
    assert export(converted, *specs)["onednn"] == "all"
    assert operators_of(converted)["softmax"] == 1
    predicts_as_torch(converted, *calls(9), onednn=onednn)


def test_tiny_shares_stay_where_they_can_be_seen():
    def f(x):
        shares = x.softmax(-1)
        return shares @ x.t(), shares.log()

    converted = packaged(f)
    export(converted, "1x3")
    assert not operators_of(converted)["softmax"]
    predicts_as_torch(converted, (torch.tensor([[0.0, -80.0, -20.0]]),), onednn="none")


def along_columns(x):
    return x.softmax(1) @ x


def along_half_rows(x):
    return x.view(1, 4, 2, 2).softmax(-1).view(1, 4, 4) @ x


@pytest.mark.parametrize("source", [along_columns, along_half_rows])
def test_other_groups_than_rows_keep_their_spelling(source):
    converted = packaged(source)
    assert not export(converted, "1x4x4")["notes"]
    assert not operators_of(converted)["softmax"]


def test_an_encoder_with_relu_has_both_quick_ways():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    x = torch.randn(2, 300, 8)
    converted = packaged(nn.Sequential(layer, nn.Linear(8, 3)).eval(), (x,))
    assert not export(converted, "2x300x8")["notes"]
    assert all(operators_of(converted)[kind] for kind in ("relu", "softmax"))
    spoilt = x.clone()
    spoilt[1, 7, 0] = math.nan
    predicts_as_torch(converted, (x,), (spoilt,))
