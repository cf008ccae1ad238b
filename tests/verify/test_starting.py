"""Paddle starts before its job is known, and makes each call as PyTorch finds it."""

import sys

import pytest
import torch
from support.command_line import in_this_process
from support.conversions import save
from torch import nn

from x2gen.conversion import Options, write
from x2gen.harness import blas
from x2gen.harness.process import Worker
from x2gen.verify.checks import Checks
from x2gen.verify.flow import verify_file
from x2gen.verify.messages import Replay
from x2gen.writer.manifest import edited_files, read_manifest


def verified_at_once(path, folder, **checks):
    """As `x2gen convert` does it."""
    with Worker(Replay, sys.executable) as worker, in_this_process():
        program = write(path, folder, Options())
        given = Checks(worker=worker, **checks)
        return verify_file(path, folder, given, converted=program)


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
    report = verified_at_once(path, tmp_path)
    assert report.ok and report.stateful == keeps_state, report
    assert len(report.inputs) == (4 if keeps_state else 2)


def test_paddle_waits_for_the_calls_of_every_method(tmp_path):
    class Coder(nn.Module):
        @torch.jit.export
        def encode(self, x):
            return x.sin()

        @torch.jit.export
        def decode(self, x):
            return x.cos()

    report = verified_at_once(save(Coder()), tmp_path)
    assert report.ok and len(report.inputs) == 4, report


def test_a_trace_of_one_size_is_called_once(tmp_path):
    class Fixed(nn.Module):
        def forward(self, x):
            return x + torch.arange(35.0).view(5, 7)

    report = verified_at_once(save(Fixed(), (torch.ones(5, 7),)), tmp_path)
    assert report.ok and len(report.inputs) == 1, report


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64])
def test_a_write_into_a_mapped_weight_stays_out_of_its_file(tmp_path, dtype):
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(3, 40_001)
            self.register_buffer("count", torch.ones(40_001, dtype=dtype))

        def forward(self, x):
            self.count[::2] += 1
            return self.linear(x), self.count.clone()

    path = save(Counting().eval(), (torch.ones(2, 3),))
    report = verified_at_once(path, tmp_path, gradients=True)
    assert report.ok and report.stateful, report
    assert not edited_files(tmp_path, read_manifest(tmp_path))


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
