"""Variants of a class become one class, and each instance computes what it did."""

import itertools
import random
import re
from collections import OrderedDict

import pytest
import torch
from support.conversions import scripted, traced
from support.live import live
from support.torch_export import Model, exported
from torch import nn

X, MEMORY = torch.randn(2, 3, 4), torch.randn(2, 4, 5).mT


def classes(converted):
    return re.findall(r"^class (\w+)", converted.code, re.MULTILINE)


class Block(nn.Module):
    def __init__(self, skips, gated=False):
        super().__init__()
        self.skips, self.linear = skips, nn.Linear(4, 4)
        self.gate = nn.Linear(4, 4) if gated else None

    def forward(self, x):
        y = self.linear(x).tanh()
        if self.gate is not None:
            y = y * self.gate(y).sigmoid()
        if self.skips:
            y = y + x
        return y


@pytest.mark.parametrize("convert", [traced, exported])
def test_a_step_that_some_take_gets_a_flag_or_tests_its_child(convert):
    kinds = itertools.product([False, True], repeat=2)
    converted = convert(nn.Sequential(*(Block(*kind) for kind in kinds)), (X,))
    assert classes(converted) == ["Block", "Sequential"]
    assert "self.use_residual" in converted.code
    assert "if self.gate is not None:" in converted.code


def test_a_script_keeps_its_own_flag():
    converted = scripted(nn.Sequential(Block(True), Block(False, True)), (X,))
    assert classes(converted) == ["Block", "Sequential"]
    assert "use_" not in converted.code


class Attention(nn.Module):
    def __init__(self, has_bias=False):
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(4, 4) for _ in range(3))
        self.bias = nn.Linear(4, 1) if has_bias else None

    def forward(self, x, memory=None, bias=None):
        source = x if memory is None else memory
        scores = self.query(x) @ self.key(source).mT
        if self.bias is not None:
            bias = self.bias(x).cos()
        if bias is not None:
            scores = scores * bias
        return scores.softmax(-1) @ self.value(source), bias


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.cross = Attention(True), Attention(), Attention()

    def forward(self, x, memory):
        x, bias = self.first(x)
        x = self.second(x, bias=bias)[0]
        return self.cross(x, memory)[0]


@pytest.mark.parametrize("convert", [traced, exported])
def test_what_only_some_take_or_give_is_optional(convert):
    converted = convert(Transformer(), (X, MEMORY))
    assert classes(converted) == ["Attention", "Transformer"]
    assert converted.code.count("paddle.Tensor | None = None") == 2
    assert "use_" not in converted.code


class Padded(nn.Conv1d):
    def forward(self, x):
        return super().forward(nn.functional.pad(x, (1, 2)))


@pytest.mark.parametrize("convert", [traced, exported])
def test_a_keyword_at_its_default_in_some(convert):
    model = nn.Sequential(Padded(3, 4, 2), Padded(4, 4, 2, stride=2, groups=2))
    assert classes(convert(model, (X,))) == ["Padded", "Sequential"]


class Either(nn.Module):
    def __init__(self, is_wave):
        super().__init__()
        self.is_wave = is_wave

    def forward(self, x):
        return x.sin().cumsum(1).cos() if self.is_wave else x.exp().flip(0).tanh()


def test_classes_with_little_in_common_stay_apart():
    assert len(classes(traced(nn.Sequential(Either(True), Either(False)), (X,)))) == 3


STEPS = (
    lambda a, b: a + b,
    lambda a, b: a * b.sigmoid(),
    lambda a, b: a.tanh(),
    lambda a, b: (a - b).roll(1, 1),
    lambda a, b: b.softmax(1),
)


class Drawn(nn.Module):
    """Each step has the options under which it runs, and the variables that it uses."""

    def __init__(self, plan, options):
        super().__init__()
        self.plan, self.options, self.linear = plan, options, nn.Linear(4, 4)

    def forward(self, x, other):
        held = [x, self.linear(x), other if self.options[0] else x]
        for step, (option, wanted), target, a, b in self.plan:
            if option is None or self.options[option] == wanted:
                held[target] = STEPS[step](held[a], held[b]) * (1.5 + self.options[1])
        return held[0] + held[1] * held[2]


