"""A package's helpers hold only the cases that its model reaches."""

import ast
import shutil
import subprocess
import sys

import black
import paddle
import pytest
import torch
import torch.nn.functional as F
from support.conversions import (
    assert_same,
    import_package,
    new_folder,
    scripted,
    traced,
)
from torch import nn

from x2gen.emitters.helpers import built_in_helpers, split, with_dependencies
from x2gen.trimming.cases import ANYTHING, Passed, exactly
from x2gen.trimming.running import Machine
from x2gen.trimming.selection import trimmed


class Pooling(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(2, 3, 1), nn.BatchNorm2d(3)
        self.relu, self.pool = nn.ReLU(), nn.MaxPool2d(2)

    def forward(self, x):
        x = self.pool(self.relu(self.norm(self.conv(x))))
        return F.pad(x, [1, 1, 1, 1], mode="reflect").mean(-1, keepdim=True)


@pytest.fixture(scope="module")
def pooling():
    return scripted(Pooling().eval(), (torch.randn(2, 2, 6, 8),))


def helpers_of(converted):
    return (converted.folder / "_ops.py").read_text()


def edited(converted, old, new):
    assert old in converted.code
    ignored = shutil.ignore_patterns("__pycache__")
    folder = shutil.copytree(converted.folder, new_folder() / "copy", ignore=ignored)
    (folder / "model.py").write_text(converted.code.replace(old, new))
    return import_package(folder).load()


def test_other_dtypes_and_arguments_are_left_out(pooling):
    text = helpers_of(pooling)
    assert [word for word in ("widen", "replicate") if word in text] == []
    assert "# The quickest in the predictor" in text


def test_what_is_left_is_formatted_and_clean(pooling):
    text = helpers_of(pooling)
    assert black.format_str(text, mode=black.Mode()) == text
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache"]
    done = subprocess.run([*command, pooling.folder / "_ops.py"], capture_output=True)
    assert done.returncode == 0, done.stdout


def test_numbers_and_flags_can_be_edited(pooling):
    x = torch.randn(2, 2, 6, 8)
    model = edited(pooling, "keepdim=True", "keepdim=False")
    assert_same(model(paddle.to_tensor(x.numpy())), pooling.reference(x)[..., 0], 1e-4)


@pytest.mark.parametrize(
    "old, new",
    [
        ('"reflect"', '"circular"'),
        ("ops.MaxPool((2, 2)", "ops.MaxPool((2, 2), dilation=2"),
    ],
)
def test_a_case_that_was_left_out_raises(pooling, old, new):
    with pytest.raises((AssertionError, TypeError)):
        edited(pooling, old, new)(paddle.randn([2, 2, 6, 8]))


class Total(nn.Module):
    def forward(self, x):
        return x.sum(1)


class Totals(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = Total(), Total()

    def forward(self, x):
        return self.first(x.float()), self.second(x.to(torch.uint8))


def test_a_shared_class_keeps_the_cases_of_each_instance():
    converted = traced(Totals(), (torch.full((2, 3), 200.0),))
    assert converted.code.count("class Total(") == 1


def after_trimming(source, *calls):
    helpers = {helper.name: helper for helper in split(source)}
    machine = Machine(helpers, ())
    for args in calls:
        machine.call(machine.named("f"), Passed(args))
    kept = with_dependencies(["f"], trimmed(machine, {"f"}))
    return ast.unparse(ast.parse("\n".join(helper.text for helper in kept)))


CHOICE = "def g(n):\n return 'low' if n < 2 else 'high'\n"


@pytest.mark.parametrize(
    "body",
    [
        "n = 0\n for _ in x:\n  r = g(n)\n  n = n + 1\n return r",
        "n = [0]\n n[0] = x\n return g(n[0])",
        "n = []\n n.append(x)\n return g(len(n))",
        "return g(0), list(map(g, x))",
        "return g(0), {'key': g}[x](5)",
        "n = 0\n h = lambda: g(n)\n n = 5\n return g(0), h()",
        "n = 0\n while x:\n  if x():\n   n = 5\n   break\n return g(n)",
        "try:\n  return g(x)\n finally:\n  g(0)",
        "return g(0) if x else f(5), g(x or 0)",
        "return g(0), g(*x)",
    ],
)
def test_a_branch_stays_however_it_is_reached(body):
    text = after_trimming(f"{CHOICE}def f(x):\n {body}\n", (ANYTHING,))
    assert "'low' if n < 2 else 'high'" in text


def test_a_branch_goes_only_if_no_call_takes_it():
    source = f"{CHOICE}def f(x):\n return g(x)\n"
    assert "high" not in after_trimming(source, (exactly(0),), (exactly(1),))
    assert "high" in after_trimming(source, (exactly(0),), (exactly(2),))


def test_a_helper_that_may_get_anything_stays_whole():
    helpers = built_in_helpers()
    machine = Machine(helpers, ())
    machine.forget(*map(machine.named, helpers))
    texts = {name: helper.text for name, helper in helpers.items()}
    kept = trimmed(machine, set(helpers))
    assert {name: helper.text for name, helper in kept.items()} == texts
