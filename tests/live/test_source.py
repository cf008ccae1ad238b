"""A live module's package reads as its source does."""

import re

import pytest
import torch
import torch.nn.functional as F
from support.conversions import assert_same, to_paddle
from support.live import in_both_modes, live
from support.torch_export import Model
from torch import nn

X = torch.randn(2, 3, 4)


def classes(converted):
    return re.findall(r"^class (\w+)", converted.code, re.MULTILINE)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = nn.Linear(4, 4)

    def forward(self, x, is_causal=False):
        return F.scaled_dot_product_attention(self.query(x), x, x, is_causal=is_causal)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(Attention(), Attention())

    def forward(self, x, is_causal=False):
        if not is_causal:
            return self.blocks(x)
        for block in self.blocks:
            x = block(x, is_causal)
        return x


def test_blocks_are_written_once_whether_or_not_their_container_calls_them():
    converted = live(Transformer(), (X,), (X, True))
    assert classes(converted) == ["Attention", "Transformer"]
    assert "is_causal=is_causal" in converted.code
    assert "x = block(x, is_causal)" in converted.code


class Patches(nn.Conv2d):
    def forward(self, image):
        maps = super().forward(image)
        height, width = maps.shape[2:]
        return maps.flatten(2), height, width


class Rows(nn.Module):
    def forward(self, x, height, width):
        return x.cos().reshape(-1, height, width).cumsum(1).reshape(x.shape)


def staged(m, image):
    return m.rows(*m.patches(image))


def test_a_map_s_sizes_come_from_the_layer_that_made_it():
    model = Model(staged, patches=Patches(1, 2, 3, 2, 1), rows=Rows())
    images = [(torch.randn(2, 1, *size),) for size in ((8, 12), (7, 5), (1, 9))]
    code = live(model, *images).code
    assert "height, width = maps.shape[2:4]" in code and "//" not in code


class Positions(nn.Module):
    @torch.no_grad()
    def forward(self, x):
        return x.cumsum(1).detach()


def test_a_method_without_gradients_does_not_cut_its_callers_apart():
    inner = Model(lambda m, x: x.sin() * m.positions(x.cos()), positions=Positions())
    assert "forward1" not in in_both_modes(nn.Sequential(inner), (X,)).code


def cached(m, x):
    keys = torch.cat([torch.tensor([]), m.key(x)], dim=-2)
    keys = torch.cat([keys.cos(), keys[..., 4:]], dim=-1)
    shown = (torch.arange(x.shape[1])[None, :, None] >= 0).expand(2, -1, x.shape[1])
    return F.scaled_dot_product_attention(x, keys, x, shown).view(-1, 4)


def test_an_empty_cache_and_a_mask_that_hides_nothing_are_left_out():
    code = in_both_modes(
        Model(cached, key=nn.Linear(4, 4)), (X,), (torch.randn(2, 5, 4),)
    ).code
    assert not re.search("concat|arange|reshape", code)


def padded_if_odd(m, x):
    length = x.shape[1]
    for _ in range(3):
        x, length = F.pad(x, (0, 1)) if length % 2 else x.cos(), length // 2
    return x


def test_a_size_that_is_halved_evenly_is_checked_once():
    converted = live(Model(padded_if_odd), (torch.ones(2, 16),), (torch.ones(2, 8),))
    assert converted.code.count("ops.require") == 1
    with pytest.raises(ValueError, match="% 8 == 0"):
        converted.model(*to_paddle((torch.ones(2, 12),)))


class Mixer(nn.Module):
    def __init__(self, temperature, is_centred):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.temperature, self.is_centred = temperature, is_centred

    def forward(self, x):
        margin = self.temperature + 0.25
        x = self.linear(x).tanh() / self.temperature
        if self.is_centred:
            x = x - x.mean()
        return x + margin


def test_what_instances_differ_in_has_the_source_s_name():
    code = live(nn.Sequential(Mixer(2.0, True), Mixer(3.0, False)), (X,)).code
    assert all(f"self.{n}" in code for n in ("temperature", "is_centred", "margin"))


class QuickSiLUActivation(nn.Module):
    def forward(self, x):
        return x * torch.sigmoid(1.7 * x)


class SiLUActivation(nn.Module):
    def forward(self, x):
        return F.silu(x)


def test_an_activation_that_only_wraps_a_stock_one_becomes_that():
    model = nn.Sequential(SiLUActivation(), QuickSiLUActivation())
    assert classes(live(model, (X,))) == ["QuickSiLUActivation", "Sequential"]


class Step(nn.Module):
    def __init__(self, norm, act):
        super().__init__()
        self.linear, self.norm, self.act = nn.Linear(4, 4), norm, act

    def forward(self, x):
        return self.act(self.norm(self.linear(x)))


def test_a_layer_that_is_held_twice_flattens_nothing():
    norm, act = nn.BatchNorm1d(3), nn.PReLU()
    last = Step(norm, act)
    model = nn.Sequential(Step(norm, act), last, last)
    converted = in_both_modes(model, (X,))
    assert "return self.act(self.norm(self.linear(x)))" in converted.code
    ours = converted.model
    assert ours[1].linear.weight is ours[2].linear.weight
    assert ours[0].norm.weight is ours[2].norm.weight


def masked(m, x, mask):
    if m.training:
        torch._check(mask.shape[1] == x.shape[1])
    return x.sum(1, keepdim=True) * mask.cos().reshape(-1, mask.shape[1], 1)


