"""A live module is verified against itself, in eager mode."""

import copy
import dataclasses

import numpy as np
import pytest
import torch
from support.command_line import change_weight, edit, in_this_process
from torch import nn

import x2gen


@pytest.fixture(autouse=True)
def here():
    with in_this_process():
        yield


@dataclasses.dataclass
class Result:
    scores: torch.Tensor
    absent: None = None


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(50, 4), nn.LayerNorm(4)
        self.head = nn.Linear(4, 3)

    def encode(self, ids):
        return self.norm(self.embed(ids))

    def forward(self, ids, scale=2.0, mask=None):
        x = self.encode(ids) * scale
        if mask is not None:
            x = x * mask[..., None]
        return Result(self.head(x.tanh()))


IDS = torch.tensor([[3, 9, 4, 7, 1], [8, 2, 5, 0, 0]])
EXAMPLE = {"ids": IDS, "mask": IDS > 0}


@pytest.fixture
def tagger(tmp_path):
    module = Tagger().eval()
    x2gen.convert(module, tmp_path / "p", EXAMPLE, methods={"encode": (IDS,)})
    return module, tmp_path / "p"


def test_keywords_methods_sizes_and_gradients(tagger):
    given = {"ids": IDS.numpy(), "mask": np.ones([2, 5], bool)}
    report = x2gen.verify(*tagger, given, methods={"encode": IDS}, gradients=True)
    assert report.ok and report.gradient_error < 1e-5, report
    assert report.inputs == [
        "forward(ids=2x5:int64, mask=2x5:bool)",
        "forward(ids=1x8:int64, mask=1x8:bool)",
        "encode(ids=2x5:int64)",
        "encode(ids=1x8:int64)",
    ]
    assert all(weight.grad is None for weight in tagger[0].parameters())
    assert x2gen.verify(*tagger).inputs == report.inputs
    readme = (tagger[1] / "README.md").read_text()
    assert "x2gen export this_folder -o deployed/model\n" in readme


def test_the_first_layer_that_differs_is_named(tagger):
    change_weight(tagger[1], "norm")
    assert x2gen.verify(*tagger, EXAMPLE).divergence.module == "norm"


def test_the_line_that_differs_is_named_on_both_sides(tagger):
    line = edit(tagger[1] / "model.py", "tanh(", "sin(")
    found = x2gen.verify(*tagger, EXAMPLE).divergence
    assert found.line == line and "test_live.py" in found.source


def test_a_weight_that_the_inputs_do_not_reach_is_compared(tagger):
    tagger[0].embed.weight.data[40] += 1
    assert "embed.weight" in x2gen.verify(*tagger, EXAMPLE).reason


class Sly(nn.Module):
    def forward(self, x):
        return x * 2 if x.shape[0] == 4 else x


def test_a_capture_that_is_wrong_at_other_sizes_is_found_out(tmp_path):
    x = torch.randn(4, 3)
    x2gen.convert(torch.jit.trace(Sly(), x), tmp_path / "p")
    report = x2gen.verify(Sly(), tmp_path / "p", x)
    assert report.verdict == "mismatched" and "in call 2" in report.reason


class Halves(nn.Module):
    def forward(self, x):
        return x.sum(1) if x.shape[1] % 2 == 0 else x.mean(1)


def test_sizes_that_the_package_rules_out_are_no_mismatch(tmp_path):
    x, package = torch.randn(2, 6), tmp_path / "p"
    x2gen.convert(Halves(), package, x)
    report = x2gen.verify(Halves(), package, x)
    assert report.ok and report.inputs[1] == "forward(x=1x6:float32)", report
    assert "does not take forward(x=1x9:float32)" in report.notes[0]
    assert x2gen.verify(Halves(), package, x[:, :5]).verdict == "mismatched"


class Running(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(3)
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        self.total += x.mul_(2).sum(0)
        return self.norm(x) + self.total


@pytest.mark.parametrize("has_example", [True, False])
def test_state_is_followed_and_nothing_is_changed(tmp_path, has_example):
    module, x = Running(), torch.randn(4, 3)
    example = x if has_example else None
    x2gen.convert(module, tmp_path / "p", example)
    before = copy.deepcopy([module.state_dict(), x, torch.get_rng_state()])
    report = x2gen.verify(module, tmp_path / "p", example)
    assert report.ok and report.stateful, report
    torch.testing.assert_close([module.state_dict(), x, torch.get_rng_state()], before)
