"""Unrolled loops come back, and compute what PyTorch does."""

import pytest
import torch
from support.conversions import convert_file, save, scripted, to_paddle, traced
from support.deployment import export, predicts_as_torch
from support.ir import assert_becomes
from support.torch_export import FREE, exported
from torch import nn

from x2gen.optimizer.structure.loops.rolling import roll_loops

X = torch.randn(2, 3, 4)


def linears(count):
    return nn.ModuleList(nn.Linear(4, 4) for _ in range(count))


def forward_of(converted):
    return converted.code.rpartition("def forward")[2]


STEP = "%{1}a = aten::sin(%{0})\n%{1}b = aten::mul.Tensor(%{1}a, %y)\n%{1} = aten::cos(%{1}b)"


def steps(names, result):
    lines = [STEP.format(a, b) for a, b in zip(names, names[1:])]
    return "\n".join(["def forward(%x, %y):", *lines, f"return %{result}"])


def test_equal_steps_of_a_trace_become_a_counted_loop():
    rolled = f"""def forward(%x, %y):
        %r: iterable = x2gen::range(0, 4, 1)
        %z = prim::Loop(%r, %x)
        block(%i: int, %h):
        {STEP.format("h", "n")}
        continue %n
        return %z"""
    assert_becomes(steps("xabcd", "d"), rolled, roll_loops, traced=True)


def test_steps_that_a_script_wrote_out_stay():
    assert_becomes(steps("xabcd", "d"), None, roll_loops)


def test_steps_that_are_wired_otherwise_stay():
    crossed = steps("xabcd", "d").replace("sin(%b)", "sin(%a)")
    assert_becomes(crossed, None, roll_loops, traced=True)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.downs, self.ups, self.norms = linears(4), linears(4), linears(4)

    def forward(self, x):
        skips = []
        for down, norm in zip(self.downs, self.norms):
            x = norm(down(x)).tanh()
            skips.append(x)
        x = x * 2
        for up in self.ups:
            x = up(x + skips.pop()).sin()
        return x


@pytest.mark.parametrize("convert", [traced, exported])
def test_skip_connections_and_zipped_lists(convert):
    code = forward_of(convert(UNet(), (X,)))
    assert "zip(self.downs, self.norms)" in code and "[::-1]" in code
    assert code.count("for ") == 2 and "[0]" not in code


