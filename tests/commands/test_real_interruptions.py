"""The command in a process of its own, with real signals and a real limit on writing."""

import resource
import signal
import subprocess
import sys
import time

import pytest
import torch
from support.command_line import contents, x2gen
from support.conversions import save
from torch import nn

pytestmark = pytest.mark.sweep


@pytest.fixture
def out(tmp_path):
    x2gen("convert", save(nn.Tanh()), "-o", tmp_path / "out")
    return tmp_path / "out"


def start(path, out, *flags, **options):
    command = [sys.executable, "-m", "x2gen", "convert", path, "-o", out, *flags]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal(out, number):
    before, path = contents(out), save(nn.Linear(3, 2))
    # A shell's background jobs ignore Ctrl-C, and would hand that down.
    process = start(
        path, out, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    while process.poll() is None and not any(out.parent.glob(".*/new/x2gen.json")):
        time.sleep(0.02)
    process.send_signal(number)
    assert "Traceback" not in process.communicate()[1] and process.returncode
    assert contents(out) == before
    x2gen("convert", path, "-o", out)
    assert list(out.parent.iterdir()) == [out]


def test_no_room(out):
    before = contents(out.parent)
    process = start(
        save(nn.Linear(300, 300)),
        out,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)),
    )
    assert "free some space" in process.communicate()[1] and process.returncode == 1
    assert contents(out.parent) == before


def test_two_processes_into_one_folder(out):
    paths = [save(nn.Linear(3, n), (torch.ones(3),)) for n in (2, 4)]
    processes = [start(path, out, "--no-verify") for path in paths]
    assert [(p.communicate()[1], p.returncode) for p in processes] == [("", 0)] * 2
    alone = [path.with_name("alone") for path in paths]
    for path, folder in zip(paths, alone):
        x2gen("convert", path, "-o", folder, "--no-verify")
    assert contents(out) in map(contents, alone)
