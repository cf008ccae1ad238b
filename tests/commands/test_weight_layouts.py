"""Weights in Paddle's layout go back into a package as they are."""

import shutil

import pytest
import safetensors.torch
import torch
from support.command_line import contents, converted, x2gen
from support.conversions import assert_same, import_package, save, to_paddle
from torch import nn


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.full = nn.LSTM(3, 3), nn.Linear(3, 3)
        self.wave = nn.Parameter(torch.randn(3, dtype=torch.complex64))

    def forward(self, x):
        return self.full(self.lstm(x)[0]) * self.wave


MODELS = {
    "square": lambda: nn.Linear(3, 3),
    "oblong": lambda: nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 2)),
    "renamed": lambda: nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)),
    "mixed": Mixed,
}


def package_of(model):
    path = save(model.eval())
    converted(path, "--no-verify")
    return path.with_name("package")


def written(build):
    """A package, another model, and that model's file from `x2gen weights -o`."""
    package, later = package_of(build()), build().eval()
    file = package.with_name("later.safetensors")
    x2gen("weights", save(later), package, "-o", file)
    return package, later, file


def unmark(file):
    file.write_bytes(safetensors.torch.save(safetensors.torch.load_file(file)))


def assert_matches(package, model):
    x = torch.randn(4, 2, 3) if isinstance(model, Mixed) else torch.randn(4, 3)
    assert_same(import_package(package).load()(to_paddle(x)), model(x))


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("is_marked", [True, False])
def test_a_file_that_x2gen_wrote_is_given_back(kind, is_marked):
    package, later, file = written(MODELS[kind])
    data = file.read_bytes()
    if not is_marked:
        unmark(file)
    flags = ["--layout", "paddle"] if kind == "square" and not is_marked else []
    assert "in Paddle's layout" in x2gen("weights", file, package, *flags).stdout
    assert (package / "model.safetensors").read_bytes() == data
    assert_matches(package, later)


def test_an_unmarked_file_that_fits_both_is_pytorchs():
    package, later, file = written(MODELS["square"])
    x2gen("weights", file, package, "--layout", "torch", status=2)
    safetensors.torch.save_file(later.state_dict(), file)
    assert "Paddle" not in x2gen("weights", file, package).stdout
    assert_matches(package, later)


def test_a_kept_copy_is_paddles():
    package, later, file = written(MODELS["square"])
    unmark(file)
    shutil.copy(file, package / "model.safetensors")
    x2gen("weights", save(nn.Linear(3, 3)), package)
    x2gen("weights", package / "model.safetensors.orig", package)
    assert_matches(package, later)


def test_a_file_of_a_package_that_transposes_other_weights():
    class Plain(nn.Linear):
        def forward(self, x):
            return x @ self.weight.T + self.bias

    stock, plain = nn.Linear(3, 3), Plain(3, 3)
    one, other = package_of(stock), package_of(plain)
    file = shutil.copy(one / "model.safetensors", one.with_name("copy"))
    x2gen("weights", other / "model.safetensors", one)
    x2gen("weights", file, other)
    assert_matches(one, plain)
    assert_matches(other, stock)


def test_tensors_that_the_user_added_come_back():
    package, _, file = written(MODELS["square"])
    own = package / "model.safetensors"
    for path, value in [(own, 1.0), (file, 2.0)]:
        tensors = safetensors.torch.load_file(path) | {"gain": torch.tensor(value)}
        path.write_bytes(safetensors.torch.save(tensors))
    x2gen("weights", file, package, "--layout", "paddle")
    assert safetensors.torch.load_file(own)["gain"] == 2


def test_misfits_are_reported_in_the_nearest_layout():
    package, _, file = written(MODELS["renamed"])
    before, tensors = contents(package), safetensors.torch.load_file(file)
    file.write_bytes(safetensors.torch.save(tensors | {"0.weight": torch.ones(3, 5)}))
    head, problem, _ = x2gen("weights", file, package, status=1).stderr.splitlines()
    assert "Paddle's layout" in head and "0.weight is [3, 5], not [3, 3]" in problem
    assert contents(package) == before


def test_what_pytorch_saved_is_never_taken_for_paddles():
    package = package_of(nn.Linear(3, 2, bias=False))
    x2gen("weights", save(nn.Linear(2, 3, bias=False)), package, status=1)
