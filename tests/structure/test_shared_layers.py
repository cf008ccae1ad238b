"""A layer that has several names is one layer, and its checkpoint keeps every key."""

import json
from collections import OrderedDict

import paddle
import pytest
import torch
from support.command_line import x2gen
from support.conversions import assert_same, import_package, scripted, to_paddle, traced
from support.live import live
from support.torch_export import exported
from torch import nn

X = torch.randn(2, 4, 3, 3)
WAYS = {"traced": traced, "exported": exported, "live": live, "scripted": scripted}


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = self.key = nn.Sequential(nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4))

    def forward(self, x):
        return self.key(x) * x


class Block(nn.Module):
    def __init__(self, position):
        super().__init__()
        self.position, self.mix = position, nn.Conv2d(4, 4, 1)

    def forward(self, x):
        return self.mix(self.position(x))


class Stage(nn.Module):
    def __init__(self):
        super().__init__()
        self.position = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1), nn.PReLU())
        self.blocks = nn.Sequential(Block(self.position), Block(self.position))

    def forward(self, x):
        return self.blocks(x)


@pytest.mark.parametrize("way", ["traced", "live"])
def test_a_second_name_is_one_line_in_its_class(way):
    model = nn.Sequential(Attention(), Attention()).eval()
    code = WAYS[way](model, (X,)).code
    assert "self.query = self.key\n" in code or "self.key = self.query\n" in code
    assert "ops.BatchNorm2D(" in code and code.count("\nclass ") == 2
    assert ".weight =" not in code


@pytest.mark.parametrize("way", WAYS)
def test_blocks_share_the_layer_and_not_each_weight(way):
    converted = WAYS[way](Stage().eval(), (X,))
    assert "Weights" not in converted.code and ".weight =" not in converted.code
    model = converted.model
    assert model.position is model.blocks[0].position is model.blocks[1].position
    assert len(type(model)().parameters()) == len([*Stage().parameters()])


@pytest.mark.parametrize("make", [Attention, Stage])
def test_trained_weights_go_back_under_every_name(make, tmp_path):
    converted = traced(original := make().eval(), (X,))
    manifest = json.loads((converted.folder / "x2gen.json").read_text())
    assert manifest["weights"].keys() == original.state_dict().keys()
    for weight in converted.model.parameters():
        weight.set_value(weight + 0.25)
    package, file = import_package(converted.folder), tmp_path / "new.safetensors"
    package.save(converted.model, file)
    x2gen("weights", file, converted.folder, "--to-torch", tmp_path / "back.pt")
    original.load_state_dict(torch.load(tmp_path / "back.pt"))
    with paddle.no_grad():
        assert_same(package.load(file)(to_paddle(X)), original(X))


class Counter(nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.weight, self.calls = weight, 0

    def forward(self, x):
        self.calls += 1
        return x * self.weight + self.calls


def test_layers_that_tie_a_weight_keep_their_own_state():
    weight = nn.Parameter(torch.rand(3))
    model = scripted(nn.Sequential(Counter(weight), Counter(weight)), (X,), (X,)).model
    assert model[0] is not model[1] and model[0].weight is model[1].weight


class Optional(nn.Module):
    def __init__(self, has_own):
        super().__init__()
        self.first, self.has_own = nn.Conv2d(4, 4, 1), has_own
        self.second = nn.Conv2d(4, 4, 1) if has_own else self.first

    def forward(self, x):
        x = self.first(x).tanh() * 2 + x.sin()
        return self.second(x) if self.has_own else x


@pytest.mark.parametrize("way", ["traced", "live"])
def test_a_second_name_does_not_run_where_another_instance_has_a_layer(way):
    WAYS[way](nn.Sequential(Optional(True), Optional(False)).eval(), (X,))


@pytest.mark.parametrize("has_names", [False, True])
def test_a_layer_keeps_its_places_in_a_sequence(has_names):
    conv = nn.Conv2d(4, 4, 1)
    layers = [conv, nn.Tanh(), conv, nn.Sigmoid(), nn.Conv2d(4, 2, 1)]
    named = [OrderedDict(zip("abcde", layers))] if has_names else layers
    model = live(nn.Sequential(nn.Sequential(*named)), (X,)).model
    assert len(model.parameters()) == 4