class Instances(nn.Module):
    def __init__(self, seeds):
        super().__init__()
        self.kinds = nn.ModuleDict()
        for seed in seeds:
            draw = random.Random(seed)
            plan = [
                (
                    draw.randrange(len(STEPS)),
                    (draw.choice([None, None, None, 0, 1, 2]), draw.random() < 0.6),
                    *draw.choices(range(3), k=3),
                )
                for _ in range(6)
            ]
            kind = type(f"Drawn_{seed}_", (Drawn,), {})
            every = list(itertools.product([False, True], repeat=3))
            for number, options in enumerate(draw.sample(every, 4)):
                self.kinds[f"kind_{seed}_{number}"] = kind(plan, options)

    def forward(self, x, other):
        return tuple(layer(x, other) for layer in self.kinds.values())


def test_drawn_variants_keep_their_values():
    converted = traced(Instances(range(25)), (X, X.flip(0)))
    assert len(classes(converted)) < 50


class Window(nn.Module):
    def __init__(self, has_mask=False, has_scale=False, has_norm=False):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.register_buffer("mask", torch.randn(3, 4) if has_mask else None)
        self.scale = nn.Parameter(torch.randn(4)) if has_scale else None
        self.norm = nn.LayerNorm(4) if has_norm else None

    def forward(self, x):
        x = x if self.mask is None else x + self.mask
        x = self.linear(x).tanh()
        x = x if self.scale is None else x * self.scale
        return x if self.norm is None else self.norm(x)


@pytest.mark.parametrize("convert", [traced, exported])
def test_no_instance_need_have_every_weight_and_child(convert):
    kinds = [Window(True), Window(has_scale=True), Window(has_norm=True), Window(True)]
    converted = convert(nn.Sequential(*kinds), (X,))
    assert classes(converted) == ["Window", "Sequential"]
    assert "use_" not in converted.code


class Mixer(nn.Module):
    def __init__(self, mixes):
        super().__init__()
        self.linear, self.mix = nn.Linear(4, 4), nn.Linear(4, 4) if mixes else None

    def forward(self, x, other):
        return self.linear(x if self.mix is None else x + self.mix(other)).sin()


class Outer(nn.Module):
    def __init__(self, mixes):
        super().__init__()
        self.mixer = Mixer(mixes)

    def forward(self, x, other):
        return self.mixer(x, other) * other


class Both(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = Outer(True), Outer(False)

    def forward(self, x, other):
        return self.b(self.a(x, other), other)


def test_an_argument_that_a_child_ignores_makes_no_variant_of_its_parent():
    assert classes(exported(Both(), (X, X.cos()))) == ["Mixer", "Outer", "Both"]


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x, count, mask=None):
        x = self.linear(x).unflatten(2, (count, -1))
        return (x if mask is None else x * mask).softmax(-1).flatten(2)


