"""What a trace or an export did to calls and lists is undone."""

import re

import pytest
import torch
from support.conversions import traced
from support.gradients import same_backward
from support.torch_export import exported
from torch import nn

X, Y = torch.randn(2, 3, 4), torch.randn(2, 3, 4)
either_file = pytest.mark.parametrize("convert", [traced, exported])


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.dropout = nn.LayerNorm(4), nn.Dropout(0.1)

    def forward(self, x, sublayer):
        return x + self.dropout(sublayer(self.norm(x)))


class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x, mask):
        return self.query(x) * self.key(x) * mask


class Wrapping(nn.Module):
    def __init__(self):
        super().__init__()
        self.mixer = Mixer()
        self.feed = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 4))
        self.sublayer = nn.ModuleList([Residual(), Residual()])

    def forward(self, x, mask):
        x = self.sublayer[0](x, lambda x: self.mixer(x, mask))
        return self.sublayer[1](x, self.feed)


@either_file
def test_a_sibling_that_runs_inside_a_wrapper_stays_a_call(convert):
    code = convert(Wrapping().eval(), (X, Y)).code
    assert "self.mixer(" in code and "self.feed(" in code
    assert ".weight" not in code and code.count("Mixer(") == 2


class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.out = nn.Linear(8, 4), nn.Linear(4, 4)

    def forward(self, x, state):
        state = self.gate(torch.cat([x, state], -1)).tanh()
        return self.out(state), state


