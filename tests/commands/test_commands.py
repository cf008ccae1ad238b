import subprocess
import sys

import pytest
from click.testing import CliRunner
from support.command_line import as_json, converted, main, x2gen
from support.conversions import save
from torch import nn

from x2gen.commands import converting, terminal
from x2gen.resources import PACKAGE
from x2gen.verify import flow

IMPORTS = """
import sys
from x2gen.__main__ import main
try:
    main()
finally:
    print(sorted({"torch", "paddle"} & sys.modules.keys()))
"""


class Sparse(nn.Module):
    def forward(self, x):
        return x.to_sparse().to_dense()


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 2), nn.ReLU(), nn.Linear(2, 2))

    def forward(self, x, scale: float = 2.0):
        print("a model may print")
        return self.body(x) * scale


def imported_by(*args):
    command = [sys.executable, "-c", IMPORTS, *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=PACKAGE.parent)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()[-1]


def test_help_and_ops_do_not_import_torch():
    assert imported_by("convert", "--help") == imported_by("ops") == "[]"


def test_converting_and_verifying_do_not_import_paddle(tmp_path):
    assert imported_by("convert", save(nn.Linear(3, 2)), "-o", tmp_path) == "['torch']"
    assert '"ok": true' in (tmp_path / "verification.json").read_text()


@pytest.mark.parametrize(
    "args", ["convert m.pt", "verify m.pt", "frobnicate", "ops a b"]
)
def test_wrong_usage(args):
    assert "Usage:" in x2gen(*args.split(), status=2).stderr


def test_inspect():
    path = save(Scaled())
    data = as_json("inspect", path)
    assert data["modules"][2] == {
        "path": ["body", "0"],
        "class": "Linear",
        "parameters": 8,
    }
    assert data["signatures"] == ["forward(x: tensor, scale: float = 2.0) -> tensor"]
    assert data["operators"]["aten::linear"] == 2 and not data["missing"]
    output = x2gen("inspect", path, "--ir").stdout
    assert (
        "      0: Linear (8 parameters)" in output and "def Scaled.forward(" in output
    )


def test_missing_operators():
    path = save(nn.Sequential(nn.ReLU(), Sparse()))
    package = path.with_name("package")
    for problems in (
        as_json("inspect", path)["missing"],
        converted(path, status=1)["problems"],
    ):
        assert (problems[0]["operator"], problems[0]["module"]) == (
            "aten::to_sparse",
            "1.forward",
        )
    assert not package.exists()
    report = converted(path, "--allow-missing")
    assert (
        report["verdict"] == "not verified" and "aten::to_sparse" in report["missing"]
    )
    assert "aten::to_sparse" in report["reason"]
    assert as_json("verify", path, package, status=1)["verdict"] == "not verified"


def test_ops():
    assert "aten::relu" in as_json("ops") and as_json("ops", "zzz") == []
    assert x2gen("ops", "aten::rel?").stdout == "aten::relu\n"
    assert "aten::relu" in as_json("ops", "ReLU_")


def test_what_a_model_prints_is_no_result():
    assert converted(save(Scaled()))["ok"]


def test_a_bug_is_one_line(monkeypatch, tmp_path):

    args = ["convert", str(save(nn.ReLU())), "-o", str(tmp_path)]
    monkeypatch.setattr(flow, "verify_file", lambda *args: 1 / 0)
    result = CliRunner().invoke(main, args)
    assert result.exit_code == 0 and "Not verified: x2gen failed" in result.stdout
    monkeypatch.setattr(converting, "write", lambda *args: 1 / 0)
    result = CliRunner().invoke(main, args)
    assert result.exit_code == 1 and result.stderr.count("\n") == 1
    assert "ZeroDivisionError" in result.stderr and "report this bug" in result.stderr


def test_progress_shows_only_on_a_terminal(capsys, monkeypatch):
    def work(progress):
        progress("reading")
        return terminal.Reply("a name with \x1b[2J", None)

    terminal.run(work)
    assert capsys.readouterr() == ("a name with \\x1b[2J\n", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    terminal.run(work)
    assert "reading..." in capsys.readouterr().err
