"""`nn.MultiheadAttention` is one operator again, from whatever only recorded its steps."""

import paddle
import pytest
import torch
from support.conversions import assert_same, scripted, to_paddle, traced
from support.gradients import same_backward
from support.live import convert_live, live
from support.torch_export import Model, exported
from torch import nn

import x2gen

each_way = pytest.mark.parametrize("convert", [traced, exported, live])
FUSED = "ops.multi_head_attention("
LATER = torch.ones(5, 5).triu(1).bool()
PADDING = torch.tensor([[0, 0, 0, 0, 1], [0, 0, 0, 1, 1], [0] * 5]).bool()


def attention(heads=2, **options):
    layer = nn.MultiheadAttention(6, heads, **options)
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.5)
    return layer


def calling(call, layer):
    return Model(lambda self, *args: call(self.layer, *args), layer=layer).eval()


def randn(*shapes):
    return tuple(torch.randn(shape) for shape in shapes)


CASES = {
    "itself": ({}, lambda f, x: f(x, x, x)[0], randn((5, 3, 6))),
    "weights first": (
        {"batch_first": True, "bias": False},
        lambda f, x, y: f(x, y, y)[::-1],
        randn((3, 2, 6), (3, 5, 6)),
    ),
    "weights of each head": (
        {"kdim": 4, "vdim": 7},
        lambda f, x, y, z: f(x, y, z, average_attn_weights=False),
        randn((2, 3, 6), (5, 3, 4), (5, 3, 7)),
    ),
    "both masks": (
        {"batch_first": True},
        lambda f, a, b, x, y: f(y, y, x, a, False, b)[0],
        (PADDING, LATER, *randn((3, 5, 6), (3, 5, 6))),
    ),
    "a mask for each head": (
        {},
        lambda f, x, mask: f(x, x, x, attn_mask=mask, need_weights=False)[0],
        randn((5, 3, 6), (6, 5, 5)),
    ),
    "causal": (
        {},
        lambda f, x, mask: f(x, x, x, None, False, mask, is_causal=True)[0],
        (*randn((5, 3, 6)), LATER),
    ),
    "no batch": (
        {"batch_first": True},
        lambda f, x, padding: f(x, x, x, padding),
        (*randn((5, 6)), PADDING[1]),
    ),
    "one head": (
        {"heads": 1},
        lambda f, x, mask: f(x, x, x, attn_mask=mask)[0],
        (*randn((5, 1, 6)), LATER),
    ),
    "two calls": (
        {"heads": 6},
        lambda f, x, y: f(f(x, x, x, need_weights=False)[0], y, y)[0],
        randn((1, 3, 6), (5, 3, 6)),
    ),
}


@each_way
@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients(convert, case):
    options, call, example = CASES[case]
    model = calling(call, attention(**options))
    converted = convert(model, example)
    assert converted.code.count(FUSED) == 1 and "reshape" not in converted.code
    same_backward(converted, *example, original=model)


@each_way
@pytest.mark.parametrize("need_weights", [False, True])
def test_a_query_without_keys(convert, need_weights):
    model = calling(lambda f, x, p: f(x, x, x, p, need_weights)[0], attention())
    (x,) = randn((5, 3, 6))
    convert(model, (x, PADDING), (x, PADDING | PADDING[:, :1].logical_not()))


@pytest.mark.parametrize(
    "name, mask", [("attn_mask", LATER), ("key_padding_mask", PADDING)]
)
def test_a_trace_with_a_float_mask_rejects_a_boolean_one(name, mask):
    """PyTorch would attend to the keys that such a mask hides from the module."""

    def call(f, x, given):
        return f(x, x, x, need_weights=False, **{name: given})[0]

    x, model = torch.randn(5, 3, 6), calling(call, attention())
    converted = traced(model, (x, mask * -9.0))
    with pytest.raises(TypeError, match="traced with a float mask"):
        converted.model(*to_paddle((x, mask)))
    assert "float_mask" not in live(model, (x, mask * -9.0)).code


