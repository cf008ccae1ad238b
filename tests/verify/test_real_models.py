"""Whole models verify with no flag, and a fault that is planted in one is named."""

import shutil

import pytest
import torch
import torchvision
from support.command_line import change_weight, converted, divergence, edit, x2gen
from support.conversions import save
from torch import nn
from torch.ao import quantization

SMALL = ("--input", "1x3x32x32")


class Encoder(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]


def copy_of(path, place):
    return shutil.copytree(path.with_name("package"), place)


@pytest.mark.parametrize("example", [None, (torch.ones(1, 3, 64, 64),)])
def test_resnet18(example, tmp_path):
    path = save(torchvision.models.resnet18().eval(), example)
    assert converted(path)["ok"]
    x2gen("verify", path, path.with_name("package"), *SMALL)

    package = copy_of(path, tmp_path / "weight")
    change_weight(package, "layer3.1.conv2.weight")
    assert (
        divergence(path, package, "--input", "1x3x64x64")["module"] == "layer3.1.conv2"
    )

    package = copy_of(path, tmp_path / "constant")
    line = edit(
        package / "model.py", "BatchNorm2D(256)", "BatchNorm2D(256, epsilon=0.1)"
    )
    found = divergence(path, package, *SMALL)
    assert (found["module"], found["built_line"]) == ("layer3.0.downsample.1", line)


@pytest.mark.sweep
def test_minilm(tmp_path):
    import transformers

    model = transformers.AutoModel.from_pretrained(
        "sentence-transformers/all-MiniLM-L6-v2"
    )
    ids = torch.randint(1000, (2, 12))
    path = save(Encoder(model).eval(), (ids, torch.ones_like(ids)))
    assert converted(path)["ok"]
    x2gen("verify", path, path.with_name("package"))

    package = copy_of(path, tmp_path / "weight")
    change_weight(package, "model.encoder.layer.3.intermediate.dense.weight")
    found = divergence(path, package)
    assert found["module"] == "model.encoder.layer.3.intermediate.dense"

    package = copy_of(path, tmp_path / "constant")
    edit(package / "model.py", "attn_mask=attention_mask", "scale=0.186")
    found = divergence(path, package)
    assert found["module"] == "model.encoder.layer.0.attention.self"
    assert "attention" in found["code"] and found["kind"] == "jump"


@pytest.fixture
def fbgemm(monkeypatch):
    if "fbgemm" not in torch.backends.quantized.supported_engines:
        pytest.skip("this build of torch has no fbgemm")
    monkeypatch.setattr(torch.backends.quantized, "engine", "fbgemm")


def test_a_statically_quantised_mobilenet(fbgemm):
    model = torchvision.models.quantization.mobilenet_v2(
        width_mult=0.25, num_classes=20
    )
    x = torch.randn(4, 3, 64, 64)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0  # or random weights would let the signal die out
    model(x)
    model.eval().fuse_model()
    model.qconfig = quantization.default_per_channel_qconfig
    quantization.prepare(model, inplace=True)(x)
    path = save(quantization.convert(model), (x,))
    report = converted(path)
    assert report["ok"]
    assert (
        report["relative_error"] < 1e-3 or "one quantisation step" in report["notes"][0]
    )
    change_weight(path.with_name("package"), "features.5.conv.1.0.weight_scale")
    found = divergence(path, path.with_name("package"))
    assert found["module"] == "features.5.conv.1.0"


def test_a_dynamically_quantised_lstm(fbgemm):
    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.head = nn.LSTM(40, 64, 2), nn.Linear(64, 5)

        def forward(self, x):
            return self.head(self.lstm(x)[0])

    path = save(quantization.quantize_dynamic(Tagger().eval()))
    assert converted(path, "--input", "50x32x40")["ok"]
    change_weight(path.with_name("package"), "head.bias")
    assert divergence(path, path.with_name("package"))["module"] == "head"
