"""Branches whose arms do not fit one graph, and other Python that a graph must follow."""

import re
from typing import List, Optional, Union

import numpy as np
import paddle
import pytest
import torch
import torch.nn.functional as F
from support.deployment import (
    by_names,
    export,
    packaged,
    predicts_as_torch,
    prefix_of,
    refusal,
)
from torch import Tensor, nn

from x2gen.deploy.worker.predictor import create_predictor

USUAL = (torch.rand(3, 4),), (torch.rand(1, 4),)
RARE = (torch.full([2, 4], 200.0),)


def ranks(x):
    if bool(x.max() < 100):
        x = x.reshape(-1, 2, 2)
    return x.sum(-1)


def a_choice_of_none(x):
    mask: Optional[Tensor] = x if bool(x.max() > 100) else None
    if mask is not None:
        return x * mask
    return x.sin()


def an_early_return(x):
    if bool(x.max() < 100):
        x = x + 100
        return x.long()
    return x


@pytest.mark.parametrize("source", [ranks, a_choice_of_none, an_early_return])
def test_a_fixed_branch_is_checked(source):
    converted = packaged(source)
    (note,) = export(converted, "?x4")["notes"]
    line = converted.code.splitlines()[int(note.split()[4]) - 1]
    assert "is fixed" in note and "100" in line
    predicts_as_torch(converted, *USUAL)
    with pytest.raises(Exception, match="shape|std::exception"):
        predicts_as_torch(converted, RARE)


def test_a_branch_that_the_check_takes_both_ways_is_refused():
    def f(x):
        if x.size(0) > 1:
            x = x[None]
        return x.sum(-1)

    assert "rank 3 in float32 in one arm" in refusal(packaged(f), "?x4")


def unlike_but_unread(x):
    if bool(x.max() > 100):
        return x * 2
    x = x.long()[None]
    return x[0].float()


def kinds(value: Union[Tensor, List[Tensor], int]) -> float:
    if isinstance(value, Tensor):
        return 1.0
    return 2.0 if isinstance(value, int) else 3.0


def asking_for_types(x):
    return x * kinds(x) + kinds(x.size(0)) - kinds([x]) * x.sin()


def filling_scalars(x):
    steps = [torch.empty([], dtype=torch.long).fill_(n) for n in x.shape]
    return x * steps[0] + steps[1]


def storing(x):
    total = x.sum()
    kept = [total]
    if x.max() > 5:
        total.add_(x.max())
    for row in range(x.size(0)):
        total.mul_(x[row, 0].cos())
    return x + kept[0]


def _raise_first(total, x):
    if x.max() > 5:
        total[0] = x.max()
    return x.sin()


def writing_an_argument_and_items(x):
    total, parts = x.sum(0), [x.amax(0), x.amin(0)]
    out = _raise_first(total, x)
    if x.max() <= 5:
        for part in parts:
            part.add_(x.max())
    return out + total + torch.stack(parts).sum(0)


def zipping(x):
    total = x[0]
    for row, scale in zip(x, [2.0]):
        total = total + row * scale
    for index, (one, other) in enumerate(zip(x, x[1:])):
        total = total + one * other * index
    return total


def unpacking(x):
    left, right = x.reshape(x.size(0) * 2, -1).unbind(1)
    return left - right


def a_constant_condition(x):
    return x * 2 if bool(torch.arange(x.size(1)).sum() > 3) else x


@pytest.mark.parametrize(
    "source",
    [
        unlike_but_unread,
        asking_for_types,
        filling_scalars,
        storing,
        writing_an_argument_and_items,
        zipping,
        unpacking,
        a_constant_condition,
    ],
)
def test_every_input_is_served(source):
    converted = packaged(source)
    report = export(converted, "?x4")
    assert "is fixed" not in str(report["notes"])
    predicts_as_torch(converted, *USUAL, RARE, onednn=report["onednn"])


class Lazy(nn.Module):
    stride: Optional[int]

    def __init__(self):
        super().__init__()
        self.stride = None
        self.has_warned = False
        self.offsets = [torch.rand(4)]

    def forward(self, x):
        stride = self.stride
        if stride is None:
            stride = x.numel() // x.size(0)
            self.stride = stride
        if not self.has_warned:
            self.has_warned = True
        self.offsets = [offset.to(x.dtype) for offset in self.offsets]
        return x * stride + self.offsets[0].sum()


def test_what_a_first_call_settles_is_no_state():
    converted = packaged(Lazy())
    assert not export(converted, "?x4")["state"]
    predicts_as_torch(converted, *USUAL)
    assert "state.stride" in export(converted, "?x?")["state"]


def test_a_0_dim_buffer_that_is_written_in_place_is_state():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.tensor(0))

        def forward(self, x):
            self.calls.add_(1)
            return x * self.calls

    assert list(export(packaged(Counter()), "?x4")["state"]) == ["state.calls"]


class Calibrating(nn.Module):
    gain: Optional[float]

    def __init__(self):
        super().__init__()
        self.gain = None

    def forward(self, x):
        gain = self.gain
        if gain is None:
            gain = float((x.max() > 50).float() + 1)
            self.gain = gain
        return x * gain


