"""Packages run on the oldest Paddle that they accept."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import torch
from support.conversions import convert_file, save
from torch import nn

import x2gen
from x2gen.writer.package import OLDEST_PADDLE

pytestmark = pytest.mark.sweep
VERSION = "{}.{}.0".format(*OLDEST_PADDLE)
TOKENS, SEQUENCES = torch.tensor([[0, 2, 4]]), torch.linspace(-1, 1, 40).view(2, 5, 4)


class Rows(nn.Module):
    def forward(self, x):
        return (x / 41).floor(), (x / 41).long()


class Picks(nn.Module):
    def forward(self, x):
        view = x[0, :, 1:].float()
        return view[view[:, 0] < -0.6], view[view[:, :2].argsort(0)]


MODELS = {
    "indexed view": (Picks, SEQUENCES),
    "whole quotients": (Rows, torch.arange(64.0) * 41 * 49),
    "padding row": (lambda: nn.Embedding(5, 3, padding_idx=2), TOKENS),
    "bfloat16": (lambda: nn.Linear(4, 3).bfloat16(), SEQUENCES.bfloat16()),
    "complex": (lambda: nn.Linear(4, 3, dtype=torch.cfloat), SEQUENCES * (1 + 2j)),
    "recurrent": (lambda: nn.LSTM(4, 3, 2), SEQUENCES),
    "convolution": (
        lambda: nn.Sequential(nn.Conv1d(5, 3, 2), nn.BatchNorm1d(3)),
        SEQUENCES,
    ),
    "attention": (lambda: nn.TransformerEncoderLayer(4, 2, 8), SEQUENCES),
}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """OLDEST_PADDLE_PYTHON names an environment that is there already."""
    if given := os.environ.get("OLDEST_PADDLE_PYTHON"):
        return Path(given)
    folder = tmp_path_factory.mktemp("oldest")
    venv.create(folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    # Paddle imports setuptools without asking for it.
    wanted = [f"paddlepaddle=={VERSION}", "setuptools"]
    subprocess.run([*pip, "install", "--quiet", *wanted], check=True)
    return folder / "bin" / "python"


@pytest.mark.parametrize("name", MODELS)
def test_a_package_matches_pytorch(name, python):
    make, x = MODELS[name]
    converted = convert_file(save(make().eval(), None if make is Rows else (x,)))
    report = x2gen.verify(converted.path, converted.folder, x, python=python)
    assert report.ok, str(report)
