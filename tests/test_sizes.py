"""Sizes are arguments. At other values, the model is PyTorch's at those values."""

import inspect
import math
from functools import partial
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
import torchvision
import transformers
from support.conversions import assert_same, import_package, new_folder, save, to_paddle
from torch import nn

import x2gen

IMAGES, IDS = torch.randn(2, 3, 32, 32), torch.randint(0, 20, (2, 5))
WAYS = ("scripted", "traced", "live")


class Resized:
    def __init__(self, way, make, x):
        self.make, self.x, self.folder = make, x, new_folder() / "package"
        original = make().eval()
        if way in ("live", "whole"):
            x2gen.convert(original, self.folder, (x,) if way == "live" else None)
        elif way == "exported":
            file = self.folder.with_name("model.pt2")
            torch.export.save(torch.export.export(original, (x,)), file)
            x2gen.convert(file, self.folder)
        else:
            x2gen.convert(
                save(original, (x,) if way == "traced" else None), self.folder
            )
        self.root = type(import_package(self.folder).load())

    @property
    def arguments(self):
        own = vars(self.root).get("__init__", lambda self: None)
        _, *given = inspect.signature(own).parameters.values()
        return {parameter.name: parameter.default for parameter in given}

    def check(self, theirs, ours=None, x=None):
        """Build both sides at other sizes, and carry PyTorch's weights over."""
        original, model = self.make(**theirs).eval(), self.root(**ours or theirs)
        model.eval()
        source = original.state_dict()
        for key, place in model.state_dict().items():
            name = key.replace("._mean", ".running_mean")
            name = name.replace("._variance", ".running_var")
            if name in source:  # or else a constant, which it must have by itself
                holder = dict(model.named_sublayers()).get(key.rpartition(".")[0])
                is_turned = (
                    type(holder).__name__ in ("Linear", "ColumnEmbedding")
                    and place.ndim == 2
                )
                value = source[name].t() if is_turned else source[name]
                place.set_value(to_paddle(value.contiguous()))
            else:
                assert place.stop_gradient
        x = self.x if x is None else x
        got, want = model(to_paddle(x)), original(x)
        if not torch.is_tensor(want):
            got, want = got["logits"], want.logits
        assert_same(got, want)


@pytest.mark.parametrize(
    "way", [*WAYS[:2], pytest.param("live", marks=pytest.mark.sweep)]
)
def test_the_classes_of_a_resnet(way):
    blocks = torchvision.models.resnet.BasicBlock
    make = partial(torchvision.models.ResNet, blocks, [1, 1, 1, 1])
    resized = Resized(way, make, IMAGES)
    assert resized.arguments == {"in_channels": 3, "num_classes": 1000}
    resized.check({"num_classes": 5})
    with pytest.warns(UserWarning, match="fc.weight"):
        tuned = import_package(resized.folder).load(strict=False, num_classes=5)
    assert tuned(to_paddle(IMAGES)).shape == [2, 5]


class Logits(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids):
        return self.model(ids, attention_mask=ids > 0).logits


@pytest.mark.parametrize(
    "attention", ["sdpa", pytest.param("eager", marks=pytest.mark.sweep)]
)
@pytest.mark.parametrize("way", WAYS[1:])
def test_distilbert(way, attention):
    sizes = dict(vocab_size=20, dim=16, hidden_dim=24, n_heads=2, n_layers=3)
    sizes["num_labels"] = 7

    def make(**changes):
        config = transformers.DistilBertConfig(
            **sizes | changes, initializer_range=0.5, attn_implementation=attention
        )
        model = transformers.DistilBertForSequenceClassification(config)
        return model if way == "live" else Logits(model)

    resized = Resized(way, make, IDS)
    if (way, attention) == ("live", "sdpa"):
        assert resized.arguments == sizes
    ours = [name for name in resized.arguments if name != "pre_classifier_size"]
    names = {resized.arguments[name]: name for name in ours}
    for name, value in {"n_layers": 5, "num_labels": 2, "hidden_dim": 9}.items():
        resized.check({name: value}, {names[sizes[name]]: value})
    wider = {"pre_classifier_size": 24} if way == "traced" else {}
    if attention == "eager":  # its scale holds the head size
        assert way == "traced" or "dim" not in resized.arguments
        return
    resized.check({"dim": 24, "n_heads": 4}, {names[16]: 24, names[2]: 4, **wider})
    with pytest.raises(ValueError, match=f"must be a multiple of {names[2]}"):
        resized.root(**{names[16]: 15})


