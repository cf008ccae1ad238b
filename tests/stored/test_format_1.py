"""A package as format 1 was released. Its files are never generated again."""

import shutil
from pathlib import Path

import paddle
import pytest
import torch
from support.command_line import x2gen
from support.conversions import assert_same, import_package, save, to_paddle
from torch import nn

STORED = Path(__file__).parent


def network(seed):
    """Its weights are transposed, renamed, dropped and tied."""
    layers = nn.Linear(3, 2), nn.BatchNorm1d(2), nn.Linear(2, 2), nn.Linear(2, 2)
    layers[3].weight = layers[2].weight
    model = nn.Sequential(*layers).eval()
    for index, tensor in enumerate(model.state_dict().values()):
        steps = torch.arange(tensor.numel()).view(tensor.shape)
        tensor.copy_((steps + index + seed) % 5 / 4 + 0.25)
    return model


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(STORED / "format_1", tmp_path / "package")


def assert_computes(package, model):
    x = torch.randn(4, 3)
    assert_same(import_package(package).load()(to_paddle(x)), model(x))


def test_it_loads_and_verifies(package):
    assert_computes(package, network(0))
    assert "Verified" in x2gen("verify", save(network(0)), package).stdout


def test_it_takes_new_weights(package, tmp_path):
    torch.save(network(1).state_dict(), tmp_path / "newer.pth")
    assert "kept" not in x2gen("weights", tmp_path / "newer.pth", package).stdout
    assert_computes(package, network(1))


def test_it_is_replaced_without_force(package):
    shutil.copy(STORED / "format_1_verification.json", package / "verification.json")
    x2gen("convert", save(network(1)), "-o", package, "--no-verify")
    assert_computes(package, network(1))
    assert not list(package.glob("*.orig"))


def test_its_weights_go_into_a_new_package(package, tmp_path):
    x2gen("convert", save(network(1)), "-o", tmp_path / "new", "--no-verify")
    x2gen("weights", package / "model.safetensors", tmp_path / "new")
    assert_computes(tmp_path / "new", network(0))


def test_its_weights_go_back_to_pytorch(package, tmp_path):
    tuned, back = tmp_path / "tuned.pdparams", tmp_path / "back.pt"
    paddle.save(import_package(package).load().state_dict(), str(tuned))
    for file in (package / "model.safetensors", tuned):
        x2gen("weights", file, package, "--to-torch", back)
        model = network(1)
        model.load_state_dict(torch.load(back))
        assert_computes(package, model)


def test_it_loads_what_a_new_package_saves(package, tmp_path):
    x2gen("convert", save(network(1)), "-o", tmp_path / "new", "--no-verify")
    new = import_package(tmp_path / "new")
    new.save(new.load(), package / "model.safetensors")
    assert_computes(package, network(1))
