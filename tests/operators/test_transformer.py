import paddle
import pytest
import torch
from support.conversions import (
    assert_same,
    convert_file,
    save,
    scripted,
    to_paddle,
    traced,
)
from torch import nn

from x2gen.optimizer.library import inlining

PADDING = torch.tensor([[0, 0, 0, 1], [0, 0, 1, 1]]).bool()
CAUSAL = torch.ones(4, 4).triu(1).bool()


def with_biases(module):
    for name, parameter in module.named_parameters():
        if name.endswith("bias"):
            nn.init.normal_(parameter)
    return module.eval()


def encoder(**options):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options)
    return with_biases(nn.TransformerEncoder(layer, 2, nn.LayerNorm(8)))


@pytest.mark.parametrize(
    "options",
    [
        {"batch_first": True},
        {"add_bias_kv": True, "add_zero_attn": True},
        {"kdim": 3, "vdim": 5},
    ],
)
def test_scripted_multihead_attention(options):
    layer = with_biases(nn.MultiheadAttention(8, 2, **options))
    sizes = 8, layer.kdim, layer.vdim
    lone = [torch.randn(4, size) for size in sizes]
    batch = [torch.stack([x, x.flip(0)], int(not layer.batch_first)) for x in lone]
    converted = scripted(
        layer,
        (*batch,),
        (*batch, PADDING, True, CAUSAL, False),
        (*batch, torch.randn(2, 4), False, torch.randn(4, 4, 4)),
        (*batch, None, False, CAUSAL, True, True),
        (*lone, PADDING[0], True, torch.rand(2, 4, 4) > 2),
    )
    assert len(converted.code.splitlines()) < 80


@pytest.mark.parametrize("convert", [scripted, traced])
def test_an_encoder_layer_reads_as_its_parts(convert):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    code = convert(layer, (torch.randn(2, 4, 8),)).code
    assert code.count("class ") == 2
    assert convert is traced or ("batch_first=True" in code and "transpose" not in code)


def test_scripted_encoder_gives_zeros_at_padding_only_in_inference():
    x = torch.randn(2, 4, 8)
    converted = scripted(
        encoder(),
        (x,),
        (x, None, PADDING),
        (x, None, PADDING.roll(-1, 1)),
        (x, CAUSAL, PADDING),
        (x[0], None, PADDING[0]),
    )
    assert len(converted.code.splitlines()) < 160
    got = converted.model(to_paddle(x), None, to_paddle(PADDING))
    assert_same(got, converted.reference(x, None, PADDING))


class TwoEncoders(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = encoder(), encoder()
        self.second.mask_check = False

    def forward(self, x, padding: torch.Tensor | None):
        y = self.first(x, src_key_padding_mask=padding)
        return y, self.second(y, src_key_padding_mask=padding)


def test_frozen_encoders_with_padding():
    frozen = torch.jit.freeze(torch.jit.script(TwoEncoders().eval()))
    x, with_gap = (
        torch.randn(2, 4, 8),
        torch.tensor([[0, 1, 0, 1], [0, 0, 0, 0]]).bool(),
    )
    scripted(frozen, (x, PADDING), (x, None), (x, with_gap))


def test_files_that_have_no_switch_for_the_fast_path(monkeypatch):
    switch = "torch.backends.mha.get_fastpath_enabled"
    monkeypatch.delitem(inlining._KNOWN_RESULTS, switch)
    code = scripted(encoder(), (torch.randn(2, 4, 8), None, PADDING)).code
    assert "fast_path" not in code


def test_scripted_transformer():
    model = with_biases(nn.Transformer(8, 2, 1, 1, 16, norm_first=True))
    x, y = torch.randn(2, 4, 2, 8)
    scripted(model, (x, y), (x, y, None, CAUSAL, None, PADDING, PADDING, PADDING))


class Fused(nn.Module):
    def __init__(self):
        super().__init__()
        self.nested = encoder()
        self.dense = encoder(norm_first=True, activation="gelu")
        self.attention = with_biases(nn.MultiheadAttention(8, 2, batch_first=True))

    def forward(self, x, padding, mask):
        return (
            self.nested(x, src_key_padding_mask=padding),
            self.dense(x, src_key_padding_mask=padding),
            self.dense(x, mask, padding, is_causal=False),
            self.attention(x, x, x, padding),
            self.attention(x, x, x, attn_mask=mask, average_attn_weights=False),
            self.attention(x, x, x, need_weights=False)[0],
        )


def test_traces_of_the_fused_kernels():
    first = torch.randn(2, 4, 8), PADDING, CAUSAL
    second = torch.randn(1, 3, 8), PADDING[1:, :3], CAUSAL[:3, :3]
    with torch.no_grad():
        code = traced(Fused().eval(), first, second).code
    assert all(name in code for name in ("Ragged", "encoder_layer", "fused_attention"))


@pytest.mark.parametrize("is_traced", [False, True])
def test_static_graph(is_traced):
    x = torch.randn(2, 4, 8)
    with torch.no_grad():
        converted = convert_file(save(encoder(), (x,) if is_traced else None))
    spec = [paddle.static.InputSpec([None, None, 8])]
    static = paddle.jit.to_static(converted.model, input_spec=spec, full_graph=True)
    assert_same(static(to_paddle(x)), converted.reference(x))
