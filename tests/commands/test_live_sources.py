"""`convert` and `verify` leave all that belongs to their caller as it was."""

import random
import tempfile
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.command_line import in_this_process
from support.conversions import assert_same, import_package, to_paddle
from torch import nn

import x2gen
from x2gen.parser import archive


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(3, 3), nn.BatchNorm1d(3)
        self.register_buffer("count", torch.zeros(3))
        self.calls = 0

    def forward(self, x):
        self.count += 1
        self.calls += 1
        x += self.linear.bias
        return self.norm(self.linear(x)) + self.count


class Untidy(nn.Module):
    """It cannot be copied, and changes whatever it can reach."""

    def __init__(self):
        super().__init__()
        self.linear = nn.utils.weight_norm(nn.Linear(3, 3))
        self.norm = nn.BatchNorm1d(3)
        self.log = {"lock": threading.Lock(), "seen": []}
        self.register_buffer("total", torch.zeros(3))
        self.scale = scale = nn.Parameter(torch.ones(3))
        self.normalise = lambda x: self.norm(x) * scale
        self.options = SimpleNamespace(library=torch, calls=0)

    def forward(self, x):
        with self.log["lock"]:
            self.log["seen"].append(x.shape)
        self.total = self.total + x.sum(0)
        self.options.calls += 1
        self.last = torch.rand(1)
        self.linear.eval()
        self.norm.bias.data += 1
        return self.normalise(self.linear(x.mul_(2)))


def described(value):
    """Equal for the same objects with the same contents."""
    if isinstance(value, torch.Tensor):
        place = id(value), value.data_ptr(), value.stride(), value._version
        return place, value.tolist(), value.requires_grad, value.is_leaf
    if isinstance(value, torch.jit.ScriptModule):
        slots = torch._C._jit_debug_module_iterators(value._c)["named_attributes_r"]
        return [described(v) for _, v in slots if isinstance(v, torch.Tensor | int)]
    if isinstance(value, torch.export.ExportedProgram):
        parts = value.state_dict, value.constants, value.example_inputs
        return described(parts), str(value)
    if isinstance(value, nn.Module | SimpleNamespace):
        return type(value), described(vars(value))
    if isinstance(value, dict):
        return {key: described(item) for key, item in value.items()}
    return list(map(described, value)) if isinstance(value, list | tuple) else value


def everything(*values):
    generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
    return described(values), generators, np.random.get_state()[2], random.getstate()


SOURCES = {
    "module": Counting,
    "untidy": Untidy,
    "scripted child": lambda: nn.Sequential(torch.jit.script(Counting())),
    "script module": lambda: torch.jit.script(Counting()),
    "exported": lambda: torch.export.export(Counting(), (torch.randn(4, 3),)),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_nothing_of_the_callers_changes(kind, tmp_path):
    source, example = SOURCES[kind](), (torch.randn(3, 8).t()[::2],)
    before = everything(source, example)
    x2gen.convert(source, tmp_path, example)
    assert everything(source, example) == before
    with in_this_process():
        assert x2gen.verify(source, tmp_path, example).ok
    assert everything(source, example) == before


def test_nor_does_it_when_the_module_is_scripted(tmp_path):
    model = Counting()
    before = everything(model)
    x2gen.convert(model, tmp_path)
    assert everything(model) == before


def test_nor_when_the_module_raises(tmp_path):
    model, example = Untidy(), torch.randn(4, 3, 3, 3)
    before = everything(model, example)
    with pytest.raises(x2gen.ConversionError, match="expected 2D or 3D"):
        x2gen.convert(model, tmp_path, example)
    assert everything(model, example) == before


class Masked(nn.Linear):
    def forward(self, x):
        self.weight.data *= torch.eye(3)  # export does not record this
        return super().forward(x)


class Recurrent(nn.LSTM):
    def forward(self, x):
        return super().forward(x)[0]


@pytest.mark.parametrize("kind", ["module", "scripted child", "masked", "recurrent"])
def test_the_package_goes_on_from_where_the_module_is(kind, tmp_path):
    others = {"masked": lambda: Masked(3, 3), "recurrent": lambda: Recurrent(3, 2)}
    model = (SOURCES | others)[kind]()
    x2gen.convert(model, tmp_path, torch.randn(4, 3))
    ours = import_package(tmp_path).load()
    for x in torch.randn(4, 3), torch.randn(4, 3):
        assert_same(ours(to_paddle(x)), model(x))
    for key, tensor in ours.state_dict().items():
        if key.endswith("_mean"):
            assert_same(
                tensor, model.state_dict()[key.replace("_mean", "running_mean")]
            )


def test_a_conversion_in_inference_mode(tmp_path):
    with torch.inference_mode():
        model, x = Counting(), torch.randn(4, 3)
        x2gen.convert(model, tmp_path, x)
    assert not model.count.any() and not model.norm.running_mean.any()


def test_a_temporary_folder_beyond_ascii_on_windows(tmp_path, monkeypatch):
    (tmp_path / "Zoë").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "Zoë"))
    monkeypatch.setattr(archive, "_IS_WINDOWS", True)
    monkeypatch.setattr(torch.jit.RecursiveScriptModule, "save", None)
    x2gen.convert(nn.Linear(2, 2), tmp_path / "package")
    assert "class Linear" in (tmp_path / "package" / "model.py").read_text()
