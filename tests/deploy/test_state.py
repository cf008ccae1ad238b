"""What a model keeps between calls becomes inputs and outputs."""

import math
from importlib.util import find_spec
from pathlib import Path
from typing import List, Optional

import numpy as np
import paddle
import pytest
import torch
from support.command_line import contents
from support.conversions import assert_same, convert_file, to_paddle
from support.deployment import FORMATS, by_names, export, packaged, prefix_of, refusal
from torch import Tensor, nn

from x2gen.deploy.worker.predictor import create_predictor


def streams_as_torch(converted, report, inputs, *more):
    """Returns the function that serves it, and the last state."""
    run = by_names(prefix_of(converted), report)
    state = (
        dict(np.load(f"{prefix_of(converted)}.state.npz")) if report["state"] else {}
    )
    reference = torch.jit.load(converted.path)
    for x in inputs:
        outputs = run(x=x.numpy(), **state)
        state = {name: outputs[f"new_{name}"] for name in state}
        want = reference(x, *more).detach()
        np.testing.assert_allclose(outputs["output"], want, rtol=1e-4, atol=1e-5)
    return run, state


class Peak(nn.Module):
    """Random inputs never reach its writes."""

    def __init__(self):
        super().__init__()
        self.register_buffer("peak", torch.tensor(50.0))
        self.register_buffer("alarms", torch.zeros(2))
        self.count = 0
        self.was_low = False

    def alarm(self, x):
        self.alarms[1] += x.sum()
        self.count += 1

    def forward(self, x):
        self.peak = torch.maximum(self.peak, x.max())
        if bool(x.min() < -50):
            self.alarm(x)
        x = -x if self.was_low else x
        self.was_low = bool(x.min() < -60) and self.count < 2
        return x / self.peak + self.alarms.sum() + math.ceil(self.count * 0.6)


def test_state_is_what_the_code_writes():
    converted = packaged(Peak())
    report = export(converted, "?")
    assert set(report["state"]) == {
        f"state.{n}" for n in ("peak", "alarms", "count", "was_low")
    }
    inputs = [torch.tensor(x) for x in ([1.0], [90.0, 2], [-70.0], [3.0], [-80.0])]
    streams_as_torch(converted, report, inputs)


class Lowest(nn.Module):
    """Zeros cannot stand for its first state."""

    lowest: Optional[Tensor]

    def __init__(self):
        super().__init__()
        self.lowest = None
        self.history = torch.zeros(0)
        self.shown = torch.zeros(0)

    def forward(self, x):
        lowest = self.lowest
        lowest = x if lowest is None else torch.minimum(lowest, x)
        self.lowest = lowest
        self.history = torch.cat([self.history, x])
        self.shown = x * 2
        return lowest + self.history.sum() + self.shown


@pytest.mark.parametrize("format_", FORMATS)
def test_a_first_call_that_differs(format_):
    converted = packaged(Lowest())
    report = export(converted, "?", flags=("--format", format_))
    assert set(report["state"]) == {"state.lowest", "state.history", "state.started"}
    streams_as_torch(converted, report, torch.rand(5, 4) + 1)


def test_writes_that_no_later_call_sees_are_no_state():
    class Masked(nn.Linear):
        def __init__(self):
            super().__init__(3, 3)
            self.register_buffer("mask", torch.ones(3, 3).tril())
            self.last = torch.zeros(0)

        def forward(self, x):
            self.weight.data.mul_(self.mask)
            self.last = x
            return nn.functional.linear(x, self.weight, self.bias)

    converted = packaged(Masked())
    report = export(converted, "?x3")
    assert list(report["inputs"]) == ["x"] and not report["state"]
    streams_as_torch(converted, report, torch.randn(2, 2, 3))


def test_a_list_that_grows_is_refused():
    class Log(nn.Module):
        seen: List[Tensor]

        def __init__(self):
            super().__init__()
            self.seen = []

        def forward(self, x):
            self.seen.append(x)
            return x * len(self.seen)

    assert "seen changes its length" in refusal(packaged(Log()), "3")


def test_the_state_file_is_replaced_with_its_model():
    class Sum(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(1))

        def forward(self, x):
            self.total.data.add_(x.sum())
            return x * self.total

    converted = packaged(Sum())
    for _ in range(2):
        report = export(converted, "2")
    chunks = torch.randn(3, 2)
    manual = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text()
    loop = manual.partition("## State")[2].split("```")[1].removeprefix("python")
    prefix = prefix_of(converted)
    names = {"paddle": paddle, "numpy": np, "chunks": map(to_paddle, chunks)}
    names["predictor"] = create_predictor(prefix, report["onednn"])
    exec(loop.replace("deployed/vad", prefix.as_posix()), names)
    assert_same(names["outputs"]["output"], [*map(converted.reference, chunks)][-1])
    export(packaged(nn.Tanh()), "2", flags=("-o", prefix_of(converted)))
    assert contents(prefix_of(converted).parent).keys() == {"model.json"}


@pytest.mark.sweep
@pytest.mark.skipif(not find_spec("silero_vad"), reason="silero-vad is not installed")
@pytest.mark.parametrize("format_", FORMATS)
def test_silero_vad(format_, tmp_path):
    file = Path(find_spec("silero_vad").origin).parent / "data" / "silero_vad.jit"
    (tmp_path / "vad.jit").write_bytes(file.read_bytes())
    converted = convert_file(tmp_path / "vad.jit")
    # In one process, Paddle would give the second export the lines of the first.
    flags = "--format", format_
    report = export(converted, "?x512", "sr=16000", flags=flags, real_worker=True)
    time = torch.arange(512 * 8).reshape(8, 1, 512) * torch.tensor([[0.05], [0.11]])
    run, state = streams_as_torch(converted, report, time.sin() * 0.3, 16000)
    assert "start again from the initial state" in report["notes"][-1]
    with pytest.raises(Exception, match="(?i)reshape"):
        run(x=np.zeros([3, 512], "float32"), **state)
