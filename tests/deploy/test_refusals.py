"""An export that fails says why and where, and leaves the earlier result alone."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support.command_line import contents, edit, x2gen
from support.conversions import from_text
from support.deployment import export, packaged, prefix_of, refusal
from torch import nn

from x2gen.deploy import destination

ONNX = "--format", "onnx"


def with_body(body):
    """A package whose `forward` is edited. Returns it, and the body's first line."""
    converted = packaged(from_text("def f(x):\n  return x"))
    lines = body.replace("\n", "\n        ")
    return converted, edit(converted.folder / "model.py", "return x", lines)


@pytest.mark.parametrize(
    "body, cause",
    [
        ("return x * sum(x.flatten().tolist())", "cannot be made static"),
        ("return x * [1.0, 2.0, 3.0].index(float(len(x)))", "cannot be made static"),
        ("return x.reshape([2, 3])", "at no other size"),
        ("return x.reshape([7, 11])", "does not run in dygraph"),
    ],
)
def test_the_line_that_prevents_it_is_named(body, cause):
    converted, line = with_body(body)
    error = refusal(converted, "?x3")
    assert cause in error and error.endswith(f"model.py, line {line}: {body}")


def test_a_write_that_the_graph_would_lose_is_named():
    converted, line = with_body("y = x * 2\nv = y.reshape([-1])\nv[0] = 7\nreturn y")
    assert f"line {line + 2}: v[0] = 7" in refusal(converted, "?x3")


def test_a_result_whose_length_follows_a_free_size_is_refused():
    converted, _ = with_body("return list(x.unbind(0))")
    assert "2 tensors at x=2x3 and 1 at x=1x3" in refusal(converted, "?x3")


def test_a_mismatch_keeps_the_earlier_result():
    converted, _ = with_body("return x.sin()")
    export(converted, "?x3")
    earlier = contents(prefix_of(converted).parent)
    edit(converted.folder / "model.py", "x.sin()", "x.sin() * paddle.in_dynamic_mode()")
    for flags in [(), ONNX]:
        error = export(converted, "?x3", flags=flags, status=1)["error"]
        assert "mismatches" in error and "dygraph's is" in error
    assert contents(prefix_of(converted).parent) == earlier


def test_an_operator_that_paddle2onnx_lacks_is_named():
    converted, line = with_body("return x.lgamma()")
    error = refusal(converted, "?x3", flags=ONNX, real_worker=True)
    assert "lacks the operators lgamma" in error and f"line {line}:" in error


def test_a_crash_while_the_graph_is_made_names_its_line():
    body = "paddle.in_dynamic_mode() or __import__('os').abort()\nreturn x.sin()"
    converted, line = with_body(body)
    error = refusal(converted, "?x3", real_worker=True)
    assert "made static: the process crashed" in error and f"line {line}:" in error


def test_a_hang_is_stopped(monkeypatch, tmp_path):
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\nexec sleep 60")
    python.chmod(0o755)
    monkeypatch.setenv("X2GEN_TIMEOUT", "0.1")
    flags = "--python", python
    error = refusal(with_body("return x")[0], "3", flags=flags, real_worker=True)
    assert "hung" in error and "X2GEN_TIMEOUT" in error


@pytest.mark.parametrize("format_, tool", [("onnx", "paddle2onnx"), ("lite", "lite")])
def test_a_missing_tool_is_named(tmp_path, format_, tool):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path])
    flags = "--format", format_, "--python", tmp_path
    error = refusal(with_body("return x")[0], "3", flags=flags, real_worker=True)
    assert "pip install" in error and tool in error and "--python" in error


@pytest.mark.parametrize(
    "specs, message",
    [
        (["3"], "give --input y="),
        (["3", "3", "3"], "too many inputs"),
        (["3", "z=3"], "there is no argument 'z'"),
        (["3", "3xa"], "'a' is no size"),
    ],
)
def test_inputs_that_do_not_fit_are_wrong_usage(specs, message):
    converted = packaged(from_text("def f(x, y):\n  return x * y"))
    assert message in export(converted, *specs, status=2)


def test_bad_places(tmp_path):
    folder = with_body("return x")[0].folder
    (tmp_path / "file").touch()
    for package, prefix, status, message in [
        (tmp_path, tmp_path / "model", 1, "is not a package"),
        (folder, folder / "x2gen", 1, "x2gen.json is there, and is no exported model"),
        (folder, tmp_path / "file" / "model", 1, "cannot write in"),
        (folder, f"{tmp_path}/", 2, "the start of a file's name"),
    ]:
        result = x2gen("export", package, "-o", prefix, "--input", "3", status=status)
        assert message in result.stderr


def test_a_suffix_names_the_format(tmp_path):
    prefix = str(tmp_path / "v1.2.onnx")
    assert destination.format_of(prefix) == "onnx"
    assert destination.targets(prefix, "onnx")[1:] == [Path(prefix)]
    assert destination.targets(prefix[:-5], "lite")[1:] == [tmp_path / "v1.2.nb"]


@pytest.mark.parametrize("failing", range(4))
def test_a_rename_that_fails_puts_the_earlier_files_back(
    tmp_path, monkeypatch, failing
):
    new, old = ([tmp_path / f"{n}.pdiparams", tmp_path / f"{n}.json"] for n in "ab")
    for file in new + old:
        file.write_text(file.name)
    before, renames, replace = contents(tmp_path), iter(range(99)), Path.replace

    def flaky(source, target):
        if next(renames) == failing:
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", flaky)
    with pytest.raises(KeyboardInterrupt):
        destination.put(new, old)
    assert contents(tmp_path) == before


class Sensitive(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8)

    def forward(self, x):
        return torch.sin(self.norm(self.conv(x)) * 1e6)


def test_rounding_is_named_where_dygraph_cannot_repeat_itself():
    torch.manual_seed(0)
    error = refusal(packaged(Sensitive().eval()), "1x8x9x9", flags=ONNX)
    assert "mismatches" in error and "amplifies rounding" in error


class SometimesSensitive(Sensitive):
    def forward(self, x):
        return torch.sin(self.norm(self.conv(x)) * 1e6) * (x.flatten()[0] > 0)


def test_inputs_that_can_tell_nothing_are_set_aside():
    torch.manual_seed(0)
    report = export(packaged(SometimesSensitive().eval()), "1x8x9x9")
    assert "set aside" in report["notes"][-1] and report["relative_error"] == 0
