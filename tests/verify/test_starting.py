"""Paddle starts before its job is known, and makes each call as PyTorch finds it."""

import sys

import pytest
import torch
from support.command_line import in_this_process
from support.conversions import save
from torch import nn

import x2gen
from x2gen.harness import blas
from x2gen.harness.process import Worker
from x2gen.verify.checks import Checks
from x2gen.verify.flow import verify_file
from x2gen.verify.messages import Replay


@pytest.mark.parametrize("keeps_state", [False, True])
def test_paddle_that_starts_ahead_makes_the_same_calls(tmp_path, keeps_state):
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(3, 2)
            self.register_buffer("total", torch.ones(2))

        def forward(self, x):
            y = self.linear(x)
            return y * (self.total.add_(y.sum(0)) if keeps_state else self.total)

    path = save(Total().eval(), (torch.ones(2, 3),))
    with Worker(Replay, sys.executable) as worker, in_this_process():
        x2gen.convert(path, tmp_path / "package")
        report = verify_file(path, tmp_path / "package", Checks(worker=worker))
    assert report.ok and report.stateful == keeps_state, report
    assert len(report.inputs) == (4 if keeps_state else 2)


@pytest.mark.parametrize(
    "maker, flags, is_set",
    [
        ("AuthenticAMD", "sse avx avx2 fma", True),
        ("AuthenticAMD", "sse avx", False),
        ("GenuineIntel", "sse avx avx2 avx512f", False),
    ],
)
def test_only_an_amd_processor_with_avx2_is_given_those_kernels(
    tmp_path, monkeypatch, maker, flags, is_set
):
    monkeypatch.setattr(blas, "_PROCESSORS", tmp_path / "cpuinfo")
    (tmp_path / "cpuinfo").write_text(f"vendor_id\t: {maker}\nflags\t: {flags}\n")
    assert ("MKL_DEBUG_CPU_TYPE" in blas.blas_environment()) == is_set
