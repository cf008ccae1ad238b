"""Values have the source's names, or names that say what they are."""

import ast
import re

import pytest
import torch
from support.conversions import (
    scripted,
    traced,
)
from support.live import live
from support.torch_export import FREE, exported
from torch import nn

from x2gen.source.roles import singular


def signatures(converted):
    """The parameters of each function, and of each class's `forward`."""
    found = {}
    for item in ast.parse(converted.code).body:
        if isinstance(item, ast.FunctionDef):
            found[item.name] = [arg.arg for arg in item.args.args]
        elif isinstance(item, ast.ClassDef):
            found[item.name] = [arg.arg for arg in item.body[-1].args.args[1:]]
    return found


def swap_halves(rows):
    left, right = rows[..., :2], rows[..., 2:]
    return torch.cat([-right, left], -1)


class Angles(nn.Module):
    def forward(self, positions):
        sin = (positions * 0.5).sin()
        cos = (positions * 0.5).cos()
        return cos, sin


class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, tokens, cos, sin):
        sin = sin.unsqueeze(-1)
        cos = cos.unsqueeze(-1)
        query = self.first(tokens)
        key = self.second(tokens)
        query = query * cos + swap_halves(query) * sin
        key = key * cos + swap_halves(key) * sin
        return query @ key.transpose(1, 2) @ tokens


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.angles, self.embed_tokens = Angles(), nn.Embedding(9, 4)
        self.layers = nn.ModuleList([Mixer(), Mixer()])

    def forward(self, ids, positions):
        states = self.embed_tokens(ids)
        cos, sin = self.angles(positions)
        for layer in self.layers:
            states = layer(states, cos, sin)
        return states


def tokens(batch, length):
    return torch.randint(9, (batch, length)), torch.randn(batch, length)


def test_a_trace_carries_names_across_calls_and_restores_a_function():
    converted = traced(Rotary(), tokens(2, 3), tokens(1, 5))
    assert {"cos", "sin"} < set(signatures(converted)["Mixer"])
    assert re.search(r"(cos, sin|sin, cos) = self\.angles", converted.code)
    assert converted.code.count("swap_halves(") == 3
    assert not re.search(r"\b(embed_tokens|embeddings) = layer", converted.code)


def test_an_exported_file_gives_names_and_order_from_its_lines():
    free = ({0: FREE, 1: FREE}, {0: FREE, 1: FREE})
    converted = exported(Rotary(), tokens(2, 3), tokens(3, 5), free=free)
    assert signatures(converted)["Mixer"] == ["tokens", "cos", "sin"]
    assert signatures(converted)["Angles"] == ["positions"]
    assert "states = layer(states, cos, sin)" in converted.code


def test_a_live_module_gives_every_name_and_order():
    converted = live(Rotary().eval(), tokens(2, 3), tokens(1, 5))
    assert signatures(converted)["Mixer"] == ["tokens", "cos", "sin"]
    assert signatures(converted)["swap_halves"] == ["rows"]
    for line in ("cos, sin = self.angles(positions)", "return cos, sin", "left = "):
        assert line in converted.code


class Windows(nn.Module):
    def forward(self, x):
        rows, length, _ = x.shape
        windows = x.reshape(rows * length, 2, 2).softmax(-1)
        return windows.reshape(rows, length, 4)


def test_sizes_have_the_names_that_a_live_module_gives_them():
    converted = live(Windows(), (torch.randn(2, 3, 4),), (torch.randn(3, 5, 4),))
    assert "rows, length = x.shape[:2]" in converted.code


def shrink(x, step):
    x = x[:, ::step]
    x = x.exp_() if step > 1 else x
    return x.flatten(1).sum(1)


class Steps(nn.Module):
    def forward(self, x, y):
        first = shrink(x, 2)
        second = shrink(y, 3)
        return first, second, x, y


def test_a_restored_function_takes_the_numbers_that_differ_and_still_writes():
    converted = traced(Steps(), (torch.randn(3, 7), torch.randn(3, 5).t()))
    assert len(signatures(converted)["shrink"]) == 2
    converted.check((torch.randn(0, 5), torch.randn(4, 1)))


