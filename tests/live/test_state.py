"""What export would lose in silence is converted, scripted or refused."""

import numpy as np
import pytest
import torch
from support.conversions import assert_same, to_paddle
from support.live import convert_live, live
from support.torch_export import Model
from torch import nn

import x2gen
from x2gen.capture import scripting

CALLS = [(torch.randn(2, 3),), (torch.randn(4, 3),), (torch.randn(2, 3),)]
TABLE = torch.arange(3.0)


def rebound_buffer(m, x):
    before = m.total
    m.total = m.total + x.sum(0)
    return before, x * m.total


def through_data(m, x):
    m.linear.weight.data = m.linear.weight.data * 0.5
    m.linear.bias.data.clamp_(min=0)
    return m.linear(x)


def cached(m, x):
    if not hasattr(m, "table"):
        m.table = torch.arange(3) * 2
    m.last, m.calls = x, m.calls + 1
    m.items.append(x)
    return x * m.table


def outside(m, x):
    return x * TABLE + m.items[1] + torch.from_numpy(np.ones(3, "float32"))


@pytest.mark.parametrize("function", [rebound_buffer, through_data, cached, outside])
def test_state_and_constants(function):
    model = Model(function, total=torch.zeros(3), linear=nn.Linear(3, 3), calls=0)
    model.items = [torch.ones(3), torch.randn(3)]
    live(model, *CALLS)


class Deciding(nn.Linear):
    def forward(self, x):
        if x.sum() > 0:
            return x @ self.weight
        return -x


class Warming(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = 0

    def forward(self, x):
        self.steps += 1
        return x * 2 if self.steps > 2 else x


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.last = torch.zeros(3)

    def forward(self, x):
        self.last = self.last + x.sum(0)
        return x + self.last


KINDS = {
    "a tensor's values, at test_state.py:.* `if x.sum": lambda: Deciding(3, 3),
    "keeps state in `steps`": Warming,
    "keeps state in `last`": Remembering,
}


@pytest.mark.parametrize("cause", KINDS)
def test_what_no_graph_holds_is_scripted_or_refused(cause, monkeypatch):
    live(KINDS[cause](), *CALLS, (-CALLS[0][0],))
    monkeypatch.setattr(scripting, "CAN_SCRIPT", False)
    with pytest.raises(x2gen.ConversionError, match=f"{cause}.*torch.jit.trace"):
        convert_live(KINDS[cause](), CALLS[0])


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        (lambda x: torch.compiler.is_exporting(), "another result than the module"),
        (lambda x: x.requires_grad, "another result than the module"),
        (lambda x: torch.is_grad_enabled(), "whether gradients are on"),
    ],
)
def test_code_that_can_tell_how_it_is_called(test, cause):
    with pytest.raises(x2gen.ConversionError, match=cause):
        convert_live(Model(lambda m, x: x * 2 if test(x) else x), CALLS[0])


def test_a_torch_that_cannot_script_asks_for_an_example(monkeypatch):
    monkeypatch.setattr(scripting, "CAN_SCRIPT", False)
    with pytest.raises(x2gen.ConversionError, match="pass example_inputs"):
        convert_live(nn.ReLU())


def test_a_weight_that_a_closure_or_a_list_holds_still_learns():
    scale, shift = nn.Parameter(torch.ones(3)), nn.Parameter(torch.ones(3))
    model = Model(lambda m, x: x * scale + m.items[0], scale=scale, shift=shift)
    model.items = [shift]
    ours = live(model, *CALLS).model
    ours(to_paddle(CALLS[0][0])).sum().backward()
    assert_same(ours.scale.grad, CALLS[0][0].sum(0))
    assert ours.shift.grad.tolist() == [2, 2, 2]


def delayed(m, x):
    m.items.append(x)
    return m.items[-4] if len(m.items) > 3 else x


def hooked(m, x):
    y = m.linear(x)
    y.register_hook(torch.neg)
    return y


@pytest.mark.parametrize(
    ("function", "cause"),
    [(delayed, "state in `items`"), (hooked, "hook on a gradient")],
)
def test_what_two_calls_would_not_show(function, cause):
    with pytest.raises(x2gen.ConversionError, match=cause):
        convert_live(Model(function, items=[], linear=nn.Linear(3, 3)), CALLS[0])


def test_a_loop_for_export_alone_is_not_taken():
    def forward(m, x):
        if not torch.compiler.is_exporting():
            x = x.cumsum(1)
        else:
            for index in range(1, 3):
                x[:, index] += x[:, index - 1]
        return x

    assert "cumsum" in live(Model(forward), *CALLS).code
