"""A live module's sizes stay free, and the package checks those that cannot."""

import math

import pytest
import torch
import torch.nn.functional as F
from support.conversions import to_paddle
from support.live import live
from support.torch_export import Model
from torch import nn

import x2gen

SHAPES = [(1, 1, 4), (2, 6, 4), (3, 1, 4), (1, 9, 4), (5, 40, 4)]


def one_row_apart(m, x):
    return x * 2 if x.shape[0] == 1 else x - x.mean(0)


def one_step_apart(m, x):
    if x.shape[1] > 1:
        x = x.cumsum(1)
    return x + 1 if len(x) == 1 else x


FREE = {
    "reshape": lambda m, x: x.reshape(x.shape[0] * x.shape[1], 4) / x.shape[1] ** 0.5,
    "python numbers": lambda m, x: x[:, : int(x.shape[1] * 0.6) + 1] / len(x[0]),
    "round": lambda m, x: x[:, : round(x.shape[1] * 0.5) + 1],
    "root": lambda m, x: x / math.sqrt(x.size(1)) * float(x.size(0)),
    "isinstance": lambda m, x: x * 2 if isinstance(x.shape[1], int) else x,
    "clamped slice": lambda m, x: x[:, :5].reshape(-1) * x[:, :5].shape[1],
    "contiguous": lambda m, x: x.transpose(0, 1).contiguous().view(-1),
    "last squeeze": lambda m, x: x.sum(2).squeeze(),
    "countdown": lambda m, x: torch.arange(x.shape[1], -x.shape[1], -1.0) + x.sum(),
    "one row": one_row_apart,
    "one step": one_step_apart,
}


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("name", FREE)
def test_every_size_works(name, first):
    calls = [(torch.randn(shape),) for shape in SHAPES[first:] + SHAPES[:first]]
    assert "ops.require" not in live(Model(FREE[name]), *calls).code


def test_an_image_of_any_size():
    def forward(m, x):
        small = m.down(x)
        return x + F.interpolate(small, x.shape[2:]) / small.shape[3]

    down = nn.Sequential(nn.Conv2d(1, 4, 3, 2, 1), nn.MaxPool2d(2), nn.Conv2d(4, 1, 1))
    shapes = [(1, 1, 4, 4), (2, 1, 17, 9), (1, 1, 64, 33)]
    converted = live(Model(forward, down=down), *[(torch.randn(s),) for s in shapes])
    assert "ops.require" not in converted.code


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True, proj_size=2),
        lambda: nn.GRU(4, 3),
        lambda: nn.TransformerEncoderLayer(4, 2, 4, batch_first=True),
    ],
)
def test_a_sequence_of_any_length(layer):
    live(nn.Sequential(layer()), *[(torch.randn(shape),) for shape in SHAPES])


class Stepping(nn.Linear):
    def forward(self, x):
        state = x[:, 0]
        for step in range(x.size(1)):
            state = (state + x[:, step]) @ self.weight
        return state


def test_a_loop_over_a_size_is_scripted():
    live(Stepping(4, 4), *[(torch.randn(shape),) for shape in SHAPES[:4]])


def test_a_loop_that_cannot_be_scripted_fixes_its_size_but_not_that_of_tokens():
    def forward(m, x):
        return torch.stack([x[:, step] * 2 for step in range(x.shape[1])])

    live(Model(forward), (torch.randn(2, 3),), (torch.randn(4, 3),))
    with pytest.raises(x2gen.ConversionError, match="test_sizes.py:.* tokens at 3"):
        live(Model(forward), (torch.randint(9, (2, 3)),))


def row_by_row(m, x):
    return torch.stack([x[row] * 2 for row in range(x.shape[0])])


def with_a_factor_for_each_row(m, x):
    factors = [2] * x.shape[0]
    return torch.stack([row * factor for row, factor in zip(x, factors)])


@pytest.mark.parametrize("forward", [row_by_row, with_a_factor_for_each_row])
def test_a_loop_over_the_batch_is_refused_unless_that_is_one(forward):
    live(Model(forward), (torch.randn(1, 3),), (torch.randn(1, 5),))
    with pytest.raises(x2gen.ConversionError, match="the batch size at 2"):
        live(Model(forward), (torch.randn(2, 3),))


def test_sizes_with_endless_formulas_are_fixed_but_for_the_batch():
    def forward(m, x):
        for window in (3, 5, 7, 4, 9, 11):
            x = F.pad(x, (0, (window - x.shape[1] % window) % window))[:, ::2] + 1
        return x

    converted = live(Model(forward), (torch.randn(2, 200),), (torch.randn(3, 200),))
    assert "[None, 200]" in converted.code


def padded_to_even(m, x):
    return F.pad(x, (0, 1)) if x.shape[1] % 2 else x


def limited(m, x):
    for limit in (100, 8, 50):
        assert x.shape[1] <= limit
    return x


