"""Each way to install gives a command that works from any folder."""

import os
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support.conversions import save
from torch import nn

ROOT = Path(__file__).parents[1]
WAYS = {"wheel": [ROOT], "git": [f"git+{ROOT.as_uri()}"], "editable": ["-e", ROOT]}


@pytest.mark.sweep
@pytest.mark.parametrize("way", WAYS)
def test_an_installed_command_converts(way, tmp_path):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}

    def run(*command):
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    venv.create(tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        *WAYS[way],
    )
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    assert not {"cli.py", "templates"} & set(os.listdir(packages))
    # The dependencies are borrowed. A path in a .pth file brings no other x2gen along.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    model = save(nn.Linear(2, 2))
    run(python.with_name("x2gen"), "convert", model, "-o", "package", "--no-verify")
    assert "class Linear" in (tmp_path / "package" / "model.py").read_text()


def test_without_paddle_the_package_is_written_and_not_verified(tmp_path):
    (tmp_path / "paddle.py").write_text("raise ModuleNotFoundError('no paddle')")
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
    command = "-m", "x2gen", "convert", ROOT / "examples" / "ponder.pt", "-o", "ponder"
    output = subprocess.check_output(
        [sys.executable, *command], cwd=tmp_path, env=environment, text=True
    )
    assert "not verified" in output.lower() and "--python" in output
    assert (tmp_path / "ponder" / "model.py").exists()


@pytest.mark.parametrize(
    "machine, python, extra, name, version, is_allowed",
    [
        ("x86_64", "3.12", "", "torch", "2.16.0", True),
        ("x86_64", "3.12", "script", "torch", "2.16.0", False),
        ("x86_64", "3.12", "", "paddlepaddle", "3.3.1", True),
        ("aarch64", "3.12", "", "paddlepaddle", "3.3.1", False),
        ("x86_64", "3.12", "onnx", "paddle2onnx", "2.1.0", True),
        ("x86_64", "3.13", "onnx", "paddle2onnx", "2.1.0", False),
    ],
)
def test_what_is_installed_where(machine, python, extra, name, version, is_allowed):
    tomllib = pytest.importorskip("tomllib")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = project["dependencies"] + project["optional-dependencies"].get(extra, [])
    place = dict(sys_platform="linux", platform_machine=machine, python_version=python)
    wanted = [
        requirement.specifier
        for requirement in map(Requirement, lines)
        if requirement.name == name
        and (not requirement.marker or requirement.marker.evaluate(place))
    ]
    assert is_allowed == (bool(wanted) and all(version in s for s in wanted))