class Thrice(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = Heads()

    def forward(self, x):
        y = self.heads(self.heads(x, 2).sin(), 1)
        return self.heads(y, 2, x.mean())


@pytest.mark.parametrize("convert", [traced, exported])
def test_calls_that_differ_a_little_share_a_method(convert):
    assert "forward1" not in convert(Thrice(), (X,)).code


class PerSample(nn.Module):
    def forward(self, x):
        return x * x.flatten(1).sum(1).view(x.shape[0], *[1] * (x.dim() - 1))


def test_shapes_of_other_lengths():
    model = nn.Sequential(PerSample(), nn.Unflatten(2, (2, 2)), PerSample())
    converted = traced(model, (X,), (torch.randn(5, 3, 4),))
    assert sum("Sample" in name for name in classes(converted)) == 1
    assert "[x.shape[0], *self." in converted.code.replace("batch", "x.shape[0]")


class Headed(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x, memory=None):
        source = x if memory is None else memory
        query = self.query(x).view(*x.shape[:2], 2, 2).transpose(1, 2)
        key = self.key(source).view(*source.shape[:2], 2, 2).transpose(1, 2)
        dropout = 1e-9 if self.training else 0.0
        mixed = nn.functional.scaled_dot_product_attention(
            query, key, key, None, dropout
        )
        return mixed.transpose(1, 2).reshape(*x.shape[:2], 4)


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder, self.cross = Headed(), Headed(), Headed()

    def forward(self, source, target):
        return self.cross(self.decoder(target), self.encoder(source))


def test_self_and_cross_attention_of_a_live_module_with_free_lengths():
    other = torch.randn(3, 7, 4), torch.randn(3, 2, 4)
    converted = live(Translator(), (MEMORY.contiguous(), X), other)
    assert classes(converted) == ["Headed", "Translator"]
    assert "self.dim" not in converted.code and "batch: int" not in converted.code


class TokenStack(nn.Module):
    def __init__(self, is_wide, has_gate=False):
        super().__init__()
        self.is_wide, self.gate = is_wide, nn.Linear(4, 4) if has_gate else None

    def forward(self, x):
        if self.is_wide:
            x = x.sin().cumsum(1).tanh().flip(0).abs().neg()
            return x if self.gate is None else self.gate(x)
        return x.cos().softmax(1).square().roll(1).exp().relu()


@pytest.mark.parametrize(
    ("parts", "names"),
    [
        (
            {"encoder": (True,), "decoder": (False,)},
            "TokenEncoderStack TokenDecoderStack",
        ),
        ({"0": (False,), "1": (True, True)}, "TokenStack TokenStackWithGate"),
        ({"0": (False,), "1": (False,), "2": (True,)}, "TokenStack TokenLastStack"),
    ],
)
def test_variants_that_stay_apart_are_named_for_what_tells_them_apart(parts, names):
    stacks = OrderedDict((name, TokenStack(*own)) for name, own in parts.items())
    assert classes(traced(nn.Sequential(stacks), (X,)))[:-1] == names.split()


class Branchy(nn.Module):
    def __init__(self, *names):
        super().__init__()
        self.main = nn.Linear(3, 3)
        for name in ("first", "second", "third"):
            setattr(self, name, nn.Linear(3, 3) if name in names else None)

    def forward(self, x):
        total = self.main(x).sin().cos().exp().tanh()
        for branch in (self.first, self.second, self.third):
            if branch is not None:
                total = total + branch(x)
        return total.sin().cos().exp().tanh()


def test_optional_steps_carry_one_variable():
    kinds = [
        ("first", "second"),
        ("first", "second", "third"),
        ("second",),
        ("first", "third"),
    ]
    code = live(nn.Sequential(*(Branchy(*k) for k in kinds)), (torch.randn(2, 3),)).code
    assert code.count("\nclass ") == 2 and not re.search("total_2|total = None", code)


def doubled(x, scale, shift):
    x = x * scale
    return x.sin() + x.cos() * shift


class CrossAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.key = nn.Linear(4, 4)

    def forward(self, x, memory=None):
        given = x if memory is None else memory
        keys = self.key(given).reshape(given.shape[0], given.shape[1], 2, 2)
        queries = doubled(x.tanh(), x.cos(), x.abs())
        return doubled(queries, x.sigmoid(), x.relu()) + keys.sum()


class Crossing(nn.Module):
    def __init__(self):
        super().__init__()
        self.own, self.cross = CrossAttention(), CrossAttention()

    def forward(self, x, memory):
        return self.cross(self.own(x), memory)


def test_a_merged_class_measures_the_chosen_tensor_and_keeps_its_functions_names():
    longer = torch.randn(2, 7, 4)
    converted = live(Crossing(), (X, MEMORY), (longer, X))
    assert classes(converted) == ["CrossAttention", "Crossing"]
    assert "if memory is None:\n            memory = x\n" in converted.code
    assert re.search(r"def doubled\(\s*x: .*, scale: .*, shift: ", converted.code)


class Positions(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x, early=None, late=None):
        x = self.linear(x if early is None else x * early).tanh()
        return self.linear(x if late is None else x + late).tanh()


def test_an_argument_behind_an_absent_one_is_passed_by_name():
    model = Model(
        lambda m, x: m.b(m.a(x, x.sin()), late=x.cos()), a=Positions(), b=Positions()
    )
    code = live(model, (X,)).code
    assert "late=paddle.cos(x)" in code


class Windows(nn.Module):
    def __init__(self, side):
        super().__init__()
        self.window = (side, side)

    def forward(self, x):
        return x.reshape(-1, *self.window).sum(1)


def test_a_shape_stays_in_sight_where_instances_differ_in_it():
    model = Model(lambda m, x: (m.a(x), m.b(x)), a=Windows(2), b=Windows(3))
    code = live(model, (torch.randn(36),)).code
    assert "reshape([-1, self.window, self.window])" in code


class Hourglass(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.up = nn.Linear(3, 3, bias=depth != 2)
        self.low = Hourglass(depth - 1) if depth else nn.Linear(3, 3)

    def forward(self, x):
        return self.up(x) + self.low(x.tanh())


@pytest.mark.parametrize("convert", [scripted, traced, exported, live])
def test_a_class_that_holds_itself_is_one_class(convert):
    model = nn.Sequential(Hourglass(3), Hourglass(1))
    code = convert(model, (torch.randn(2, 3),)).code
    assert len(re.findall(r"^class Hourglass", code, re.MULTILINE)) == 1
