import json
import subprocess
import sys

import pytest
import torch
from support.command_line import as_json, converted, edit, in_this_process, x2gen
from support.conversions import from_text, save
from torch import nn

import x2gen as api
from x2gen.harness import wire
from x2gen.harness.values import Array, named_tuple

DOUBLE = "def f(x):\n  return x.float() * 2.0"
DOUBLED = 'x.astype("float32") * 2.0'


class Branchy(nn.Module):
    def forward(self, x, double: bool = False):
        if x.dim() > 9:
            raise ValueError("too many axes")
        if double:
            return x * 2
        return x + 1

    @torch.jit.export
    def decode(self, x):
        return x - 1


def package_of(source):
    path = save(source)
    converted(path, "--no-verify")
    return path, path.with_name("package")


def test_convert_verifies_and_keeps_the_verdict():
    path = save(nn.Linear(3, 2))
    package = path.with_name("package")
    output = x2gen("convert", path, "-o", package).stdout
    assert "Verified: the package matches PyTorch within" in output
    assert "on forward(input=2x3:float32)" in output
    kept = (package / "verification.json").read_text()
    assert json.loads(kept)["verdict"] == "verified"
    x2gen("verify", path, package)
    assert (package / "verification.json").read_text() == kept
    assert "Not verified" in x2gen("convert", path, "-o", package, "--no-verify").stdout
    assert not (package / "verification.json").exists()


def test_the_functions_take_live_models(tmp_path):
    model, example = nn.Linear(3, 2), (torch.randn(4, 3),)
    api.convert(model, tmp_path / "out", example)
    with in_this_process():
        report = api.verify(model, tmp_path / "out", example)
        assert report.ok and report.inputs == ["forward(input=4x3:float32)"]
        assert not api.verify(nn.Linear(3, 2), tmp_path / "out").ok


def test_unreached_methods_and_branches():
    path = save(Branchy())
    branch, method = sorted(converted(path)["unreached"], reverse=True)
    assert method == "Branchy.decode()"
    assert branch.startswith("the true branch in Branchy.forward(), at test_verdicts")
    assert branch.endswith("if double:")
    given = converted(path, "--input", "double=True")["unreached"]
    assert any("false branch" in item for item in given)


def test_random_operators_are_no_mismatch():
    path = save(nn.Sequential(nn.Linear(3, 50), nn.Dropout()).train())
    report = converted(path)
    assert (report["verdict"], report["random"]) == ("not verified", ["aten::dropout"])
    assert "random" in x2gen("verify", path, path.with_name("package")).stdout
    assert converted(save(nn.Dropout().eval()))["ok"]


def test_nan_alone_proves_nothing():
    report = converted(save(from_text("def f(x):\n  return (-1 - x * x).sqrt()")))
    assert report["verdict"] == "not verified" and "NaN" in report["reason"]


def test_a_chaotic_model_cannot_be_judged():
    code = "def f(x):\n  for _ in range(60):\n    x = (x * 3.0).sin()\n  return x"
    path, package = package_of(from_text(code))
    edit(package / "model.py", "3.0", "3.0000003")
    report = as_json("verify", path, package, status=1)
    assert report["verdict"] == "not verified" and "rounding" in report["reason"]
    assert report["divergence"]["kind"] == "drift"


@pytest.mark.parametrize(
    "new, cause",
    [
        (
            "(x * 2.0).astype('float64')",
            "float64[2, 8], where PyTorch's is float32[2, 8]",
        ),
        ("[x * 2.0]", "is a list"),
        ("x.add_(x)", "the argument x, after the call"),
        ("x * 2.0 + float('nan')", "the worst is nan"),
        ("x + y", "raises NameError"),
        ("x + (", "raises SyntaxError"),
    ],
)
def test_what_counts_as_a_mismatch(new, cause):
    path, package = package_of(from_text(DOUBLE))
    edit(package / "model.py", DOUBLED, new)
    report = as_json("verify", path, package, status=1)
    assert report["verdict"] == "mismatched" and cause in report["reason"]


def test_tolerances():
    path, package = package_of(from_text(DOUBLE))
    edit(package / "model.py", DOUBLED, "(x * 2.0) * 1.01")
    x2gen("verify", path, package, status=1)
    x2gen("verify", path, package, "--rtol", "0.02")
    x2gen("verify", path, package, "--atol", "0.5", "--rtol", "0")
    x2gen("verify", path, package, "--atol", "-1", status=2)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("flags", [[], ["--dtype", "float32"]])
def test_half_precision(dtype, flags):
    path = save(nn.Sequential(nn.Linear(9, 9), nn.Tanh()).to(dtype))
    assert converted(path, *flags)["ok"]
    x2gen("verify", path, path.with_name("package"))


def test_the_worker_needs_neither_torch_nor_x2gen(tmp_path):
    python = tmp_path / "my python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{tmp_path}" exec {sys.executable} "$@"')
    python.chmod(0o755)
    for name in ("torch", "x2gen"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('not installed')")
    path = save(nn.Linear(3, 2))
    assert converted(path, "--python", python, real_worker=True)["ok"]
    assert not list(path.parent.rglob("__pycache__"))


def test_a_python_without_paddle(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True
    )
    report = converted(save(nn.Linear(3, 2)), "--python", tmp_path, real_worker=True)
    assert report["verdict"] == "not verified"
    assert "No module named" in report["reason"] and "--python" in report["reason"]


def test_a_device_that_is_not_there():
    report = converted(save(nn.Linear(3, 2)), "--device", "abacus")
    assert report["verdict"] == "not verified" and "--device" in report["reason"]


def test_a_crash_is_a_result():
    path, package = package_of(from_text(DOUBLE))
    line = edit(package / "model.py", DOUBLED, "__import__('os').abort()")
    report = as_json("verify", path, package, status=1, real_worker=True)
    assert report["verdict"] == "mismatched" and "crashed" in report["reason"]
    assert report["divergence"]["line"] == line


def test_a_hang_is_a_result(monkeypatch):
    path, package = package_of(from_text(DOUBLE))
    edit(package / "model.py", DOUBLED, "__import__('time').sleep(600)")
    monkeypatch.setenv("X2GEN_TIMEOUT", "1")
    assert (
        "hung" in as_json("verify", path, package, status=1, real_worker=True)["reason"]
    )


def test_a_message_that_is_cut_short_is_dropped(tmp_path):
    file = tmp_path / "messages"
    wire.append(file, named_tuple(["a"], [Array(torch.ones(2).numpy(), "x")]))
    wire.append(file, "second" * 9)
    file.write_bytes(file.read_bytes()[:-9])
    (first,) = wire.read(file)
    assert first.a.data.tolist() == [1, 1]