class Shortcut(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(3, 3), nn.Linear(3, 3)

    def forward(self, x):
        kept = x
        x = self.left(x)
        x = x * self.right(x)
        return x.relu() + x + kept


@pytest.mark.parametrize("convert", [scripted, traced])
def test_a_name_that_is_bound_anew_gets_no_number(convert):
    code = convert(Shortcut(), (torch.randn(2, 3),)).code
    assert not re.search(r"\b(\w+_\d|hidden|branch|other)\b", code)


@pytest.mark.parametrize(
    "text",
    ['Ends in "quotes"', 'A """ break\\', "\\N{x} \0 {{ 1 + 1 }}", "many words " * 20],
)
def test_the_first_paragraph_of_a_docstring_stays_text(text):
    kind = type("Told", (Shortcut,), {"__doc__": f"\n  {text}\n\n  Second paragraph."})
    converted = live(kind(), (torch.randn(2, 3),))
    assert converted.model.__doc__.split() == text.replace("\0", "").split()


class Wrapper(nn.Module):
    def __init__(self):
        super().__init__()
        self.model = Rotary()

    def forward(self, *inputs):
        return self.model(*inputs)


def test_the_items_of_star_inputs_have_the_names_that_a_child_gives_them():
    converted = live(Wrapper(), tokens(2, 3))
    assert signatures(converted)["Wrapper"] == ["ids", "positions"]


class Stage(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(2, 2, 3, 2)

    def forward(self, x):
        x = self.down(x)
        B, C, H, W = x.shape
        return x.flatten(2).softmax(-1).reshape(B, C, H, W)


def test_a_size_is_read_from_the_tensor_that_has_it():
    calls = [(torch.randn(2, 2, 17, 21),), (torch.randn(3, 2, 12, 15),)]
    converted = live(nn.Sequential(Stage(), Stage()), *calls)
    assert signatures(converted)["Stage"] == ["x"]
    assert "H, W = x.shape[2:4]" in converted.code


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        pairs = (nn.ModuleList([nn.Linear(3, 3), nn.Linear(3, 3)]) for _ in range(2))
        self.layers = nn.ModuleList(pairs)

    def forward(self, x):
        for pair in self.layers:
            h = x
            for step in pair:
                h = step(h)
            x = x + h
        return x


def test_a_loop_does_not_hide_what_it_runs_over():
    code = scripted(Nested(), (torch.randn(2, 3),)).code
    assert code.count(" in ") >= 2 and not re.search(r"for (\w+) in \1:", code)


def test_the_sizes_of_a_resize_are_its_height_and_width():
    class Resize(nn.Module):
        def forward(self, x, y):
            size = y.relu().shape[2:]
            return [nn.functional.interpolate(v, size) for v in (x, x * 2)]

    converted = traced(Resize(), (torch.randn(1, 2, 3, 4), torch.randn(1, 2, 5, 7)))
    assert "height, width = " in converted.code


def test_the_parts_of_a_split_are_named_for_the_whole():
    class Mixing(nn.Module):
        def __init__(self):
            super().__init__()
            self.gains = nn.Parameter(torch.randn(6))

        def forward(self, x):
            parts = self.gains.chunk(2)
            return x * parts[0] + x.sin() * parts[1]

    assert "gain1, gain2 = " in traced(Mixing(), (torch.randn(2, 3),)).code


def test_only_a_plural_has_a_singular():
    words = "gates batches biases losses head_list bias axis loss".split()
    assert list(map(singular, words)) == [
        *"gate batch bias loss head".split(),
        *[""] * 3,
    ]


class Quarters(nn.Module):
    def forward(self, x):
        x1, x2 = x[:, ::2].sin(), x[:, 1::2].cos()
        return (x1 + x2) * (x1 - x2)


def test_a_trace_keeps_numbers_that_the_source_wrote():
    assert "(x1, x2)" in traced(Quarters(), (torch.randn(2, 4),)).code