class States(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.norm = linears(3), nn.LayerNorm(4)

    def forward(self, x):
        states = []
        for layer in self.layers:
            states.append(x)
            x = layer(x)
        states.append(self.norm(x))
        return x, states, torch.stack(states[:-1]).sum(0)


def test_hidden_states_are_collected():
    code = forward_of(exported(States(), (X,)))
    assert code.count(".append(") == 1 and "self.layers[" not in code


class OverTime(nn.Module):
    def __init__(self):
        super().__init__()
        self.cells = linears(2)

    def forward(self, x):
        state, seen = x[:, 0].cos(), []
        for t in reversed(range(1, x.shape[1])):
            state = state + x[:, t] * x[:, t - 1]
            for cell in self.cells:
                state = cell(state).tanh()
            seen.append(state)
        return torch.stack(seen, 1), state


def test_steps_over_time():
    x = torch.randn(2, 7, 4)
    code = forward_of(traced(OverTime(), (x,), (torch.randn(4, 7, 3).transpose(0, 2),)))
    assert "range(6, 0, -1)" in code and "for cell in self.cells" in code


class Promoting(nn.Module):
    """The first round gets integers, and the later ones floats."""

    def forward(self, x, y):
        for _ in range(5):
            x = (x + y) * y / 2
        return x


def test_what_holds_only_in_the_first_round_is_forgotten():
    x = torch.arange(6).view(2, 3)
    assert "range(5)" in exported(Promoting(), (x, x % 3)).code


class Pairs(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            nn.ModuleDict({"mix": nn.Linear(4, 4), "gate": nn.Linear(4, 4)})
            for _ in range(3)
        )

    def forward(self, x):
        for layer in self.layers:
            x = x + layer["mix"](x) * layer["gate"](x).sigmoid()
        return x


@pytest.mark.parametrize("convert", [traced, scripted, exported])
def test_parts_of_each_item(convert):
    assert "for layer in self.layers:" in forward_of(convert(Pairs(), (X,)))


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.key, self.value = linears(2)

    def forward(self, x, past, bias):
        key = torch.cat([past[0], self.key(x)], 1)
        value = torch.cat([past[1], self.value(x)], 1)
        return (x @ key.mT + bias).softmax(-1) @ value, (key, value)


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(Attention() for _ in range(3))

    def forward(self, x, past_key_values):
        bias = torch.arange(past_key_values[0][0].shape[1] + x.shape[1]) / 4
        present = []
        for layer, past in zip(self.layers, past_key_values):
            x, kept = layer(x, past, bias)
            present.append(kept)
        return x, present


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.stack, self.head = Stack(), nn.Linear(4, 2)

    def forward(self, x, past_key_values):
        x, present = self.stack(x, past_key_values)
        return self.head(x), present


def cache(length, layers=3):
    return [tuple(torch.randn(2, 2, length, 4).clone()) for _ in range(layers)]


def test_a_cache_with_an_item_for_each_layer():
    converted = exported(Decoder(), (X, cache(5)))
    assert "zip(self.layers, past_key_values)" in converted.code
    assert "self.stack(x, past_key_values)" in converted.code
    for layers in (2, 4):
        with pytest.raises(ValueError):
            converted.model(*to_paddle((X, cache(5, layers))))


def test_the_cache_is_checked_in_one_line():
    free = {1: FREE}
    calls = (X, cache(5)), (X, cache(2))
    converted = exported(Decoder(), *calls, free=(None, [(free, free)] * 3))
    assert converted.code.count('"past_key_values') == 1
    wrong = cache(5)
    for item in (torch.randn(2, 6, 4), torch.randn(2, 5, 3), wrong[1][1].double()):
        wrong[1] = wrong[1][0], item
        with pytest.raises(ValueError, match=r"past_key_values\[1\]\[1\]"):
            converted.model(*to_paddle((X, wrong)))
    specs = [f"past_key_values.{n}.{k}=2x?x4" for n in range(3) for k in range(2)]
    export(converted, "x=2x3x4", *specs)
    predicts_as_torch(converted, *calls)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.outer = nn.Linear(4, 6), nn.Linear(6, 4)

    def forward(self, x):
        return x + self.outer(self.inner(x).tanh())


def test_the_blocks_of_a_frozen_file():
    model = nn.Sequential(*(Residual() for _ in range(4)), nn.Linear(4, 2)).eval()
    frozen = torch.jit.freeze(torch.jit.trace(model, X))
    code = convert_file(save(frozen)).check((X,)).code
    assert "for block in self.blocks:" in code and code.count("linear(") == 3


class DenseLayer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = nn.Linear(width, 2)

    def forward(self, features: list[torch.Tensor]):
        return self.linear(torch.cat(features, 2)).tanh()


class DenseBlock(nn.ModuleDict):
    def __init__(self, width, count):
        super().__init__(
            {f"layer{n + 1}": DenseLayer(width + 2 * n) for n in range(count)}
        )

    def forward(self, x):
        features = [x]
        for layer in self.values():
            features.append(layer(features))
        return torch.cat(features, 2)


class Stage(nn.Module):
    def __init__(self, count):
        super().__init__()
        self.layers = linears(count)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x.sin()


@pytest.mark.parametrize("convert", [traced, scripted, exported])
def test_stages_of_any_depth_are_one_class(convert):
    model = nn.Sequential(Stage(1), Stage(3), DenseBlock(4, 3), DenseBlock(10, 4))
    code = convert(model, (X,)).code
    assert code.count("class ") == 4 and "for layer in self.values():" in code


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 4)

    def forward(self, x, mask, scale):
        return x + self.mix(x).tanh() * mask * scale


class Alternating(nn.Module):
    def __init__(self, count, rare):
        super().__init__()
        self.blocks, self.rare = nn.ModuleList(Masked() for _ in range(count)), rare

    def forward(self, x):
        kinds = (x > 0, x.sin()), (x > 1, x.cos())
        for number, block in enumerate(self.blocks):
            x = block(x, *kinds[number in self.rare])
        return x


@pytest.mark.parametrize("convert", [traced, exported])
@pytest.mark.parametrize(
    "count, rare, test",
    [
        (6, [2, 5], "i % 3 == 2"),
        (7, [0, 3, 6], "i % 3 == 0"),
        (4, [3], "i == 3"),
        (7, [4, 6], "i in [4, 6]"),
        (8, [1, 3], "i in [1, 3]"),
    ],
)
def test_blocks_that_get_one_of_two_masks(convert, count, rare, test):
    converted = convert(Alternating(count, rare), (X,))
    assert forward_of(converted).count(f"if {test}:") == 1
    assert "num_blocks" not in converted.code  # the pattern may not go on