class Refining(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = Cell()

    def forward(self, x, state):
        flow, flows = x.cos(), []
        for _ in range(5):
            step, state = self.cell(flow.detach() / x.size(1), state)
            flow = flow + step
            flows.append(flow * 2)
        return flows


@either_file
def test_the_first_and_last_steps_are_rounds_like_the_others(convert):
    code = convert(Refining(), (X, Y)).code
    assert "range(5)" in code and code.count("def forward") == 2
    assert code.count("self.cell(") == 1


@either_file
def test_pieces_that_are_only_joined_are_not_unpacked(convert):
    class Heads(nn.Module):
        def forward(self, x, y):
            first, second = y.chunk(2, 2)
            return torch.cat(x.split(1, 2)), torch.cat([second, first], 2)

    code = convert(Heads(), (X, Y), (X.flip(0), X)).code
    assert "concat(ops.split_by_size(x, 1, axis=2))" in code


class Unit(nn.Sequential):
    def __init__(self, norm):
        super().__init__(nn.Linear(4, 4), *[nn.LayerNorm(4)] * norm, nn.ReLU())


def test_a_chain_that_is_given_all_its_layers_takes_them_as_sequential_does():
    code = traced(nn.Sequential(Unit(False), Unit(True)), (X,)).code
    assert "layers" not in code and "Unit(nn.Linear(" in code


def test_a_traced_layer_with_many_places_is_plain_in_each():
    class Unit(nn.Module):
        def __init__(self, act):
            super().__init__()
            self.linear, self.act = nn.Linear(4, 4), act

        def forward(self, x):
            return self.act(self.linear(x))

    act, gate = nn.ReLU(inplace=True), nn.Tanh()
    head = nn.Sequential(gate, nn.Linear(4, 4), gate, nn.Linear(4, 2), gate)
    model = nn.Sequential(Unit(act), Unit(act), Unit(act), head)
    code = traced(model.eval(), (X,)).code
    assert re.findall(r"class (\w+)", code) == ["Unit", "Sequential"], code
    assert code.count("nn.Tanh()") == 3 and "Identity" not in code


def test_a_traced_size_is_returned_and_passed_once():
    class Embed(nn.Module):
        def forward(self, x):
            x = x[:, 1:]
            return x.flatten(1), x.shape[1], x.shape[2]

    class Mix(nn.Module):
        def forward(self, x, rows, columns):
            x = x.reshape(-1, rows, columns).flip(1).flatten(1)
            return x.reshape(-1, columns, rows).flip(2).flatten(1)

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.first, self.second = Embed(), Mix(), Mix()

        def forward(self, x):
            x, rows, columns = self.embed(x)
            return self.second(self.first(x, rows, columns), rows, columns)

    code = traced(Net(), (X,), (torch.randn(3, 6, 7),)).code
    assert "tuple[paddle.Tensor, int, int]" in code and code.count(": int") == 2


def test_a_padding_by_nothing_is_an_identity():
    model = nn.Sequential(nn.ReflectionPad1d(0), nn.Conv1d(3, 2, 1))
    assert "nn.Identity()" in traced(model, (X,)).code


@either_file
def test_a_list_of_pairs_of_layers_is_one_loop(convert):
    class Pairs(nn.Module):
        def __init__(self):
            super().__init__()
            pairs = [nn.ModuleList([nn.Linear(4, 4), nn.LayerNorm(4)]) for _ in "abc"]
            self.layers = nn.ModuleList(pairs)

        def forward(self, x):
            for attention, feed in self.layers:
                x = x + attention(x)
                x = x + feed(x)
            return x

    code = convert(Pairs(), (X,)).code
    assert " in self.layers:" in code and "self.layers[" not in code, code


def test_a_traced_layer_that_a_list_shares_with_its_parent_keeps_its_place():
    class Pooling(nn.Module):
        def __init__(self):
            super().__init__()
            pool = nn.MaxPool1d(2)
            self.body = nn.Sequential(nn.Conv1d(3, 3, 1), pool)
            self.pool = pool

        def forward(self, x):
            return self.body(x) + self.pool(x)

    code = traced(Pooling(), (X,)).code
    assert "Identity" not in code and '"pool"' not in code


def test_a_traced_layer_is_called_by_the_name_that_its_caller_has_for_it():
    class Gate(nn.Module):
        def __init__(self, act):
            super().__init__()
            self.act, self.linear = act, nn.Linear(4, 4)

        def forward(self, x):
            return self.act(self.linear(x))

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.act = nn.LeakyReLU(0.3)
            self.gate = Gate(self.act)

        def forward(self, x):
            return self.gate(self.act(x)) * self.act(x + 1)

    code = traced(Block(), (X,)).code
    assert "self.gate.act" not in code and code.count("self.act(") == 3


class Judge(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        maps = [self.first(x).tanh(), self.second(x).tanh(), x.sin()]
        return maps[0].sum() + maps[1].sum(), maps


@pytest.mark.parametrize("is_cut", [False, True])
def test_a_list_comes_whole_from_a_layer_if_it_does_so_from_each_call(is_cut):
    def forward(self, x, y):
        (real, maps), (fake, others) = self.judge(x), self.judge(y)
        return real - fake, maps, others[::-1] if is_cut else others

    model = type("Judging", (nn.Module,), {"forward": forward})()
    model.judge = Judge()
    unpacked = re.findall(r"(.*) = self.judge\(", exported(model, (X, Y)).code)
    assert [targets.count(",") for targets in unpacked] == [3 if is_cut else 1] * 2


def test_a_trace_does_not_keep_an_example_for_its_shape():
    class Shuffling(nn.Module):
        def forward(self, x):
            batch, rows, columns = x.data.size()
            return x.reshape(batch, columns, rows) * 2

    assert "constant" not in traced(Shuffling(), (X,)).code


def test_numbered_children_that_no_loop_runs_over_stay_attributes():
    class Six(nn.Module):
        def __init__(self):
            super().__init__()
            for number in range(1, 7):
                self.add_module(f"fc{number}", nn.Linear(4, 4))

        def forward(self, x):
            a, b = self.fc1(x).sin(), self.fc2(x).cos()
            return self.fc3(a).exp() + self.fc4(b) * self.fc6(self.fc5(x).abs() - a)

    assert "self.fc1(x)" in traced(nn.Sequential(Six()), (X,)).code


class Vocoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs1, self.convs2 = (
            nn.ModuleList(norm(nn.Conv1d(3, 3, 1)) for _ in range(3))
            for norm in (nn.utils.weight_norm, nn.utils.spectral_norm)
        )

    def forward(self, x):
        for first, second in zip(self.convs1, self.convs2):
            x = x + second(first(x).tanh())
        return x


@pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")
def test_a_traced_layer_makes_its_own_normed_weight():
    x = torch.randn(2, 3, 5)
    converted = traced(Vocoder().eval(), (x,))
    same_backward(converted, x)
    assert "conv2(paddle.tanh(conv1(x)))" in converted.code


class Masked(nn.Module):
    def forward(self, states, mask):
        bias = (1 - mask) * -9
        return states.tanh() + bias


class MaskedTwice(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = Masked(), Masked()

    def forward(self, states, mask):
        states = self.first(states, mask)
        return self.second(states, mask)


@either_file
def test_a_mask_that_is_prepared_first_is_still_passed_last(convert):
    assert "self.first(states, mask)" in convert(MaskedTwice(), (X, Y)).code
