"""Half-precision and narrow-integer models, as they are and with --dtype float32."""

import copy

import pytest
import torch
import torch.nn.functional as F
from support.command_line import converted, x2gen
from support.conversions import (
    assert_same,
    import_package,
    save,
    scripted,
    to_paddle,
    traced,
)
from support.tensor_formulas import check_all, check_formulas
from torch import nn

halves = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)


class Vision(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 4, 3, padding=1),
            nn.BatchNorm2d(4),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
            nn.Upsample(scale_factor=2.0, mode="bilinear"),
            nn.GroupNorm(2, 4),
            nn.Hardswish(),
            nn.ConvTranspose2d(4, 4, 2),
            nn.AdaptiveAvgPool2d(2),
        )
        self.head = nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(32, 5))
        self.register_buffer("mean", torch.rand(3, 1, 1))

    def forward(self, x):
        x = self.body(F.pad((x - self.mean) / 0.5, [1, 1, 0, 0], mode="reflect"))
        x += 1
        x[:, 0] *= 2
        return self.head(torch.cat([x, x.flip(1)], 1)).softmax(-1)


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.norm = nn.Embedding(9, 8), nn.LayerNorm(8)
        self.lstm = nn.LSTM(8, 8, batch_first=True)
        self.block = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
        self.gain = nn.Parameter(torch.rand(8))

    def forward(self, ids):
        x = self.block(self.lstm(self.norm(self.words(ids)))[0])
        wide = x.float()
        x = self.gain * (wide * wide.pow(2).mean(-1, True).rsqrt()).to(x.dtype)
        scores = (x @ x.transpose(1, 2)).masked_fill((ids == 0)[:, None], -1e4)
        x = F.scaled_dot_product_attention(x, x, x) + scores.softmax(-1) @ x / 4
        return F.gelu(x).sum(1) + torch.zeros(8, dtype=x.dtype)


def example(kind, dtype):
    return (
        torch.randint(9, (2, 5)) if kind is Text else torch.randn(2, 3, 8, 6).to(dtype)
    )


@halves
@pytest.mark.parametrize("convert", [scripted, traced])
@pytest.mark.parametrize("kind", [Vision, Text])
def test_a_half_precision_model(kind, convert, dtype):
    result = convert(kind().eval().to(dtype), (example(kind, dtype),))
    stored = {str(t.dtype) for t in result.model.parameters()}
    assert stored == {str(dtype).replace("torch", "paddle")}


@halves
@pytest.mark.parametrize("is_traced", [False, True])
@pytest.mark.parametrize("kind", [Vision, Text])
def test_as_float32(kind, is_traced, dtype):
    model, x = kind().eval().to(dtype), example(kind, dtype)
    path = save(model, (x,) if is_traced else None)
    flags = ["--input", "x".join(map(str, x.shape))]
    assert converted(path, "--dtype", "float32", *flags)["ok"]
    package = path.with_name("package")
    assert "float16" not in (package / "model.py").read_text()
    x = x.float() if x.is_floating_point() else x
    got = import_package(package).load()(to_paddle(x))
    assert_same(got, copy.deepcopy(model).float()(x))


@halves
def test_as_float32_without_weights(dtype):
    class Casts(nn.Module):
        def forward(self, x):
            return x.half().exp(), x.to(torch.bfloat16) * 3, x + 1

    path = save(Casts(), (torch.randn(2, 3).to(dtype),))
    assert converted(path)["ok"]
    assert converted(path, "--dtype", "float32")["ok"]
    x2gen("verify", path, path.with_name("package"))


INTEGER_FORMULAS = """
    a + b; a - b; a * b; a + 100; 3 - a; a * 0.5; a / b.clamp(min=1); a // 3; -a
    a > b; a == 5; a & b; a >> 1; ~a; a.clamp(2, 90); torch.maximum(a, b)
    torch.where(a > b, a, b); a.masked_fill(a > b, 1); a.sum(); a.max(); a.argmax(1)
    a.cumsum(0); a.t().flip(0); torch.cat([a, b]); a[:, 1:]; a[a > b]; a.float() / 255
    a.sort(1)[0]; torch.nn.functional.pad(a, [1, 1]); a.repeat(2, 1); a.pow(2); a.relu()
"""


@pytest.mark.parametrize(
    "code, dtype", list(enumerate([torch.uint8, torch.int8, torch.int16]))
)
@pytest.mark.parametrize("is_known", [False, True])
def test_narrow_integers(is_known, code, dtype):
    a, b = (torch.randint(-200, 200, (3, 4)).to(dtype) for _ in "ab")
    casts = f"a = a.to({code})\n b = b.to({code})\n " * is_known
    formulas = INTEGER_FORMULAS + "a % 7; a.abs()"
    check_all(formulas, [(a, b)], "a, b", prologue=casts)


HALF_FORMULAS = """
    a + b; a * 2; a / b; a - 1; a.exp(); a.sigmoid(); a.relu(); a.softmax(1); a @ b.t()
    a.sum(1); a.mean(); a.max(); a > b; torch.where(a > b, a, b); a.clamp(0, 1); a.abs()
    torch.cat([a, b]); a.t().flip(0); a[a > b]; a.pow(2); a.argmax(1); a + b.float()
    a.clone().mul_(2); a.sum(1, dtype=torch.float32); torch.zeros_like(a); a.t().reshape(-1)
"""


@halves
def test_half_precision_formulas(dtype):
    a, b = (torch.randn(3, 4).to(dtype) for _ in "ab")
    cast = f"b = b.to({5 if dtype == torch.float16 else 15})\n "
    assert not check_formulas(HALF_FORMULAS, [(a, b)], "a, b", cast, tolerance=1e-4)


def test_a_model_that_takes_and_gives_bytes():
    class Filter(nn.Conv2d):
        def forward(self, image):
            x = super().forward(image.permute(0, 3, 1, 2).float() / 255).sigmoid()
            return 255 - (x * 8).round().to(torch.uint8).permute(0, 2, 3, 1) * 31

    image = torch.randint(256, (1, 5, 5, 3), dtype=torch.uint8)
    report = converted(save(Filter(3, 3, 1), (image,)))
    assert report["ok"] and "uint8" in report["inputs"][0]
