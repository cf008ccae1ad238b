import os
import re
import shutil
import subprocess

import pytest
import torch
from support.command_line import converted, edit, x2gen
from support.conversions import save
from torch import nn

NASTY = "</pre><script>document.title='owned'</script>{{ 7 * 7 }}\"'\n"
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")


class Tagged(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential()
        self.layers.add_module("lambda", nn.Linear(3, 3))
        self.layers.add_module("<b>{{x}}", nn.Tanh())
        self.label = NASTY

    def forward(self, x):
        return {self.label: self.layers(x) * 0.25, "<script>": x}


@pytest.fixture(scope="module")
def page():
    torch.manual_seed(0)
    path = save(Tagged())
    package, page = path.with_name("package"), path.with_name("report.html")
    assert converted(path, "--report", page)["ok"]
    assert "model.pt: verified" in page.read_text() and "<circle" in page.read_text()
    edit(package / "model.py", "0.25", "0.5")
    x2gen("verify", path, package, "--report", page, status=1)
    return page


def test_the_page_stands_alone_and_names_stay_text(page):
    text = page.read_text(encoding="utf-8")
    assert not re.search(r"<script|<b>|<link|src=|href=|url\(", text)
    assert "&lt;b&gt;{{x}}" in text and "{{ 7 * 7 }}" in text
    assert "<script" not in (page.with_name("package") / "README.md").read_text()


def test_the_page_can_go_into_the_package(tmp_path):
    path, out = save(nn.Tanh()), tmp_path / "out"
    for _ in range(2):
        x2gen("convert", path, "-o", out, "--report", out / "report.html")
        assert "verified" in (out / "report.html").read_text()
    error = x2gen(
        "verify", path, out, "--report", out / "model.py" / "a", status=1
    ).stderr
    assert "cannot write" in error


@pytest.mark.skipif(not BROWSER, reason="chromium is not installed")
def test_in_a_browser(page, tmp_path):
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-sync "
        "--disable-background-networking --disable-component-update --dump-dom"
    ).split()
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *flags, f"--user-data-dir={tmp_path}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert "<title>model.pt: mismatched</title>" in dom and "<script" not in dom
    assert dom.count("<circle") == 3 and dom.count('fill="var(--bad)"') == 1
    assert dom.count("<tr title=") == 4
    assert re.search(r'<span class="marked"><i>\d+</i>.*0\.5', dom)
    assert "torch.mul(" in dom and "probe" not in dom
