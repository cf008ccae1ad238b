"""MODEL as code, with a checkpoint, or as a transformers folder."""

import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from support.command_line import contents, x2gen
from support.conversions import assert_same, import_package, to_paddle
from torch import nn

from x2gen.capture.sources import Recipe, source_named
from x2gen.capture.specs import drawn_example

NET = """
import argparse
from torch import nn
from {neighbour} import Block

argparse.ArgumentParser().parse_args()

class Net(nn.Module):
    def __init__(self, width=4, names=()):
        super().__init__()
        self.block, self.drop = Block(3, width), nn.Dropout(0.5)

    def forward(self, x):
        return self.drop(self.block(x))

def broken():
    raise KeyError("no such size")

model, number = Net(), 3
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, neighbour in {
        "my code": "own_blocks",
        "own_zoo": ".own_blocks",
    }.items():
        Path(folder).mkdir()
        Path(folder, "net.py").write_text(NET.format(neighbour=neighbour))
        Path(folder, "own_blocks.py").write_text("from torch.nn import Linear as Block")
    before = list(sys.path)
    yield
    assert sys.path == before
    for name, module in list(sys.modules.items()):
        if name.startswith(("own_", "net")) and str(tmp_path) in repr(vars(module)):
            del sys.modules[name]


@pytest.mark.parametrize(
    "model", ["my code/net.py:model", "own_zoo/net.py:Net", "own_zoo.net:Net(4)"]
)
def test_code_converts_in_eval_mode_and_says_that_its_weights_are_random(model):
    output = x2gen("convert", model, "-o", "out", "--input", "2x3").stdout
    assert "Verified" in output and "random, unless" in output
    assert "Verified" in x2gen("verify", model, "out", "--report", "page.html").stdout
    assert "class Net(nn.Module)" in Path("page.html").read_text()


def test_a_checkpoint_is_loaded_and_real_inputs_are_the_example():
    layer, x = nn.Linear(3, 5), torch.randn(2, 3)
    nn.init.ones_(layer.bias)  # unlike a fresh one, whatever the seed
    state = {f"module.block.{key}": value for key, value in layer.state_dict().items()}
    torch.save({"epoch": 3, "state_dict": state}, "best.pth")
    np.savez("x.npz", x=x.numpy())
    model = "my code/net.py:Net(width=5, names=['a:b'])"
    flags = "--weights", "best.pth", "--inputs", "x.npz"
    output = x2gen("convert", model, "-o", "out", *flags).stdout
    assert "Verified" in output and "random" not in output
    assert_same(import_package(Path("out")).load()(to_paddle(x)), layer(x))
    x2gen("verify", model, "out", status=1)
    assert "aten::linear" in x2gen("inspect", model, "--input", "2x3").stdout
    assert "--weights" in x2gen("convert", "best.pth", "-o", "new", status=1).stderr


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"bias": None}, "missing: bias"),
        ({"more": torch.ones(1)}, "extra: more"),
        ({"bias": torch.ones(9)}, "size mismatch for bias"),
    ],
)
def test_a_checkpoint_must_fit_whole(change, cause):
    state = nn.Linear(3, 4).state_dict() | change
    safetensors.torch.save_file({k: v for k, v in state.items() if v is not None}, "w")
    args = "torch.nn:Linear(3, 4)", "--weights", "w", "--input", "2x3", "-o", "out"
    assert cause in x2gen("convert", *args, status=1).stderr
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "model, spec, status, cause",
    [
        ("my code/net.py", "2x3", 2, "net.py:Net("),
        ("distilbert/distilgpt2", "2x3", 1, "is written hf:OWNER/NAME"),
        ("my code/net.py:Nett", "2x3", 2, "has no Nett: it has Net, model"),
        ("my code/net.py:number", "2x3", 2, "no torch.nn.Module"),
        ("my code/net.py:model(3)", "2x3", 2, "built already"),
        ("my code/net.py:Net(open('ran', 'w'))", "2x3", 2, "literal arguments"),
        ("my code/net.py:Net(depth=3)", "2x3", 1, "unexpected keyword"),
        ("my code/net.py:broken", "2x3", 1, "net.py:17: KeyError"),
        ("my code/net.py:Net", "y=2x3", 2, "the model has forward(x)"),
        ("my code/net.py:Net", "2x7", 1, "fails on the example"),
        ("absent.py:Net", "2x3", 1, "does not exist"),
        ("own_absent.net:Net", "2x3", 1, "No module named 'own_absent'"),
    ],
)
def test_a_mistake_is_named(model, spec, status, cause):
    before = contents(Path())
    result = x2gen("convert", model, "-o", "out", "--input", spec, status=status)
    assert cause in " ".join(result.stderr.split())
    assert contents(Path()) == before


def test_a_drive_letter_is_no_module():
    assert source_named(r"C:\a b\net.py:Net(size='x.py:y')") == Recipe(
        r"C:\a b\net.py", "Net", ([], {"size": "x.py:y"})
    )
    assert source_named(r"C:\models\net.pt") == Path(r"C:\models\net.pt")


def test_specs_give_parts_lists_and_literals():
    class Takes(nn.Module):
        def forward(self, x, state, images, steps: int, mode="a", mask=None): ...

    specs = "5 state.0=1x2 state.1=?x2 images=3 images=4 steps=5 mask=2:bool".split()
    example = drawn_example(Takes(), "forward", specs)
    x, (first, second), images, steps = example.args
    shapes = [list(t.shape) for t in (x, first, second, *images)]
    assert shapes == [[5], [1, 2], [2, 2], [3], [4]] and steps == 5
    assert example.keywords["mask"].dtype == torch.bool


def test_a_saved_transformers_model_needs_no_example():
    transformers = pytest.importorskip("transformers")
    sizes = {"dim": 8, "hidden_dim": 8, "n_heads": 2, "n_layers": 1, "vocab_size": 40}
    config = transformers.DistilBertConfig(**sizes)
    transformers.DistilBertForSequenceClassification(config).save_pretrained("saved")
    output = x2gen("convert", "saved", "-o", "out", "--gradients").stdout
    assert "Verified" in output and "random" not in output