def test_a_size_that_one_mode_ties_to_another_is_not_chosen_by_the_mode():
    converted = in_both_modes(Model(masked), (X, torch.randn(2, 3)))
    converted.check((X, torch.randn(2, 5)))
    assert "if self.training else" not in converted.code


def test_a_layer_that_did_not_run_is_a_layer_still():
    class Towers(nn.Module):
        def __init__(self):
            super().__init__()
            self.text = nn.Linear(4, 4)
            self.patches = nn.Conv2d(3, 4, 3, stride=2, padding=1, bias=False)
            self.norm, self.table = nn.LayerNorm(4, eps=1e-3), nn.Embedding(5, 4, 1)

        def forward(self, x):
            return self.text(x)

    converted = live(model := Towers(), (torch.randn(2, 4),))
    assert converted.code.count("\nclass ") == 1
    given = torch.randn(2, 3, 5, 5), torch.randn(2, 4) / 30, torch.tensor([1, 4])
    for name, x in zip(("patches", "norm", "table"), given):
        assert_same(
            getattr(converted.model, name)(to_paddle(x)), getattr(model, name)(x)
        )


class TwoSteps(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        residual = x
        x = self.first(x)
        x = residual + x * x
        residual = x
        x = self.second(x)
        return residual + x * x


def test_a_later_residual_is_set_aside_as_in_the_source():
    code = live(TwoSteps(), (X,)).code
    assert "residual = x\n        x = self.second(x)" in code


def test_a_list_of_parts_has_its_name():
    def forward(self, x):
        heads = x.chunk(4, dim=2)
        return sum(layer(head) for layer, head in zip(self.layers, heads))

    layers = nn.ModuleList(nn.Linear(1, 2) for _ in range(4))
    code = live(Model(forward, layers=layers), (X,)).code
    assert "heads" in code and "items" not in code


def test_dropout_needs_no_second_test_of_the_mode():
    def forward(self, x):
        return F.dropout(x, 1.0 if self.training else 0.0, self.training) + x

    code = in_both_modes(Model(forward), (X,)).code
    assert "1.0, self.training)" in code and "else 0.0" not in code


def test_a_condition_is_checked_once_in_whichever_form():
    def forward(self, x, y):
        n, m = x.shape[0], y.shape[0]
        is_short = n <= m and n - m <= 0 and m >= n and torch.sym_max(n, m) == m
        return x.sum() + y.sum() if is_short else x.no_such_method()

    model = type("Short", (nn.Module,), {"forward": forward})()
    converted = live(model, (torch.randn(3), torch.randn(5)), (X[0, 0], X[0, 1]))
    assert converted.code.count("ops.require(") == 1
    with pytest.raises(ValueError, match=r"x.shape\[0\] <= y.shape\[0\]"):
        converted.model(*to_paddle((torch.randn(6), torch.randn(5))))


def test_a_docstring_ends_before_its_list():
    model = type("Listed", (TwoSteps,), {"__doc__": "Two steps.\n* one\n* two"})()
    assert '"""Two steps."""' in live(model, (X,)).code


class Stage(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 2, 3, stride=2, padding=1)

    def forward(self, x):
        return self.conv(x).relu()


def test_a_feature_map_is_measured_by_the_layer_that_needs_its_size():
    class Masking(nn.Module):
        def __init__(self):
            super().__init__()
            self.backbone = nn.Sequential(Stage(), Stage())

        def forward(self, x):
            features = self.backbone(x)
            _, _, rows, columns = features.shape
            return features, F.interpolate(x, size=(rows, columns))

    images = [(torch.randn(2, 2, *sides),) for sides in ((17, 22), (30, 13))]
    converted = live(nn.Sequential(Masking()), *images)
    assert "features = self.backbone(x)" in converted.code
    assert classes(converted).count("Stage") == 1


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("full_attention_inv_freq", torch.rand(4))
        self.register_buffer("sliding_attention_inv_freq", torch.rand(4))

    def forward(self, x, kind):
        cos = (x * getattr(self, f"{kind}_inv_freq")).cos()
        return cos


def test_a_table_that_a_string_picks_is_an_argument():
    class Rotating(nn.Module):
        def __init__(self):
            super().__init__()
            self.rotary = Rotary()

        def forward(self, x):
            tables = {}
            for kind in ("full_attention", "sliding_attention"):
                tables[kind] = self.rotary(x, kind)
            for kind in tables:
                x = x * tables[kind] + tables[kind].exp()
            return x

    code = in_both_modes(Rotating(), (X,), (X[:1],)).code
    assert "inv_freq: paddle.Tensor)" in code and "forward1" not in code
    assert "sliding_cos = self.rotary(x, self.rotary.sliding_attention_inv" in code


def repeat_kv(states, repeats):
    batch, heads, length, width = states.shape
    states = states[:, :, None].expand(batch, heads, repeats, length, width)
    return states.reshape(batch, heads * repeats, length, width)


def test_a_function_is_not_given_the_sizes_of_its_own_argument():
    def forward(self, key, value):
        return repeat_kv(key * self.scale, 3) + repeat_kv(value * self.scale, 3)

    def pair(batch, length):
        return tuple(torch.randn(2, batch, 2, length, 4))

    model = Model(forward, scale=torch.randn(2, 1, 4))
    code = live(model, pair(3, 5), pair(1, 1), pair(4, 9)).code
    assert "def repeat_kv(states: paddle.Tensor)" in code and ".shape" not in code
