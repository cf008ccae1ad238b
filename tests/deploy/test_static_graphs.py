"""Generated code as a static graph: through `to_static` alone, and through the export."""

import math
from typing import List

import pytest
import torch
import torch.nn.functional as F
from paddle.base.libpaddle import pir
from support.command_line import edit
from support.conversions import from_text, scripted, to_paddle, traced
from support.deployment import export, packaged, predicts_as_torch, prefix_of, refusal
from support.moved_elements import same_when_static
from torch import Tensor, nn

from x2gen.deploy.worker.predictor import create_predictor

BATCHES = (torch.randn(2, 5, 4),), (torch.randn(1, 5, 4),)
LENGTHS = (torch.randn(3, 5, 4),), (torch.randn(1, 12, 4),), (torch.randn(2, 7, 4),)


def function(body):
    return from_text("def f(x):\n " + body.replace("; ", "\n "))


@pytest.mark.parametrize(
    "body",
    [
        "return x + 1",
        "return x.sin(), [x.float().contiguous() - 2]",
        "x += 1; return x * 2",
        "y = x * 2; y.narrow(2, 1, 2).zero_(); return y",
        "return x.unflatten(-1, [2, -1])",
        "return torch.layer_norm(x[0, 0], [4])",
        "assert x.dim() == 3, 'got {}'.format(x.shape); return x.sin()",
    ],
)
def test_a_free_batch(body):
    converted = scripted(function(body), *BATCHES)
    same_when_static(converted, *[(x.clone(),) for (x,) in BATCHES])


def test_a_child_that_ends_by_adding_a_number_to_the_input():
    class Centre(nn.Module):
        def forward(self, x):
            return x - 0.5

    same_when_static(traced(nn.Sequential(Centre()), *BATCHES), *BATCHES)
    assert "clone" not in traced(nn.Sequential(nn.Tanh(), Centre()), *BATCHES).code


def test_a_list_as_a_default():
    def cropped(x, margins: List[int] = (1, 2)):
        return x[:, margins[0] : -margins[1]]

    def f(x):
        return cropped(x) * cropped(x, [2, 1])

    same_when_static(scripted(f, *BATCHES), *BATCHES)


@pytest.mark.parametrize(
    "body",
    [
        "y = x * 2; v = y[:, 0]; y[:, 0] = 3.0; return v * 2",
        "y = x * 2; y.view(-1)[0] = 7.0; return y",
        "y = x * 2; a, b = y.chunk(2, -1); a.sigmoid_(); return y",
    ],
)
def test_a_graph_sees_writes_through_views(body):
    converted = scripted(function(body), *BATCHES)
    export(converted, "?x5x4")
    predicts_as_torch(converted, *BATCHES)
    same_when_static(converted, *BATCHES)


def functions_of_sizes(x):
    length = x.size(1)
    whole, rest = divmod(length, 3)
    rounded = math.ceil(length / 4) + math.floor(length / 2) + round(length / 3)
    scale = length**-0.5 * math.log(length) * math.exp(1 / x.size(0))
    return x[:, : min(length, 6)] * max([length, 7, x.size(0)]), x * scale + (
        whole + rest + rounded + x.numel()
    )


def comparisons_of_shapes(x):
    y = x * 2 if x.shape[1:] == [5, 4] else x * 3
    return y - 1 if x.size(1) not in [7, 8] else y


def checks(x):
    if x.size(1) > 100 or bool(x.isnan().any()):
        raise ValueError(f"bad input of {x.shape}")
    if x.shape[:1] == x[:, 0].shape[:1]:
        y = x.sin()
    else:
        raise RuntimeError("never")
    return y


def loops_over_a_free_length(x):
    steps: List[Tensor] = []
    for index in range(x.size(1)):
        steps.append(x[:, index] * index)
    state = x[:, 0]
    for step in x.unbind(1):
        state = torch.tanh(state + step)
    return torch.stack(steps, 1), state


def limited(x, limit: float = math.inf):
    return x.clamp(max=limit)


def defaults_with_names(x):
    return limited(x) + limited(x, 0.5)


def a_helper_that_calls_itself(x):
    return torch.matrix_power(x[:, :4], 3)


def windows_of_free_sizes(x):
    image = x.unsqueeze(1)
    return (
        F.adaptive_avg_pool2d(image, [x.size(1) // 2, 3]),
        F.interpolate(x.transpose(1, 2), scale_factor=2.0, mode="linear"),
        F.interpolate(x.transpose(1, 2), scale_factor=2.0),
    )


def scattering(x):
    index = (x[..., :1] > 0).long()
    return torch.zeros_like(x).scatter(2, index, 1.0).scatter_add(2, index + 1, x)


@pytest.mark.parametrize(
    "source",
    [
        functions_of_sizes,
        comparisons_of_shapes,
        checks,
        loops_over_a_free_length,
        defaults_with_names,
        a_helper_that_calls_itself,
        windows_of_free_sizes,
        scattering,
    ],
)
def test_a_free_length(source):
    converted = packaged(source)
    report = export(converted, "?x?x4")
    predicts_as_torch(converted, *LENGTHS, onednn=report["onednn"])


def test_a_branch_that_may_return_before_it_raises_is_not_dropped():
    converted = packaged(function("return x"))
    body = """if x.ndim == 3:
            if x.shape[2] == 4:
                return x.sin()
            raise ValueError
        return x.cos()"""
    edit(converted.folder / "model.py", "return x", body)
    assert export(converted, "?x?x4")["relative_error"] < 1e-5


def test_pieces_of_a_free_length_are_refused():
    converted = packaged(function("return x.split(4, 1)[0]"))
    assert "follows a free size" in refusal(converted, "?x?x4")
    assert export(converted, "?x9x4")["ran_in"]


def test_a_loop_is_built_without_pointers_into_its_block(monkeypatch):
    """With them Paddle crashes, but only where an address happens to be used again."""
    finish, shared = pir.WhileOp.optimize_update, []

    def watched(loop):
        pairs = zip(loop.body().args(), loop.body().args())
        shared.append(any(one is other for one, other in pairs))
        return finish(loop)

    def f(x):
        rows = []
        for i in range(x.size(0)):
            rows.append(x[i] * 2)
        return torch.stack(rows, 1), torch.cat(rows)

    monkeypatch.setattr(pir.WhileOp, "optimize_update", watched)
    converted = packaged(f)
    export(converted, "?x4")
    assert shared and not any(shared)
    predicts_as_torch(converted, (torch.randn(2, 4),), (torch.randn(3, 4),))


class Precise(nn.Module):
    def forward(self, x):
        plain = [x * 0.1, x + 0.1, 0.1 - x, x / 0.3, 0.3 / x, x.abs() ** 0.1, x % 0.3]
        filled = [torch.full_like(x, 0.1), x.masked_fill(x > 0, 0.1), x.clamp(0, 0.1)]
        more = [
            torch.where(x > 0, x, 0.1),
            F.pad(x, (1, 1), value=0.1),
            F.leaky_relu(x, 0.1),
            F.elu(x, 0.1),
            torch.add(x, x, alpha=0.1),
        ]
        return plain + filled + more


def test_a_float64_graph_keeps_the_digits_of_its_numbers():
    converted, x = packaged(Precise()), torch.randn(5, 3, dtype=torch.float64)
    onednn = export(converted, "?x3:float64")["onednn"]
    found = create_predictor(prefix_of(converted), onednn).run([to_paddle(x)])
    errors = [
        abs(a.numpy() - b.numpy()).max() for a, b in zip(found, converted.reference(x))
    ]
    assert [n for n, error in enumerate(errors) if not error < 1e-12] == []
