"""Plant a fault in a package, and see that it is found."""

import shutil

import pytest
import torch
from support import torch_export
from support.command_line import change_weight, converted, divergence, edit, x2gen
from support.conversions import from_text, save
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4)
        self.act = nn.LeakyReLU(0.02)

    def forward(self, x):
        return x + self.act(self.norm(self.conv(x))) * 0.25


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 3, stride=2)
        self.blocks = nn.Sequential(Block(), Block(), Block())
        self.full = nn.Linear(4, 2)  # Paddle's layers have a method of this name

    def forward(self, x):
        return self.full(self.blocks(self.stem(x)).mean([2, 3]))


class Loop(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.Linear(4, 4)
        self.gain = nn.Parameter(torch.randn(4))

    def forward(self, x, steps: int):
        h = torch.zeros_like(x)
        for _ in range(steps):
            gate = torch.sigmoid(self.cell(x + h))
            h = h * 0.75 + gate
            h = h - gate * self.gain
        return h


@pytest.fixture(scope="module", params=["traced", "scripted"])
def original(request):
    torch.manual_seed(0)
    example = (torch.randn(1, 3, 9, 9),) if request.param == "traced" else None
    path = save(Net().eval(), example)
    assert converted(path, "--input", "1x3x9x9")["ok"]
    return path


@pytest.fixture
def net(original, tmp_path):
    return original, shutil.copytree(original.with_name("package"), tmp_path / "copy")


def line_of(text):
    lines = open(__file__, encoding="utf-8").read().splitlines()
    return f"test_divergence.py:{1 + [text in line for line in lines].index(True)}"


@pytest.mark.parametrize(
    "key, module", [("blocks.1.conv.weight", "blocks.1.conv"), ("full", "full")]
)
def test_a_wrong_weight(net, key, module):
    change_weight(net[1], key)
    found = divergence(*net, "--input", "1x3x9x9")
    assert (found["kind"], found["module"]) == ("jump", module)
    assert found["input_error"] < 1e-5 < found["error"]
    assert found["source"].startswith(line_of(f"self.{module.split('.')[-1]}("))


def test_a_wrong_setting_of_a_layer(net):
    line = edit(net[1] / "model.py", "0.02", "0.2")
    found = divergence(*net, "--input", "1x3x9x9")
    assert (found["module"], found["built_line"]) == ("blocks.0.act", line)


def test_a_wrong_shape(net):
    edit(net[1] / "model.py", "stride=2", "stride=3")
    found = divergence(*net, "--input", "1x3x9x9")
    assert found["module"] == "stem"
    assert found["shapes"] == "has shape [1, 4, 3, 3], not [1, 4, 4, 4]"


def test_a_wrong_constant_in_a_package_that_was_edited_besides(net):
    model = net[1] / "model.py"
    edit(model, "import paddle", "# A note.\n\nimport paddle")
    edit(model, "self.stem(x)", "self.stem((x * 4 + 1 - 1) / 4)")
    line = edit(model, "0.25", "0.5")
    found = divergence(*net, "--input", "1x3x9x9")
    assert (found["kind"], found["module"], found["line"]) == ("jump", "blocks.0", line)
    assert found["source"].startswith(line_of("* 0.25"))


def test_a_statement_in_a_loop():
    path = save(Loop())
    package = path.with_name("package")
    assert converted(path)["ok"]
    line = edit(package / "model.py", "0.75", "0.5")
    output = x2gen("verify", path, package, status=1).stdout
    assert f"model.py:{line} " in output and "jump" in output
    assert f"{line_of('* 0.75')}  h = h * 0.75 + gate" in output
    edit(package / "model.py", "0.5", "0.75")
    change_weight(package, "gain")
    found = divergence(path, package)
    assert "self.gain" in found["code"] and "self.gain" in found["source"]
    change_weight(package, "cell.weight")
    assert divergence(path, package)["module"] == "cell"


@pytest.mark.parametrize("count", ["steps - 1", "steps + 1"])
def test_a_wrong_loop_count_is_no_fault_of_a_layer(count):
    class Chain(Loop):
        def forward(self, x, steps: int):
            for _ in range(steps):
                x = self.cell(x).tanh() * self.gain
            return x

    path = save(Chain())
    converted(path, "--no-verify")
    edit(path.with_name("package") / "model.py", "range(steps)", f"range({count})")
    found = divergence(path, path.with_name("package"))
    assert found["kind"] == "detour" and "self.cell" in found["code"]


@pytest.mark.parametrize("example", [None, (torch.ones(2, 3),)])
def test_a_wrong_weight_in_a_layer_with_several_inputs(example):
    class Steps(nn.Module):
        def __init__(self):
            super().__init__()
            self.start, self.cell = nn.Linear(3, 4), nn.GRUCell(3, 4)

        def forward(self, x):
            return self.cell(x, self.cell(x, self.start(x)))

    path = save(Steps(), example)
    converted(path, "--no-verify")
    change_weight(path.with_name("package"), "cell.weight_hh")
    found = divergence(path, path.with_name("package"))
    assert (found["kind"], found["module"]) == ("jump", "cell")


def test_a_layer_that_is_left_out():
    path = save(nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3)))
    converted(path, "--no-verify")
    edit(path.with_name("package") / "model.py", "nn.Tanh()", "nn.Identity()")
    found = divergence(path, path.with_name("package"))
    assert (found["kind"], found["module"]) == ("detour", "1")


def test_a_wrong_weight_that_the_inputs_do_not_reach():
    path = save(nn.Sequential(nn.Embedding(5000, 2)))
    package, ids = path.with_name("package"), ("--input", "2:int64:1..3")
    converted(path, "--no-verify")
    change_weight(package, "0.weight")
    found = divergence(path, package, *ids)
    assert (found["kind"], found["module"]) == ("weight", "0")
    edit(package / "model.py", "import", "import ")
    assert "Note: the weight 0.weight" in x2gen("verify", path, package, *ids).stdout


def test_a_write_into_a_tensor():
    code = "def f(x):\n  y = x.exp()\n  y[0] = 7.0\n  z = y.sin()\n  return z, y"
    path = save(from_text(code))
    converted(path, "--no-verify")
    line = edit(path.with_name("package") / "model.py", "7.0", "8.0")
    assert divergence(path, path.with_name("package"))["line"] == line


def test_drift_is_told_from_a_jump():
    code = "def f(x):\n  for _ in range(300):\n    x = x * 1.001\n  return x"
    path = save(from_text(code))
    converted(path, "--no-verify")
    package = path.with_name("package")
    edit(package / "model.py", "1.001", "1.0010002")
    found = divergence(path, package, "--rtol", "1e-6", "--atol", "0")
    assert found["kind"] == "drift"
    edit(package / "model.py", "1.0010002", "1.1")
    assert divergence(path, package)["kind"] == "jump"


class Filled(nn.Module):
    def forward(self, x):
        y = torch.empty(3, 999)
        y[0] = x.sum()
        y[1:, :900] = x.exp().sum()
        return y, y[:, :900] * 0.25


@pytest.mark.parametrize("exported", [False, True])
def test_uninitialised_memory_is_no_divergence(exported):
    if exported:
        path = torch_export.save(torch_export.export(Filled(), (torch.ones(2),)))
    else:
        path = save(Filled())
    assert converted(path)["ok"]
    model = path.with_name("package") / "model.py"
    line = edit(model, "0.25", "0.5")
    found = divergence(path, model.parent)
    assert (found["line"], found["input_error"] < 1e-5) == (line, True)