@pytest.mark.parametrize(
    ("function", "good", "bad", "message"),
    [
        (padded_to_even, (3, 6), (2, 5), r"inputs_0.shape\[1\] % 2 == 0"),
        (limited, (1, 8), (2, 9), r"inputs_0.shape\[1\] <= 8"),
        (lambda m, x: sum(x.unbind(1)), (7, 4), (2, 3), r"x is .*None, 4"),
        (
            lambda m, x: x.squeeze(0).sum(-1) * x.squeeze(0).dim(),
            (3, 1),
            (1, 4),
            "!= 1",
        ),
    ],
)
def test_a_condition_is_named_once(function, good, bad, message):
    converted = live(Model(function), (torch.randn(2, 4),), (torch.randn(good),))
    assert converted.code.count("ops.require") <= 1
    with pytest.raises(ValueError, match=message):
        converted.model(to_paddle(torch.randn(bad)))


def test_sizes_that_must_agree():
    calls = [(torch.randn(n, 4), torch.randn(n * 4)) for n in (2, 1, 5)]
    converted = live(Model(lambda m, x, y: x + y.view(x.shape)), *calls)
    with pytest.raises(ValueError, match="y.shape"):
        converted.model(*to_paddle((calls[0][0], calls[1][1])))


def test_an_axis_that_is_broadcast():
    calls = [(torch.randn(n, 5, 4), torch.randn(n, 1, 4)) for n in (1, 3)]
    live(Model(lambda m, x, y: (x * y).flatten(1) * (x * y).shape[1]), *calls)


def test_inputs_of_one_shape_may_still_be_broadcast():
    shapes = [((2, 4), (2, 4)), ((3, 5), (1, 5)), ((3, 5), (3, 1))]
    calls = [tuple(map(torch.randn, pair)) for pair in shapes]
    live(Model(lambda m, x, y: (x - y, y.expand_as(x))), *calls)


def test_an_empty_batch_and_another_dtype():
    converted = live(nn.Linear(4, 2), (torch.randn(2, 4),), (torch.randn(0, 4),))
    with pytest.raises(ValueError, match="input is float64"):
        converted.model(to_paddle(torch.randn(2, 4).double()))


def test_sizes_that_depend_on_values():
    def forward(m, x):
        assert (x < 100).all()
        return x[x > 0] * int(x.argmax())

    converted = live(Model(forward), (torch.randn(2, 4),), (torch.randn(3, 5),))
    with pytest.raises(ValueError, match="was exported for"):
        converted.model(to_paddle(torch.full((2, 2), 200.0)))


class Prefixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x, table):
        count = table.shape[0]
        prefix, rest = self.linear(x).split([x.shape[1] - count, count], 1)
        return torch.cat([prefix, rest * table], 1)


class Patches(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(3, 4, 2, 2)
        self.blocks = nn.ModuleList([Prefixed(), Prefixed(), Prefixed()])

    def forward(self, signal):
        x = self.conv(signal).mT
        table = torch.arange(0.5, x.shape[1])[:, None].cos()
        x = nn.functional.pad(x, [0, 0, 2, 0])
        for block in self.blocks:
            x = block(x, table)
        return x


def test_each_block_reads_a_size_that_no_input_has():
    code = live(Patches(), (torch.randn(2, 3, 12),), (torch.randn(3, 3, 17),)).code
    assert "x = block(x, table)" in code and "int | None" not in code


def test_no_condition_is_kept_that_only_too_small_an_input_breaks():
    class Trimmed(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Conv1d(1, 2, 10, 5), nn.Conv1d(2, 2, 3, 4)
            self.position = nn.Conv1d(2, 2, 4, padding=2)

        def forward(self, x):
            x = self.second(self.first(x))
            return x + self.position(x)[:, :, :-1]

    calls = [(torch.randn(2, 1, length),) for length in (200, 20, 333)]
    assert "require" not in live(Trimmed(), *calls).code


def test_a_size_that_its_conditions_leave_one_value_is_a_number():
    def forward(self, x):
        length = x.shape[1]
        if length % 6 or not 7 < length < 15:
            return x
        return x.reshape(len(x), length // 6, 6).sum(1)

    converted = live(Model(forward), (torch.randn(2, 12),), (torch.randn(5, 12),))
    assert "require" not in converted.code and "// 6" not in converted.code
    with pytest.raises(ValueError, match="12"):
        converted.model(to_paddle(torch.randn(2, 18)))


def test_two_bounds_that_meet_are_one_equation():
    def forward(self, x, y):
        return x if len(x) > len(y) or len(y) > len(x) else x.sum() + y.sum()

    calls = [(torch.randn(n), torch.randn(n)) for n in (4, 7)]
    converted = live(Model(forward), *calls)
    assert "<=" not in converted.code
    with pytest.raises(ValueError):
        converted.model(*to_paddle((torch.randn(3), torch.randn(4))))
