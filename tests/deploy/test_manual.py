"""The commands of docs/deployment.md, as they are written."""

import os
import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
import torchvision
from support.command_line import x2gen
from support.conversions import assert_same, from_text, to_paddle
from support.deployment import export, packaged, refusal
from torch import nn

from x2gen.deploy.worker.predictor import create_predictor

MANUAL = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text()
COMMANDS = [shlex.split(c) for c in re.findall(r"(?m)^x2gen (.*)$", MANUAL)]
LITE = os.environ.get("X2GEN_LITE_PYTHON", "")
needs_lite = pytest.mark.skipif(not LITE, reason="X2GEN_LITE_PYTHON is not set")


def tiny():
    layers = nn.Conv2d(3, 4, 7, 8), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(4, 2))


def follow(model, commands):
    torch.jit.trace(model.eval(), torch.randn(1, 3, 224, 224)).save("resnet18.pt")
    x2gen("convert", "resnet18.pt", "-o", "resnet18")
    return [x2gen(*command, real_worker=True).stdout for command in commands]


@pytest.mark.parametrize(
    "build", [tiny, pytest.param(torchvision.models.resnet18, marks=pytest.mark.sweep)]
)
@pytest.mark.skipif(not find_spec("paddle2onnx"), reason="no wheel for this Python")
def test_inference_and_onnx(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = build()
    inference, onnx = follow(model, [COMMANDS[0][:-2], COMMANDS[0]])
    assert "Matches dygraph in Paddle's predictor with oneDNN" in inference
    assert "Matches dygraph in onnxruntime" in onnx
    written = sorted(os.listdir("deployed"))
    assert written == ["resnet18.json", "resnet18.onnx", "resnet18.pdiparams"]
    x = torch.randn(3, 3, 224, 224)
    assert_same(create_predictor("deployed/resnet18").run([to_paddle(x)]), [model(x)])


@pytest.mark.sweep
@needs_lite
def test_lite(tmp_path, monkeypatch):
    environment = Path(LITE).absolute().parents[1]
    monkeypatch.chdir(tmp_path)
    Path("lite-env").symlink_to(environment)
    printed = follow(torchvision.models.resnet18(), COMMANDS[-1:])[0]
    assert "Matches dygraph in Paddle Lite on x86" in printed and "not run" in printed
    assert Path("deployed/resnet18.nb").stat().st_size > 40_000_000
    assert "kept" not in x2gen(*COMMANDS[-1], real_worker=True).stdout


@pytest.mark.sweep
@needs_lite
def test_lite_takes_the_functions_that_paddle_moved_to_its_newer_graphs():
    class Mixed(nn.Linear):
        def forward(self, x):
            y = nn.functional.gelu(nn.functional.linear(x, self.weight, self.bias))
            y = torch.maximum(y.sigmoid(), y.tanh()) @ y.transpose(1, 2).abs().sqrt()
            return y.exp().sum(1), y.amax(2, keepdim=True), y.argmax(1)

    converted = packaged(Mixed(4, 4), (torch.randn(2, 3, 4),))
    flags = "--format", "lite", "--python", LITE
    assert export(converted, "?x3x4", flags=flags, real_worker=True)["ran_in"]


@pytest.mark.sweep
@needs_lite
def test_lite_runs_the_layers_that_keep_nan_and_check_indices():
    layers = nn.Embedding(9, 4), nn.ReLU6(), nn.Hardsigmoid(), nn.Softmax(-1)
    flags = "--format", "lite", "--python", LITE
    converted = packaged(nn.Sequential(*layers))
    assert export(converted, "?x3:int64", flags=flags, real_worker=True)["ran_in"]


@pytest.mark.sweep
@needs_lite
def test_lite_takes_numbers_that_become_tensors():
    body = (
        "torch.where(x > 0, x, 0.5), x.reciprocal(), x.clamp(-1, 0.5), x.sum() * 1e-6"
    )
    converted = packaged(from_text(f"def f(x):\n  return {body}"))
    flags = "--format", "lite", "--python", LITE
    assert export(converted, "?x3", flags=flags, real_worker=True)["ran_in"]


@pytest.mark.sweep
@needs_lite
def test_an_operator_that_lite_lacks_is_named():
    converted = packaged(from_text("def f(x):\n  return x.lgamma()"))
    flags = "--format", "lite", "--python", LITE
    error = refusal(converted, "3", flags=flags, real_worker=True)
    assert "lacks the operators lgamma" in error and "model.py, line" in error
