import importlib
import json
import subprocess
import sys

import pytest
import torch
from support import torch_export
from support.command_line import as_json, converted, edit, in_this_process, x2gen
from support.conversions import from_text, save
from torch import nn

import x2gen as api
from x2gen.commands import converting
from x2gen.harness import wire
from x2gen.harness.values import Array, named_tuple

DOUBLE = "def f(x):\n  return x.float() * 2.0"
DOUBLED = 'ops.signed_mul(x.astype("float32"), 2.0)'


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
        assert report.ok and report.inputs[0] == "forward(input=4x3:float32)"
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


def test_a_raise_outweighs_a_difference_that_rounding_explains():
    code = "def f(x):\n  for _ in range(60):\n    x = (x * 3.0).sin()\n  return x"
    path, package = package_of(from_text(code))
    edit(package / "model.py", "3.0", "(3.0000003 if len(x) == 2 else 1 / 0)")
    report = as_json("verify", path, package, status=1)
    assert report["verdict"] == "mismatched"
    assert "in call 2, the package raises ZeroDivisionError" in report["reason"]


def test_a_complex_model_that_raises_is_a_mismatch_with_its_line():
    code = "def f(x):\n  z = torch.complex(x, x.exp())\n  return (z * z).abs().sin()"
    path, package = package_of(from_text(code))
    line = edit(package / "model.py", "ops.sin(", "paddle.sine(")
    report = as_json("verify", path, package, status=1)
    assert (report["verdict"], report["divergence"]["line"]) == ("mismatched", line)
    assert not any("failed" in note for note in report["notes"])


@pytest.mark.parametrize("planted", ["x + y", "x * 3.0"])
@pytest.mark.parametrize(
    "broken",
    [
        "session.Session.align",
        "session.Session.with_precisions",
        "divergence.Alignment.culprit",
        "flow.allowances",
        "flow.render_page",
    ],
)
def test_a_failure_in_explaining_leaves_the_verdict(monkeypatch, planted, broken):
    def write(path, folder, *args):
        program = own(path, folder, *args)
        edit(folder / "model.py", DOUBLED, planted)
        return program

    own, path = converting.write, save(from_text(DOUBLE))
    monkeypatch.setattr(converting, "write", write)
    owner, name = broken.rsplit(".", 1)
    module, _, inner = owner.partition(".")
    module = importlib.import_module(f"x2gen.verify.{module}")
    monkeypatch.setattr(getattr(module, inner, module), name, lambda *args: 1 / 0)
    report = converted(path, "--report", path.with_name("page.html"), status=1)
    assert report["verdict"] == "mismatched"
    assert any("failed (ZeroDivisionError" in note for note in report["notes"])


class Autocast(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 64))

    def forward(self, x):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            y = self.body(x)
        return y.float() * 2.5, x * 1.5


@pytest.mark.parametrize("exported", [False, True])
def test_tolerance_follows_the_dtype_that_each_result_was_computed_in(exported):
    example = (torch.randn(8, 64),)
    if exported:
        path = torch_export.save(torch_export.export(Autocast(), example))
    else:
        path = save(Autocast(), example)
    package = path.with_name("package")
    assert converted(path)["ok"]
    edit(package / "model.py", "2.5", "2.51")
    assert as_json("verify", path, package)["settings"]["precision"] == "bfloat16"
    edit(package / "model.py", "1.5", "1.51")
    assert "the result[1]" in as_json("verify", path, package, status=1)["reason"]


def test_what_the_model_prints_is_dropped(capfd):
    path, package = package_of(from_text("def f(x):\n  print('chatter')\n  return x"))
    assert "chatter" not in x2gen("verify", path, package).output
    with in_this_process():
        assert api.verify(path, package).ok
    assert "chatter" not in "".join(capfd.readouterr())


def test_paddle_runs_with_tf32_off(monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "1")
    path, package = package_of(from_text(DOUBLE))
    names = "NVIDIA_TF32_OVERRIDE", "XPU_PADDLE_FC_FLOAT", "XPU_PADDLE_CONV_FLOAT"
    telling = f"raise ValueError(*map(__import__('os').getenv, {names}))"
    edit(package / "model.py", f"return {DOUBLED}", telling)
    report = as_json("verify", path, package, status=1, real_worker=True)
    assert "('0', '1', '1')" in report["reason"]


def as_written(x):
    return x * torch.tensor(0.5, dtype=torch.float64)


class Numbers(nn.Module):
    def __init__(self):
        super().__init__()
        self.scripted = torch.jit.script(as_written)

    def forward(self, n):
        return (n * 0.7).long(), n.sum() / 4.0, 1.5 - n, n // 2.0, self.scripted(n)


def test_a_trace_is_compared_as_its_users_run_it():
    n = torch.tensor([90, 3])
    path = save(Numbers(), (n,))
    want = torch.jit.load(path)(n)
    assert want[0][0] == 63 and want[1].dtype == torch.float32
    _, package = package_of(from_text("def f(n):\n  return n"))
    body = """y = n.astype("float32") * 0.7
        wide = n.astype("float64")
        return y.astype("int64"), n.sum() / 4.0, 1.5 - n, (wide / 2).floor(), wide / 2"""
    edit(package / "model.py", "return n", body)
    with in_this_process():
        assert api.verify(path, package, n).ok
        line = edit(package / "model.py", "wide / 2).floor", "wide / 3).floor")
        assert api.verify(path, package, n).divergence.line == line
        edit(package / "model.py", "wide / 3", "wide / 2")
        edit(package / "model.py", "float32", "float64")
        assert "62, where PyTorch's is 63" in api.verify(path, package, n).reason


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


def test_an_unbatched_rnn_whose_file_does_not_say_its_shapes():
    path = save(nn.RNN(3, 4).eval(), (torch.randn(5, 3), torch.randn(1, 4)))
    torch.jit.load(path).save(path)  # which forgets the traced inputs
    assert converted(path)["ok"]