@pytest.mark.parametrize("convert", [traced, live])
def test_other_sizes(convert):
    model = calling(lambda f, x, p: f(x, x, x, p), attention(batch_first=True))
    x = torch.randn(3, 5, 6)
    convert(
        model, (x, PADDING), (x[:1, ::2], PADDING[:1, ::2]), (x[:, :1], PADDING[:, :1])
    )


@each_way
@pytest.mark.parametrize(
    "before, after",
    [
        (lambda x: x.transpose(0, 1), lambda x: x),
        (lambda x: x, lambda x: x.transpose(0, 1)),
        (lambda x: x, lambda x: x.view(-1, 6)),
        (lambda x: x.view(3, 5, 6), lambda x: x.view(5, 3, 6)),
    ],
)
def test_a_hook_is_not_lost(convert, before, after):
    layer = attention()
    layer.register_forward_pre_hook(lambda _, args: tuple(map(before, args)))
    layer.register_forward_hook(lambda _, args, out: (after(out[0]), out[1]))
    convert(calling(lambda f, x: f(x, x, x)[0], layer), randn((5, 3, 6)))


@each_way
@pytest.mark.parametrize(
    "options", [{"heads": 1}, {"add_bias_kv": True}, {"add_zero_attn": True}]
)
@pytest.mark.parametrize("batch", [1, 3])
def test_what_may_stay_spelled_out(convert, options, batch):
    model = calling(lambda f, x, p: f(x, x, x, p, False)[0], attention(**options))
    convert(model, (*randn((5, batch, 6)), PADDING[:batch]))


@pytest.mark.parametrize("need_weights", [False, True])
def test_dropout_follows_the_mode_of_a_live_module(need_weights):
    layer = attention(dropout=0.5)
    model = calling(lambda f, x: f(x, x, x, need_weights=need_weights)[0], layer)
    example = randn((5, 3, 6))
    converted = convert_live(model, example).check(example)
    assert FUSED in converted.code
    converted.model.train()
    first, second = (converted.model(*to_paddle(example)) for _ in range(2))
    assert not paddle.allclose(first, second)


@each_way
def test_a_whole_transformer_has_one_class_for_its_attention(convert):
    net = nn.Transformer(6, 2, 2, 2, 8, batch_first=True)
    model = calling(
        lambda f, x, y, mask: f(x, y, tgt_mask=mask, tgt_is_causal=True), net
    )
    example = (*randn((3, 4, 6), (3, 5, 6)), LATER)
    converted = convert(model, example)
    assert converted.code.count(FUSED) == 1
    assert_same(converted.model(*to_paddle(example)), model(*example))


class Attended(nn.Module):
    def __init__(self, batch_first):
        super().__init__()
        self.layer = attention(batch_first=batch_first)

    def forward(self, x):
        return self.layer(x, x, x)[0]


class Recurred(nn.Module):
    def __init__(self, batch_first):
        super().__init__()
        self.layer = nn.GRU(6, 6, batch_first=batch_first)

    def forward(self, x):
        return self.layer(x)[0] * 2


class Writing(nn.Sequential):
    """With the batch first, PyTorch's result is transposed, so `contiguous` copies it."""

    def forward(self, x):
        y = self[0](x)
        packed = y.contiguous()
        y += 1
        return packed, y


@pytest.mark.filterwarnings("ignore:The tensor attributes")
@pytest.mark.parametrize("convert", [scripted, traced, exported])
@pytest.mark.parametrize("make", [Attended, Recurred])
def test_a_write_that_shows_the_layout_is_never_wrong(convert, make):
    example = randn((5, 3, 6))
    convert(Writing(make(False)).eval(), example)
    try:
        convert(Writing(make(True)).eval(), example)
    except x2gen.ConversionError as error:
        assert "memory layout" in str(error)