def test_an_input_that_would_settle_another_value_fails():
    converted = packaged(Calibrating())
    report = export(converted, "?x4")
    assert not report["state"] and "Only the first call" in report["notes"][-1]
    predicts_as_torch(converted, *USUAL, onednn=report["onednn"])
    predictor = create_predictor(prefix_of(converted), report["onednn"])
    with pytest.raises(ValueError, match="ReshapeOp"):
        predictor.run([paddle.full([2, 4], 99.0)])


class Clipping(nn.Module):
    """Its first call differs from later ones only at inputs that the check lacks."""

    def __init__(self):
        super().__init__()
        self.is_first = True

    def forward(self, x):
        if self.is_first:
            x = x.clamp(max=50)
            self.is_first = False
        return x * 2


def test_a_flag_that_can_change_a_result_is_state():
    converted = packaged(Clipping())
    report = export(converted, "?x4")
    run, x = by_names(prefix_of(converted), report), torch.full([2, 4], 99.0)
    state = dict(np.load(f"{prefix_of(converted)}.state.npz"))
    for want in (100, 198):
        outputs = run(x=x.numpy(), **state)
        assert (outputs["output"] == converted.reference(x).numpy()).all()
        assert (outputs["output"] == want).all()
        state = {name: outputs[f"new_{name}"] for name in state}


class Convolves(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(16, 16, 3, padding=1)


class InAnArm(Convolves):
    def forward(self, x):
        x = self.conv(x) if bool(x.mean() > 50) else x * 2
        return x.cumsum(1)


class InTheOtherArm(Convolves):
    def forward(self, x):
        x = x * 2 if bool(x.mean() < 50) else self.conv(x)
        return x.cumsum(1)


class BeforeTheBranch(Convolves):
    def forward(self, x):
        y = self.conv(x)
        return (y if bool(x.mean() > 50) else x * 2).cumsum(1)


class InALoop(Convolves):
    def forward(self, x):
        while bool(x.mean() > 50):
            x = self.conv(x * 0.01)
        return x.cumsum(1)


@pytest.mark.parametrize("spec", ["1x16x5x5", "?x16x5x5"])
@pytest.mark.parametrize("kind", [InAnArm, InTheOtherArm, BeforeTheBranch, InALoop])
def test_a_convolution_that_the_check_does_not_reach(kind, spec):
    converted, x = packaged(kind().eval()), torch.randn(1, 16, 5, 5)
    assert export(converted, spec)["onednn"] == "all"
    predicts_as_torch(converted, (x,), (x + 100,))


def resizes_at_times(x):
    return F.interpolate(x, [4, 3], mode="bilinear") if bool(x.mean() > 50) else x


def normalises_at_times(x):
    return F.layer_norm(x - 100, [5, 5]) if bool(x.mean() > 50) else x


@pytest.mark.parametrize("source", [resizes_at_times, normalises_at_times])
def test_the_settings_suit_an_arm_that_the_check_does_not_take(source):
    converted, x = packaged(source), torch.randn(1, 2, 5, 5)
    onednn = export(converted, "1x2x5x5")["onednn"]
    predicts_as_torch(converted, (x,), (x + 100,), onednn=onednn)


def leaves_a_range(x):
    for i in range(6):
        x = x * 2 + i
        if bool(x.max() > 20):
            break
    return x


def leaves_an_endless_loop(x):
    count = 0
    while True:
        x = x * 2 + 1
        count += 1
        if bool(x.max() > 20):
            break
    return x, x.sum() * count


def returns_from_a_loop(x):
    for _ in range(5):
        x = x * 2
        if bool(x.max() > 20):
            return x - 1
    return x


def skips_rounds(x):
    for i in range(4):
        if bool(x.max() > 20):
            continue
        x = x * 2 + i
    return x


def leaves_a_list(x):
    for factor in [2.0, 3.0, 5.0]:
        x = x * factor
        if bool(x.max() > 20):
            break
    return x


def collects_until_it_leaves(x):
    rows = []
    for _ in range(6):
        x = x * 2
        rows.append(x)
        if bool(x.max() > 20):
            break
    return torch.stack(rows)


@pytest.mark.parametrize(
    "source",
    [
        leaves_a_range,
        leaves_an_endless_loop,
        skips_rounds,
        collects_until_it_leaves,
    ],
)
def test_a_tensor_ends_a_loop_that_numbers_began(source):
    converted = packaged(source)
    onednn = export(converted, "?x4")["onednn"]
    calls = [(torch.rand(2, 4) * scale,) for scale in (1e-3, 1, 8, 100, 1)]
    predicts_as_torch(converted, *calls, onednn=onednn)


@pytest.mark.parametrize("source", [returns_from_a_loop, leaves_a_list])
def test_a_loop_that_no_graph_holds_is_refused_with_its_line(source):
    error = refusal(packaged(source), "?x4")
    assert re.search(r"model\.py, line \d|line \d+ of model\.py", error)
