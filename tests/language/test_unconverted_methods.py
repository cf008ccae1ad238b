"""A method that cannot be converted raises, and the rest of the model converts."""

import pytest
import torch
from support.command_line import as_json, x2gen
from support.conversions import Method, convert_file, new_folder, save, scripted
from torch import nn

from x2gen import ConversionError, convert


def peak_text(x):
    return f"peak {x.max()}"


class Described(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.randn(3))

    @torch.jit.export
    def describe(self) -> str:
        return peak_text(self.table)

    @torch.jit.export
    def shifted(self, x):
        return x + self.table


class Scaler(Described):
    def forward(self, x):
        return x * self.table


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = Scaler(), Scaler()
        self.sparse = torch.eye(3).to_sparse()

    def forward(self, x):
        return self.second(self.first(x))

    @torch.jit.export
    def summary(self, title: str = "model") -> str:
        return title + self.first.describe()

    @torch.jit.export
    def dense(self):
        return self.sparse.to_dense()


def test_the_methods_that_meet_a_problem_raise_with_the_cause():
    x = torch.randn(2, 3)
    converted = scripted(Stack(), (x,))
    model = converted.model
    for method in (model.summary, model.first.describe, model.second.describe):
        with pytest.raises(NotImplementedError, match="tensor's text.*methods.py:"):
            method()
    with pytest.raises(NotImplementedError, match="sparse"):
        model.dense()
    assert converted.code.count("class Scaler") == 1
    assert "def peak_text" not in converted.code
    readme = (converted.folder / "README.md").read_text(encoding="utf-8")
    assert "\n    second.describe() is not converted" in readme


def test_the_commands_say_so_and_verify_the_other_methods():
    path = save(Described())
    convert_file(path).check(Method("shifted", (torch.randn(3),)))
    package = path.with_name("package")
    said = "describe() is not converted, and raises. aten::format: a tensor's text"
    assert said in x2gen("inspect", path).output
    assert said in x2gen("convert", path, "-o", package).output
    assert as_json("verify", path, package)["verdict"] == "verified"
    with pytest.warns(UserWarning, match="describe"):
        convert(path, new_folder() / "package")


class CallsIt(Described):
    def forward(self, x):
        return x * len(self.describe())


class OnlyDescribes(nn.Module):
    @torch.jit.export
    def describe(self, x) -> str:
        return peak_text(x)


class ReadsSparse(Stack):
    def forward(self, x):
        return x @ self.dense() + 1


@pytest.mark.parametrize(
    "model, cause",
    [
        (CallsIt, "tensor's text"),
        (OnlyDescribes, "tensor's text"),
        (ReadsSparse, "sparse"),
    ],
)
def test_forward_and_the_last_method_still_refuse(model, cause):
    with pytest.raises(ConversionError, match=cause):
        convert_file(save(model()))
