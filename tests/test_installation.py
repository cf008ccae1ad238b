"""Each way to install gives a command that works from any folder."""

import os
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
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
