"""Files from an older torch, which `make_archives.py` wrote, convert in every later one."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch
from support.command_line import x2gen
from support.conversions import assert_same, import_package

ROOT = Path(__file__).parents[2]
FOLDER = Path(__file__).with_name("archives")
NAMES = "scripted.pt traced.pt frozen.pt int8.pt lite.ptl exported.pt2".split()


def assert_computes(package, name):
    with np.load(FOLDER / "results.npz") as results:
        got = import_package(package).load()(paddle.to_tensor(results["x"]))
        assert_same(got, torch.from_numpy(results[name]))


def check(run, name, package):
    assert "Verified" in run("convert", FOLDER / name, "-o", package)
    assert_computes(package, Path(name).stem)
    if name in ("traced.pt", "exported.pt2"):
        for checkpoint in "newer.pth", "traced.pt":
            run("weights", FOLDER / checkpoint, package)
            assert_computes(package, Path(checkpoint).stem)
        assert "Verified" in run("verify", FOLDER / name, package)


@pytest.mark.parametrize("name", NAMES)
def test_under_this_torch(name, tmp_path):
    check(lambda *args: x2gen(*args).stdout, name, tmp_path / "package")


@pytest.fixture(scope="module")
def newest(tmp_path_factory):
    """Runs a Python with whatever torch pip picks, or the one in NEWEST_PYTHON."""
    python = os.environ.get("NEWEST_PYTHON")
    if not python:
        folder = tmp_path_factory.mktemp("newest")
        venv.create(folder)
        python = folder / "bin" / "python"
        pip = [sys.executable, "-m", "pip", "--python", python]
        subprocess.run([*pip, "install", "--quiet", ROOT], check=True)

    def run(*args):
        done = subprocess.run([python, *args], cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    yield run
    if "NEWEST_PYTHON" not in os.environ:
        shutil.rmtree(folder)  # several gigabytes


@pytest.mark.sweep
@pytest.mark.parametrize("name", NAMES)
def test_under_the_newest_torch(name, newest, tmp_path):
    check(lambda *args: newest("-m", "x2gen", *args), name, tmp_path / "package")


@pytest.mark.sweep
def test_the_readmes_example_under_the_newest_torch(newest, tmp_path):
    command = "convert", "examples/ponder.pt", "-o", tmp_path / "ponder"
    assert "Verified" in newest("-m", "x2gen", *command)


LIVE = """
import sys, torch, x2gen
model, example = torch.nn.Linear(2, 2), (torch.ones(1, 2),)
try:
    x2gen.convert(model, sys.argv[1], example)
except x2gen.ConversionError as error:
    assert "pass torch.export.export" in str(error), error
    model = torch.export.export(model, example)
    x2gen.convert(model, sys.argv[1])
print(x2gen.verify(model, sys.argv[1], example))
"""


@pytest.mark.sweep
def test_a_module_converts_or_the_advice_works(newest, tmp_path):
    assert "Verified" in newest("-c", LIVE, tmp_path / "package")