@pytest.mark.sweep
def test_a_decoder_with_a_cache():
    def make(**changes):
        sizes = dict(vocab_size=20, n_embd=12, n_head=2, n_layer=3, n_positions=50)
        sizes |= dict(bos_token_id=0, eos_token_id=0, initializer_range=0.3)
        return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes | changes))

    resized = Resized("whole", make, IDS)
    assert list(resized.arguments) == ["vocab_size", "n_embd", "n_head", "n_layer"]
    resized.check({"vocab_size": 25, "n_embd": 20, "n_head": 5, "n_layer": 2})


@pytest.mark.sweep
def test_heads_of_a_fixed_size_that_share_keys():
    def make(**changes):
        sizes = dict(vocab_size=20, hidden_size=30, intermediate_size=9, head_dim=24)
        sizes |= dict(num_attention_heads=6, num_key_value_heads=3, num_hidden_layers=2)
        config = transformers.LlamaConfig(**sizes | changes)
        return transformers.LlamaForCausalLM(config)

    resized = Resized("whole", make, IDS)
    resized.check({"num_attention_heads": 10, "num_key_value_heads": 2})
    with pytest.raises(ValueError, match="multiple of num_key_value_heads"):
        resized.root(num_attention_heads=5)


class Block(nn.Module):
    def __init__(self, width, heads, inner):
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.qkv, self.up = nn.Linear(width, 3 * width), nn.Linear(width, inner)
        self.down = nn.Linear(inner, width)
        self.gain = nn.Parameter(torch.rand(width))

    def forward(self, x):
        batch, length, width = x.shape
        packed = self.qkv(self.norm(x))
        packed = packed.view(batch, length, 3, self.heads, width // self.heads)
        query, key, value = packed.permute(2, 0, 3, 1, 4).unbind(0)
        mixed = F.scaled_dot_product_attention(query, key, value)
        x = x + mixed.transpose(1, 2).reshape(batch, length, width) * self.gain
        return x + self.down(self.up(x).relu())


class Language(nn.Module):
    def __init__(self, words=20, width=12, heads=2, inner=30, depth=3):
        super().__init__()
        self.embed = nn.Embedding(words, width)
        self.blocks = nn.ModuleList(Block(width, heads, inner) for _ in range(depth))
        self.out = nn.Linear(width, words)
        self.out.weight = self.embed.weight

    def forward(self, ids):
        x = self.embed(ids)
        for block in self.blocks:
            x = block(x)
        return self.out(x)


@pytest.mark.parametrize("way", WAYS)
def test_sizes_pass_down_to_blocks_and_reshapes(way):
    resized = Resized(way, Language, IDS)
    theirs = {"words": 31, "width": 20, "inner": 7, "heads": 4, "depth": 2}
    assert len(resized.arguments) == len(theirs)
    resized.check(theirs, dict(zip(resized.arguments, theirs.values())))


@pytest.mark.parametrize("way", WAYS)
def test_equal_numbers_are_not_the_same_size(way):
    def make(in_features=8, hidden_size=8, out_features=8):
        first, last = nn.Linear(in_features, hidden_size), nn.Linear(
            hidden_size, out_features
        )
        return nn.Sequential(first, nn.Tanh(), last)

    sizes = {"in_features": 3, "hidden_size": 5, "out_features": 7}
    Resized(way, make, torch.randn(8, 8)).check(sizes, x=torch.randn(2, 3))


class Between(nn.Module):
    def __init__(self, step, width=36):
        super().__init__()
        self.first, self.last = nn.Linear(5, width), nn.Linear(width, 7)
        self.step, self.width = step, width
        self.scale, self.ramp = width / 12, torch.arange(4) / width
        self.table = torch.arange(float(width)).sin()
        self.register_buffer("unit", torch.tensor(width**-0.5))

    def forward(self, x):
        return self.last(self.step(self, self.first(x)))


DEPENDING = {
    "root": lambda m, x: x * math.sqrt(m.width),
    "inverse": lambda m, x: x / m.width,
    "one less": lambda m, x: x / (m.width - 1),
    "logarithm": lambda m, x: x * math.log(m.width),
    "boxed": lambda m, x: x * torch.tensor(m.width**-0.5),
    "buffer": lambda m, x: x * m.unit,
    "slice": lambda m, x: torch.cat([x[:, m.width // 2 :], x[:, : m.width // 2]], 1),
    "shuffle": lambda m, x: x.view(-1, 3, m.width // 3).mT.flatten(1),
    "table": lambda m, x: x + m.table,
    "power": lambda m, x: x.abs() ** (1 / m.width),
    "bound": lambda m, x: F.hardtanh(x, 0.0, m.width**-0.5),
    "no rule": lambda m, x: x.roll(m.width // 4, 1),
    "round": lambda m, x: x * (m.width / 12),
    "round, beside its twin": lambda m, x: x * (m.width / 12) + 3.0,
    "its own divisor": lambda m, x: x / (m.width // 6),
    "a half": lambda m, x: x * (18 / m.width),
    "one": lambda m, x: x * (36 / m.width),
    "offset": lambda m, x: x + m.width / 360,
    "small offset": lambda m, x: x + 0.036 / m.width,
    "attribute": lambda m, x: x * m.scale,
    "exponent": lambda m, x: x ** (m.width // 9),
    "chunks": lambda m, x: torch.cat(x.chunk(m.width // 12, 1)[::-1], 1),
    "pieces": lambda m, x: torch.cat(x.split(12, 1)[::-1], 1),
    "groups": lambda m, x: x.view(-1, m.width // 12, 12).softmax(2).flatten(1),
    "measured groups": lambda m, x: x.view(
        -1, m.width // 18, x.size(1) // (m.width // 18)
    )
    .softmax(2)
    .flatten(1),
    "share of the rows": lambda m, x: x[: x.size(0) // (m.width // 18)],
    "setting": lambda m, x: F.softplus(x, beta=m.width / 12),
    "in place": lambda m, x: (x[:, None].mul_(m.width / 12), x)[1],
    "rows": lambda m, x: x[: m.width // 18],
    "repeats": lambda m, x: x.repeat(m.width // 12, 1),
    "ramp": lambda m, x: x * m.ramp[1],
}
FOLLOWING = {
    "epsilon": lambda m, x: x * torch.rsqrt(x.pow(2).mean(1, True) + 1e-6),
    "gelu": lambda m, x: x * 0.5 * (1 + torch.erf(x / math.sqrt(2))),
    "defaults": lambda m, x: F.leaky_relu(F.softplus(F.elu(x)), 0.2),
    "mask": lambda m, x: (x + (1 - (x > 0).float()) * -10000.0).softmax(1),
    "measured": lambda m, x: x / x.shape[-1],
    "reshape": lambda m, x: x[None].reshape(-1, m.width),
    "gate": lambda m, x: torch.mul(*torch.cat([x, x.cos()], 1).chunk(2, 1)),
    "zeros": lambda m, x: x + torch.zeros(x.shape[0], m.width),
}


@pytest.mark.parametrize("case", DEPENDING)
def test_a_size_that_a_constant_may_depend_on_stays(case):
    resized = Resized("traced", partial(Between, DEPENDING[case]), torch.randn(2, 5))
    assert 36 not in resized.arguments.values()


@pytest.mark.parametrize(
    "case", ["round, beside its twin", "its own divisor", "one", "attribute", "chunks"]
)
@pytest.mark.parametrize("way", ["live", "exported"])
def test_a_source_line_does_not_explain_a_computed_number(way, case):
    resized = Resized(way, partial(Between, DEPENDING[case]), torch.randn(2, 5))
    assert 36 not in resized.arguments.values()


class Scaled(nn.Module):
    __constants__ = ["fixed"]

    def __init__(self, hidden_size=36):
        super().__init__()
        self.first, self.last = nn.Linear(5, hidden_size), nn.Linear(hidden_size, 7)
        self.gain, self.scale_factor, self.fixed = (
            0.3,
            hidden_size / 12,
            hidden_size / 12,
        )


class ByLiteral(Scaled):
    def forward(self, x):
        a, b = self.first(x).chunk(2, 1)
        x = torch.cat([b, a], 1) * 3.0
        x += 0.25
        x = 1.5 * x
        return self.last(x.clamp(min=-2.5)) / 2


class ByTypedAttribute(Scaled):
    def forward(self, x):
        return self.last(self.first(x) * self.gain)


class ByComputedAttribute(Scaled):
    def forward(self, x):
        return self.last(self.first(x) * self.scale_factor + 3.0)


class ByConstant(Scaled):
    def forward(self, x):
        return self.last(self.first(x) * self.fixed + 3.0)


@pytest.mark.parametrize("way", [*WAYS, "exported"])
@pytest.mark.parametrize(
    "make, shown_by",
    [
        (ByLiteral, ("scripted", "live", "exported")),
        (ByTypedAttribute, ("live",)),
        (ByComputedAttribute, ()),
        (ByConstant, ()),
    ],
)
def test_a_number_that_is_shown_to_be_typed_pins_nothing(way, make, shown_by):
    resized = Resized(way, make, torch.randn(2, 5))
    if way in shown_by:
        resized.check({"hidden_size": 24})
    else:
        assert resized.arguments == {}


class Residual(nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.scale, self.linear = scale, nn.Linear(5, 5)

    def forward(self, x):
        return x + self.linear(x) * self.scale


@pytest.mark.parametrize("way", WAYS)
def test_a_number_may_come_from_a_size_elsewhere(way):
    def make(width=36, classes=8):
        ends = nn.Linear(5, width), nn.Linear(width, classes)
        return nn.Sequential(Residual(width / classes), *ends)

    assert Resized(way, make, torch.randn(2, 5)).arguments == {}


@pytest.mark.parametrize("way", WAYS)
def test_heads_that_follow_from_the_width(way):
    def make(width=12):
        return Language(width=width, heads=width // 6)

    resized = Resized(way, make, IDS)
    names = {value: name for name, value in resized.arguments.items()}
    resized.check({"width": 18}, {names[12]: 18, names[2]: 3})


@pytest.mark.parametrize("case", FOLLOWING)
def test_a_size_that_the_code_follows_is_an_argument(case):
    resized = Resized("traced", partial(Between, FOLLOWING[case]), torch.randn(2, 5))
    resized.check({"width": 10}, {"hidden_size": 10})


@pytest.mark.parametrize(
    "step",
    [lambda m, x: x.mean(1), lambda m, x: x[:, 0], lambda m, x: x.transpose(0, 1)],
)
def test_the_rank_of_an_input_is_found_from_its_use(step):
    resized = Resized("traced", partial(Between, step), torch.randn(2, 3, 5))
    assert list(resized.arguments) == ["in_features", "hidden_size", "out_features"]
    resized.check({"width": 10}, {"hidden_size": 10})


class Stack(nn.Module):
    def __init__(self, finish, depth=3):
        super().__init__()
        self.finish = finish
        self.layers = nn.ModuleList(nn.Linear(5, 5) for _ in range(depth))

    def forward(self, x):
        states = []
        for layer in self.layers:
            states.append(x := layer(x).tanh())
        return self.finish(self, states)


@pytest.mark.parametrize(
    "finish",
    [
        lambda m, states: states[-1] / len(states),
        lambda m, states: states[-1] * (2 * len(states)) ** 0.25,
        lambda m, states: states[-1] * (len(states) / 12),
        lambda m, states: states[-1] + states[1],
        lambda m, states: m.layers[2](states[-1]),
    ],
)
def test_a_depth_that_the_code_relies_on_stays(finish):
    resized = Resized("traced", partial(Stack, finish), torch.randn(2, 5))
    assert "num_layers" not in resized.arguments


def test_the_depth_of_a_plain_stack():
    make = partial(Stack, lambda m, states: states[-1])
    Resized("traced", make, torch.randn(2, 5)).check({"depth": 5}, {"num_layers": 5})


class Tagger(nn.Module):
    def __init__(self, vocab_size=20, embedding_dim=6, hidden_dim=9, n_classes=4):
        super().__init__()
        self.embedding_dim, self.hidden_dim = embedding_dim, hidden_dim
        self.embed = nn.Embedding(vocab_size, embedding_dim)
        self.lstm = nn.LSTM(embedding_dim, hidden_dim, bidirectional=True)
        self.tags = nn.Linear(2 * hidden_dim, n_classes)

    def forward(self, ids):
        return self.tags(self.lstm(self.embed(ids))[0])


def test_a_live_module_has_the_names_of_its_constructor():
    sizes = {"vocab_size": 30, "embedding_dim": 3, "hidden_dim": 5, "n_classes": 2}
    Resized("live", Tagger, IDS).check(sizes)


def test_a_number_that_only_sets_a_window_pins_nothing():
    class Enlarging(nn.Module):
        def __init__(self, out_channels=4):
            super().__init__()
            self.conv = nn.Conv2d(3, out_channels, 1)

        def forward(self, x):
            x = self.conv(x)
            return F.interpolate(x, size=[x.size(2) * 2, x.size(3) * 3])

    resized = Resized("traced", Enlarging, IMAGES)
    resized.check({"out_channels": 6})


def test_a_count_of_patches_is_decided_by_the_shapes():
    def make(num_classes=7):
        kind = torchvision.models.VisionTransformer
        model = kind(32, 8, 1, 2, 6, 10, num_classes=num_classes)
        nn.init.normal_(model.heads.head.weight)
        return model

    Resized("traced", make, IMAGES).check({"num_classes": 3})


@pytest.mark.parametrize("way", WAYS[:2])
def test_convolutions(way):
    def make(in_channels=3, mid_channels=6, out_channels=4):
        return nn.Sequential(
            nn.Conv2d(in_channels, mid_channels, 3),
            nn.Conv2d(mid_channels, mid_channels, 3, groups=mid_channels),
            nn.BatchNorm2d(mid_channels),
            nn.MaxPool2d(2),
            nn.ConvTranspose2d(mid_channels, out_channels, 2),
        )

    sizes = {"in_channels": 1, "mid_channels": 5, "out_channels": 2}
    Resized(way, make, IMAGES).check(sizes, x=IMAGES[:, :1].clone())


class Attending(nn.Module):
    def __init__(self, hidden_size=30, num_heads=5):
        super().__init__()
        self.embed = nn.Linear(7, hidden_size)
        self.attention = nn.MultiheadAttention(hidden_size, num_heads)
        self.head = nn.Linear(hidden_size, 3)

    def forward(self, x):
        x = self.embed(x)
        return self.head(x + self.attention(x, x, x, need_weights=False)[0])


@pytest.mark.parametrize("way", WAYS)
def test_torchs_own_attention(way):
    resized = Resized(way, Attending, torch.randn(4, 2, 7))
    resized.check({"hidden_size": 20, "num_heads": 2})


def test_a_multiple_of_a_size_does_not_take_its_name():
    class Packed(nn.Module):
        def __init__(self, hidden_size=6):
            super().__init__()
            self.up = nn.Linear(2 * hidden_size, 3 * hidden_size)
            self.down = nn.Linear(hidden_size, hidden_size)

        def forward(self, x):
            a, b, c = self.up(torch.cat([x, x], 1)).chunk(3, 1)
            return x + self.down(a * b * c + x)

    resized = Resized("traced", Packed, torch.randn(2, 6))
    assert resized.arguments == {"hidden_size": 6}
    resized.check({"hidden_size": 5}, x=torch.randn(2, 5))


def test_a_branch_for_another_rank_ties_nothing():
    def make(mid_channels=5, out_channels=10):
        return nn.Sequential(
            nn.Conv2d(3, mid_channels, 1),
            nn.InstanceNorm2d(mid_channels, affine=True, track_running_stats=True),
            nn.Conv2d(mid_channels, out_channels, 1),
            nn.InstanceNorm2d(out_channels, affine=True, track_running_stats=True),
        )

    Resized("scripted", make, IMAGES).check({"mid_channels": 7, "out_channels": 2})


class Configured(nn.Module):
    def __init__(self, config, number):
        super().__init__()
        self.config = config
        self.first = nn.Linear(5, config.hidden_size)
        self.gate_up = nn.Linear(config.hidden_size, 2 * config.intermediate_size)
        self.down = nn.Linear(config.intermediate_size, config.num_labels)
        self.scale = config.hidden_size / 12
        self.other = number / 12

    def forward(self, x):
        gate, up = self.gate_up(self.scaled(self.first(x))).chunk(2, -1)
        return self.down(gate * up)

    def scaled(self, x):
        return x * self.scale


def configured(kind, **changes):
    sizes = dict(hidden_size=36, intermediate_size=11, num_labels=7) | changes
    return kind(SimpleNamespace(**sizes), sizes["num_labels"])


def test_a_computed_number_pins_only_the_settings_that_it_came_from():
    resized = Resized("live", partial(configured, Configured), torch.randn(2, 5))
    assert resized.arguments == {
        "in_features": 5,
        "intermediate_size": 11,
        "num_labels": 7,
    }
    resized.check({"intermediate_size": 13, "num_labels": 3})


class FromArgument(Configured):
    def scaled(self, x):
        return x * self.other


def set_again(**changes):
    model = configured(Configured, **changes)
    model.scale = model.config.num_labels / 12
    return model


@pytest.mark.parametrize("make", [partial(configured, FromArgument), set_again])
def test_a_number_that_no_setting_gives_pins_all(make):
    assert Resized("live", make, torch.randn(2, 5)).arguments == {}


def test_heads_that_two_parts_share_have_the_name_of_neither():
    class Attending(nn.Module):
        def __init__(self, config, heads):
            super().__init__()
            self.linear, self.heads = nn.Linear(config.d_model, config.d_model), heads

        def forward(self, x):
            q = self.linear(x).view(*x.shape[:2], self.heads, -1).transpose(1, 2)
            return F.scaled_dot_product_attention(q, q, q).transpose(1, 2).flatten(2)

    class Both(nn.Module):
        def __init__(self, heads=3):
            super().__init__()
            self.config = SimpleNamespace(
                d_model=24, encoder_heads=heads, decoder_heads=heads
            )
            self.encoder, self.decoder = (Attending(self.config, heads) for _ in "ab")

        def forward(self, x):
            return self.decoder(self.encoder(x))

    resized = Resized(
        "live", lambda heads=3: nn.Sequential(Both(heads)), torch.randn(2, 5, 24)
    )
    assert not [name for name in resized.arguments if "coder" in name]
    (heads,) = (name for name in resized.arguments if "heads" in name)
    resized.check({"heads": 4}, {heads: 4})


class Measuring(nn.Module):
    def __init__(self, hidden_size=7, num_classes=3):
        super().__init__()
        self.first = nn.Linear(5, hidden_size)
        self.head = nn.Linear(hidden_size, num_classes)

    def forward(self, x):
        x = self.first(x)
        both = torch.cat([x, x.sin()], 1)
        width = both.size(-1)
        return self.head(x) * both.sum(1, keepdim=True) / (width - 3)


def test_a_number_that_is_read_from_a_tensor_pins_what_that_axis_follows():
    resized = Resized("live", Measuring, torch.randn(2, 5))
    assert resized.arguments == {"in_features": 5, "num_classes": 3}
    resized.check({"num_classes": 4})


@pytest.mark.parametrize(
    "family, fixed, changed",
    [
        ("Llama", {"head_dim": 8}, {"hidden_size": 36}),
        ("Phi", {"partial_rotary_factor": 0.5}, {"intermediate_size": 9}),
        ("GPTNeoX", {}, {"num_attention_heads": 5, "hidden_size": 40}),
        ("Mixtral", {"num_local_experts": 5, "head_dim": 8}, {"vocab_size": 23}),
    ],
)
def test_a_decoder_inside_a_wrapper(family, fixed, changed):
    class Wrapper(nn.Module):
        def __init__(self, **sizes):
            super().__init__()
            usual = dict(vocab_size=21, hidden_size=24, intermediate_size=12)
            heads = dict(num_attention_heads=3, num_key_value_heads=3)
            config = getattr(transformers, f"{family}Config")(
                **usual | heads | fixed | sizes, num_hidden_layers=1, use_cache=False
            )
            self.model = transformers.AutoModel.from_config(config)

        def forward(self, ids):
            return self.model(ids).last_hidden_state

    resized = Resized("live", Wrapper, IDS)
    name, *_ = changed  # the others follow from it
    resized.check(changed, {name: changed[name]})
    code = (resized.folder / "model.py").read_text()
    assert "Norm(num_attention_heads" not in code and "Norm(8 *" not in code


class Autoencoder(nn.Module):
    def __init__(self, embed_dim=6, hidden_dim=9, latent_dim=4):
        super().__init__()
        self.embed = nn.Embedding(20, embed_dim)
        self.gru = nn.GRU(embed_dim, hidden_dim)
        self.narrow = nn.Linear(hidden_dim, out_features=latent_dim)
        self.widen = nn.Sequential(
            nn.Linear(latent_dim, hidden_dim), nn.Tanh(), nn.Linear(hidden_dim, 1)
        )

    def forward(self, ids):
        return self.widen(self.narrow(self.gru(self.embed(ids))[0]))


def test_a_constructors_names_are_found_in_the_layers_that_kept_them():
    sizes = {"embed_dim": 3, "hidden_dim": 5, "latent_dim": 2}
    Resized("live", Autoencoder, IDS).check(sizes)
