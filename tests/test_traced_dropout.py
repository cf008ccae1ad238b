"""A dropout layer from a file in `eval()` drops just what it does in the module, or nothing."""

import copy

import pytest
import torch
from support.conversions import assert_same, scripted, to_paddle, traced
from support.torch_export import exported
from torch import nn

X = torch.randn(2, 3)


class Wrapped(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.first, self.last = step, nn.Linear(3, 3), nn.Linear(3, 3)
        self.drop = nn.Dropout(0.5)
        self.pair = nn.Sequential(nn.Dropout(0.5), nn.Linear(3, 3))
        self.alone = nn.Sequential(nn.Dropout(0.5), nn.Identity())
        self.adapter, self.packing = Adapter(), Packing()

    def forward(self, x):
        return self.step(self, self.first(x))


class Adapter(nn.Module):
    def __init__(self):
        super().__init__()
        self.drop, self.down = nn.Dropout(0.5), nn.Linear(3, 3)

    def forward(self, x):
        x = x.to(torch.float32)
        return self.down(self.drop(x))


class Packing(nn.Module):
    def forward(self, x):
        return x.contiguous().sin()


def rebound(m, x):
    x = m.drop(x.sin())
    return m.last(x) + x


def two_names(m, x):
    y = m.drop(x)
    return m.last(y) + x


def measured(m, x):
    x = m.drop(x)
    return m.last(x) * x.shape[0]


def in_a_loop(m, x):
    for _ in range(3):
        x = m.last(m.drop(x)) + x
    return x


FOLLOWING = {
    "rebound": rebound,
    "measured": measured,
    "first of a sequence": lambda m, x: m.pair(x) * x,
    "in an adapter": lambda m, x: m.adapter(x) + m.last(x),
}
UNSETTLED = {
    "beside a residual": lambda m, x: m.last(m.drop(x)) + x,
    "two names": two_names,
    "gated": lambda m, x: m.drop(x) * m.last(x),
    "packed": lambda m, x: m.last(m.drop(x).contiguous()) + x,
    "packed by a child": lambda m, x: m.packing(m.drop(x)) + x,
    "all of a sequence": lambda m, x: m.last(m.alone(x)) + x,
    "in a loop": in_a_loop,
}


def with_halving_dropouts(model, layers):
    """In place of random numbers."""
    for layer in layers:
        if type(layer).__name__ == "Dropout":
            layer.forward = lambda x: x * 0.5
    return model


@pytest.mark.parametrize(
    "way, case",
    [(traced, case) for case in FOLLOWING]
    + [(exported, "measured"), (exported, "first of a sequence")],
)
def test_it_drops_what_the_module_drops(way, case):
    model = Wrapped(FOLLOWING[case]).eval()
    converted = way(copy.deepcopy(model), (X,))
    ours = with_halving_dropouts(converted.model, converted.model.sublayers())
    assert_same(ours(to_paddle(X)), with_halving_dropouts(model, model.modules())(X))
    assert "tuple[" not in converted.code


@pytest.mark.parametrize("way", [traced, exported])
@pytest.mark.parametrize("case", UNSETTLED)
def test_it_stays_off_where_the_file_does_not_tell(way, case):
    model = Wrapped(UNSETTLED[case]).eval()
    converted = way(model, (X,))
    ours = with_halving_dropouts(converted.model, converted.model.sublayers())
    assert_same(ours(to_paddle(X)), model(X))
    assert "stays off" in (converted.folder / "README.md").read_text()


def test_a_script_that_calls_a_traced_dropout_shows_what_it_reads():
    class Scripted(nn.Module):
        def __init__(self):
            super().__init__()
            self.drop = torch.jit.trace(nn.Dropout(0.5).eval(), X)

        def forward(self, x):
            y = self.drop(x)
            return y * y.sin() + x

    model = scripted(Scripted(), (X,)).model
    ours = with_halving_dropouts(model, model.sublayers())
    assert_same(ours(to_paddle(X)), X / 2 * (X / 2).sin() + X)
