"""Gradients and static graphs see a write in place wherever PyTorch's gradients do."""

import paddle
import pytest
import torch
from support.conversions import convert_file, from_python, save
from support.gradients import same_backward
from support.moved_elements import same_when_static
from torch import nn

# These become assignments on the base. `y` is a new tensor with axes of 4 and 6.
REBASED = {
    "view": "y.view(-1)[::2] = 0; return y",
    "reshape": "y.reshape(-1, 3).mul_(w[:3]); return y",
    "flatten": "y.flatten().sigmoid_(); return y * 2",
    "transpose": "y.t()[0] = x[:, 1] * 3; return y",
    "permute": "y.view(-1, 2, 3).permute(2, 0, 1)[1].mul_(w[0]); return y",
    "chain": "y[1:].t()[2:].unsqueeze(0).add_(w[0]); return y",
    "diagonal": "y.diagonal().mul_(w[0]); return y",
    "run-time narrow": "y.narrow(1, x.size(1) - 4, 2).mul_(w[:2]); return y",
    "gates": "a, b = y.unsafe_chunk(2, 1); a.sigmoid_(); b.tanh_(); return a * b",
    "row read later": "row = y[0]; y += x.sin(); return row * 3",
    "view read later": "flat = y.view(-1); y.relu_(); return flat",
    "two views": "a, b = y[:, :4], y[:, 2:]; a.mul_(w[:4]); b.add_(w[2:]); return a, b",
    "own factor": "y[0] *= w; return y",
    "masked row": "y[0] = y[0] * torch.arange(6.0); return y",
    "quotient": "z = y / (w * w + 1); z[0] = 0; return z",
    "read before": "z = y * torch.arange(6.0); y[0] = 1; return y + z",
    "summed before": "z = y.mean() + (-y).sum(); y[y > 0] = 1; y[0] = 2; return y + z",
    "filled": "z = torch.zeros_like(y); z.t()[1:3] = y[:, :2].t() * w[0]; return z",
    "loop": """
    row = y[0]
    total = w * 0
    for i in range(3):
        total = total + row * 2
        y.t()[i] = x[:, i] * w[i]
    return total, row""",
    "scaled": """
    half, minus = y / 2, -y
    half[0] = w * 2
    y[1] = w
    return half, minus, y""",
    "branch": """
    flat = y.view(-1)
    if bool(w.sum() > -100):
        y[1] = w
    return flat * 2""",
}
# These have no static form, but their gradients are right.
AT_RUN_TIME = {
    "scalar": "total = y.sum(); total.zero_(); total += w[0]; return total + x",
    "piece and whole": "a, b = y.unsafe_chunk(2, 1); a.mul_(w[:3]); return y, b",
    "picked piece": "y.unsafe_split(2, 1)[1].tanh_(); return y",
    "no_grad": """
    with torch.no_grad():
        y.clamp_(-0.3, 0.3)
    return y + x""",
    "no_grad view": """
    with torch.no_grad():
        y.view(-1)[::2].clamp_(-0.3, 0.3)
    return y + x""",
    "data": "y.data.clamp_(-0.3, 0.3); y.detach()[0] = 1; return y + x",
    "list of rows": """
    rows = [y[i] for i in range(y.size(0))]
    y.mul_(w)
    return torch.stack(rows[::-1])""",
    "write from a list": """
    rows = [y[i] for i in range(y.size(0))]
    for row in rows:
        row.mul_(w)
    return y""",
    "chosen view": """
    part = y[0] if bool(w.sum() > 0) else y[1]
    part.mul_(w)
    return y""",
    "carried view": """
    part = y
    for _ in range(2):
        part = part[1:]
        part.add_(w)
    return y""",
    "dict": """
    held = {"turned": y.t()}
    y[0] = w
    return held["turned"] * 2""",
    "view of the argument": "x.reshape(-1)[::3] = w[0]; return x * 2, y",
}


def converted(body):
    body = body if "\n" in body else "\n    " + body.replace("; ", "\n    ")
    return convert_file(save(from_python(f"def f(x, w):\n    y = x * 2 + w{body}\n")))


def inputs(rows=4):
    return torch.randn(rows, 6), torch.randn(6)


@pytest.mark.parametrize("name", REBASED)
def test_a_write_moves_to_the_base(name):
    model = converted(REBASED[name])
    same_backward(model, *inputs())
    assert "share_gradient" not in model.code and "require_dygraph" not in model.code


@pytest.mark.parametrize("name", list(REBASED)[:12:2])
def test_a_static_graph_sees_it(name):
    same_when_static(converted(REBASED[name]), inputs(), inputs(5))


@pytest.mark.parametrize("name", AT_RUN_TIME)
def test_other_writes_reach_the_gradient(name):
    same_backward(converted(AT_RUN_TIME[name]), *inputs())


def test_a_static_graph_sees_a_write_into_a_piece():
    body = "a, b = y.chunk(2, 1); a.mul_(w[:3]); y.split(2, 1)[1].tanh_(); return y, b"
    same_when_static(converted(body), inputs(), inputs(5))


class Skip(nn.Module):
    def __init__(self, *steps):
        super().__init__()
        self.first, self.body = nn.Linear(2, 2), nn.Sequential(*steps)

    def forward(self, x):
        hidden = self.first(x)
        return self.body(hidden), hidden


class FirstRow(nn.Module):
    def forward(self, x):
        return x[0]


class Doubled(nn.Module):
    def forward(self, x):
        x[0] *= 2
        return x.sum()


BODIES = {
    "flatten": lambda: (nn.Flatten(), nn.ReLU(inplace=True), nn.Linear(6, 3)),
    "skip": lambda: (nn.LeakyReLU(0.2, inplace=True), nn.Linear(2, 3)),
    "row": lambda: (FirstRow(), nn.SiLU(inplace=True)),
    "row of a row": lambda: (FirstRow(), Doubled()),
}


@pytest.mark.parametrize("is_traced", [False, True])
@pytest.mark.parametrize("name", BODIES)
def test_writes_across_modules(name, is_traced):
    x = torch.randn(4, 3, 2)
    model = convert_file(save(Skip(*BODIES[name]()), (x,) if is_traced else None))
    same_backward(model, x)
    same_when_static(model, (x,))


def test_a_callee_that_is_given_a_tensor_and_its_view():
    text = """
def both(a, b):
    a.mul_(3)
    return b * b

def f(x):
    y = x * 2
    return both(y, y.t())
"""
    same_backward(convert_file(save(from_python(text))), torch.randn(2, 3))


def test_a_write_seen_in_another_dtype_raises_only_when_a_gradient_is_asked():
    text = """
def f(x):
    z = torch.complex(x, x)
    torch.view_as_real(z)[0] = x[1]
    return z.abs()
"""
    model = convert_file(save(from_python(text))).check((torch.randn(3),)).model
    x = paddle.randn([3])
    x.stop_gradient = False
    result = model(x).sum()
    with pytest.raises(Exception, match="no gradient through a write"):
        result.backward()


@pytest.mark.parametrize("keeps_view", ["", "views = [y.reshape(-1)]; "])
def test_an_input_whose_layout_decides_between_view_and_copy_is_checked(keeps_view):
    view = "views[0]" if keeps_view else "y.reshape(-1)"
    model = converted(f"{keeps_view}{view}[1] = 0; return y")
    x, w = inputs()
    model.check((x, w), (torch.randn(8, 12)[::2, ::2], w))
    with pytest.raises(ValueError, match="x must not be transposed"):
        model.check((torch.randn(6, 4).t(), w))
