import numpy as np
import paddle
import pytest
import torch
import torch.nn.functional as F
import torchvision
from support.command_line import x2gen
from support.conversions import (
    assert_same,
    convert_file,
    new_folder,
    save,
    scripted,
    to_paddle,
    traced,
)
from torch import nn
from torch.ao import quantization
from torch.ao.nn import quantized
from torch.ao.quantization import quantize_fx

from x2gen import ConversionError

both = pytest.mark.parametrize("convert", [scripted, traced])


@pytest.fixture(autouse=True)
def engine():
    """Sums in fbgemm's kernels are exact for 7-bit activations, on any x86 CPU."""
    engines, before = torch.backends.quantized, torch.backends.quantized.engine
    if "fbgemm" not in engines.supported_engines:
        pytest.skip("this build of torch has no fbgemm")
    engines.engine = "fbgemm"
    yield
    engines.engine = before


def calibrated(model, x, qconfig=None):
    model.qconfig = qconfig or quantization.QConfig(
        quantization.default_observer, quantization.default_per_channel_weight_observer
    )
    prepared = quantization.prepare(model.eval())
    prepared(x)
    converted = quantization.convert(prepared)
    # As PyTorch leaves them, it cannot run the layer in a script.
    for norm in converted.modules():
        if isinstance(norm, quantized.BatchNorm2d):
            norm.scale, norm.zero_point = norm.scale[0], norm.zero_point[0]
    return converted


def wrapped(*layers):
    return nn.Sequential(quantization.QuantStub(), *layers, quantization.DeQuantStub())


def steps_apart(converted, x, step):
    got = converted.model(to_paddle(x)).numpy()
    want = converted.reference(x).numpy()
    assert got.shape == want.shape
    return np.round(np.abs(got - want) / step)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(9, 6)
        self.lstm = nn.LSTM(6, 5, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(10, 4)
        self.head = nn.Linear(4, 3, bias=False)

    def forward(self, tokens):
        x, state = self.lstm(self.embedding(tokens))
        return self.head(self.gru(x)[0]), state


@both
@pytest.mark.parametrize("name", ["default_dynamic_qconfig", "float16_dynamic_qconfig"])
def test_dynamic_lstm(convert, name):
    configs = dict.fromkeys((nn.LSTM, nn.GRU, nn.Linear), getattr(quantization, name))
    configs[nn.Embedding] = quantization.float_qparams_weight_only_qconfig
    model = quantization.quantize_dynamic(Tagger().eval(), configs)
    converted = convert(model, (torch.randint(9, (2, 5)),), (torch.randint(9, (3, 1)),))
    assert "forward_" not in converted.code
    assert "quantised" in (converted.folder / "README.md").read_text(encoding="utf-8")


def test_dynamic_linear_on_flat_tiny_and_empty_inputs():
    model = quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 3)))
    x = torch.randn(2, 5, 4)
    inputs = x, x.abs(), -x.abs(), x * 0, x * 1e-4, x[:0], torch.randn(4, 2).t()
    assert "ops.DynamicLinear(4, 3)" in scripted(model, *zip(inputs)).code


def test_dynamic_cells():
    class Cells(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.gru = nn.LSTMCell(3, 4), nn.GRUCell(4, 4)

        def forward(self, x):
            h, c = self.lstm(x, self.lstm(x))
            return self.gru(h, c)

    scripted(quantization.quantize_dynamic(Cells()), (torch.randn(7, 3),))


def test_quantised_embedding_bag():
    class Bags(nn.Module):
        def __init__(self):
            super().__init__()
            self.bags = nn.EmbeddingBag(9, 4, mode="sum", include_last_offset=True)

        def forward(self, tokens, offsets):
            return self.bags(tokens, offsets)

    config = {nn.EmbeddingBag: quantization.float_qparams_weight_only_qconfig}
    model = quantization.quantize_dynamic(Bags(), config)
    traced(model, (torch.randint(9, (6,)), torch.tensor([0, 2, 2, 6])))


def small_mobilenet(x):
    model = torchvision.models.quantization.mobilenet_v2(
        width_mult=0.25,
        num_classes=20,
        inverted_residual_setting=[[1, 16, 1, 1], [6, 24, 2, 2], [6, 64, 3, 2]],
    )
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0  # or random weights would let the signal die out
    model(x)
    model.eval().fuse_model()
    return calibrated(model, x)


@both
def test_mobilenet_v2(convert):
    x = torch.randn(4, 3, 32, 32)
    converted = convert(small_mobilenet(x), (x[:1],), (x[1:, :, :20],))
    assert converted.reference(x).unique().numel() > 20
    assert converted.code.count("\nclass ") <= 6
    assert "x: ops.Quantised" in converted.code and "self.zero_point" in converted.code


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, (3, 1), padding=(1, 0), groups=2)
        self.norm, self.activation = nn.BatchNorm2d(4), nn.Hardswish()
        self.sum, self.product, self.join = (quantized.FloatFunctional() for _ in "abc")

    def forward(self, x):
        y = self.sum.add_relu(x, self.activation(self.norm(self.conv(x))))
        left, right = self.product.mul(y, F.hardsigmoid(x)).chunk(2, 1)
        return self.join.cat([right, left, x[:, :1]], 1)


@both
def test_a_static_network(convert):
    tail = nn.MaxPool2d(2), nn.ReLU6(inplace=True), nn.Flatten(), nn.Dropout()
    x = torch.randn(3, 4, 4, 4) * 3
    model = calibrated(wrapped(Block(), *tail, nn.Linear(20, 3)), x)
    convert(model, (x,), (x[:1].mT,))


def test_frozen_and_static_graph():
    x = torch.randn(3, 4, 4, 4)
    frozen = torch.jit.freeze(torch.jit.script(calibrated(wrapped(Block()), x)))
    converted = scripted(frozen, (x,))
    spec = [paddle.static.InputSpec([None, 4, 4, 4])]
    static = paddle.jit.to_static(converted.model, input_spec=spec, full_graph=True)
    assert_same(static(to_paddle(x)), frozen(x))


def test_graph_mode_quantisation():
    x = torch.randn(3, 2, 4, 4)
    model = nn.Sequential(nn.Conv2d(2, 3, 3), nn.ReLU(), nn.Flatten(), nn.Linear(12, 2))
    mapping = quantization.QConfigMapping().set_global(quantization.default_qconfig)
    prepared = quantize_fx.prepare_fx(model.eval(), mapping, (x,))
    prepared(x)
    scripted(quantize_fx.convert_fx(prepared), (x,))


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Conv1d(4, 2, 3, 2, 1, 2, padding_mode="reflect"), [2, 4, 9]),
        (lambda: nn.Conv3d(4, 2, 2, (1, 2, 1), bias=False), [2, 4, 3, 4, 3]),
        (lambda: nn.ConvTranspose1d(4, 3, 3, 2, 1, 1), [2, 4, 5]),
        (lambda: nn.ConvTranspose2d(4, 6, 3, 2, groups=2), [2, 4, 3, 3]),
        (lambda: nn.LayerNorm(6), [5, 6]),
        (lambda: nn.GroupNorm(2, 4), [2, 4, 6]),
        (lambda: nn.InstanceNorm2d(4, affine=True), [2, 4, 3, 3]),
        (lambda: nn.ELU(0.5), [40]),
        (lambda: nn.LeakyReLU(0.2), [40]),
    ],
)
def test_a_layer_is_within_one_step(make, shape):
    x = torch.randn(shape)
    model = calibrated(wrapped(make()), x, quantization.default_qconfig)
    apart = steps_apart(convert_file(save(model)), x, float(model[1].scale))
    assert apart.max() <= 1
    assert apart.mean() < 0.05


def test_weights_with_a_zero_point():
    weights = quantization.MinMaxObserver.with_args(dtype=torch.qint8)
    config = quantization.QConfig(quantization.default_observer, weights)
    layer, x = nn.Linear(5, 4), torch.randn(6, 5)
    nn.init.uniform_(layer.weight, -0.1, 1)
    assert "int16" in traced(calibrated(wrapped(layer), x, config), (x,)).code


def quantise(x):
    return torch.quantize_per_tensor(x, 0.03125, 101, torch.quint8)


def test_ordinary_operators_on_quantised_tensors():
    def function(x):
        q = quantise(x)
        other = torch.quantize_per_tensor(x, 0.0171, 3, torch.quint8)
        results = [
            *(F.relu(q), F.hardtanh(q), q.clamp(-0.3, 2), F.leaky_relu(q, 0.13)),
            *(torch.sigmoid(q), torch.tanh(q), F.gelu(q), F.threshold(q, 0.5, -1.0)),
            *(F.pad(q, [1, 2], value=0.7), F.interpolate(q, scale_factor=2.0)),
            F.avg_pool2d(q, 3, 1, 1),
            *(q.permute(0, 2, 3, 1).reshape(q.size(0), -1), torch.cat([q, other])),
            *(F.channel_shuffle(q, 2), F.pixel_shuffle(q, 2), q.topk(2)[0]),
        ]
        return [r.dequantize() for r in results], q.int_repr()

    traced(function, (torch.randn(2, 4, 6, 6) * 2,))


def test_averages_are_within_one_step():
    def function(x):
        q = quantise(x)
        results = [F.avg_pool2d(q, 2), F.adaptive_avg_pool2d(q, 2), q.mean(1)]
        results.append(F.interpolate(q, scale_factor=2.0, mode="bilinear"))
        return torch.cat([result.dequantize().flatten() for result in results])

    x = torch.randn(2, 4, 3, 3)
    assert steps_apart(convert_file(save(function)), x, 0.03125).max() <= 1


def test_quantised_tensors_through_control_flow():
    def function(x, count: int):
        q = quantise(x)
        kept = [q]
        for _ in range(count):
            q = torch.ops.quantized.add(q, q, q.q_scale() * 2, q.q_zero_point())
            kept.append(q)
        return torch.ops.quantized.cat(kept, 0, 0.11, 90).dequantize(), q.is_quantized

    scripted(function, (torch.randn(5), 0), (torch.randn(5), 2))


def test_arithmetic_with_a_number_picks_pytorchs_scale():
    def function(x, n: float):
        q = quantise(x)
        results = [
            torch.ops.quantized.add_scalar(q, n),
            torch.ops.quantized.add_scalar_relu(q, torch.tensor(n)),
            torch.ops.quantized.add_scalar_relu(q, n),
            torch.ops.quantized.mul_scalar_relu(q, torch.tensor(n)),
            torch.ops.quantized.add(n, q),
            torch.ops.quantized.mul_scalar(q, n),
            torch.ops.quantized.mul_scalar_relu(q, n),
            torch.ops.quantized.mul_relu(q, n),
        ]
        return [(r.int_repr(), r.q_scale(), r.q_zero_point()) for r in results]

    x = torch.linspace(-30, 30, 41)
    scripted(function, *[(x, n) for n in (0.0, 0.33, -0.71, 3.0, 41.0, -37.3)])


def returned(x):
    return quantise(x)


def untaught(x):
    return quantise(x).max().dequantize()


def mixed(x, flag: bool):
    return F.relu(quantise(x) if flag else x).dequantize()


def given(x):
    return torch.ops.quantized.hardswish(x, 0.1, 3).dequantize()


def signed(x):
    return torch.quantize_per_tensor(x, 0.1, 0, torch.qint8).dequantize()


def into_given(x):
    return torch.ops.quantized.add_scalar_out(
        quantise(x), 3.0, quantise(x)
    ).dequantize()


def overwritten(x):
    q = quantise(x)
    row = torch.ops.quantized.relu6(q[0], True)
    return q.dequantize(), row.dequantize()


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (returned, "returns a quantised tensor"),
        (untaught, "aten::max: it is not supported on a quantised tensor"),
        (mixed, "quantised and ordinary tensors in turn"),
        (given, "must be quantised inside the model"),
        (signed, "only single quint8"),
        (into_given, "this quantised operator is not supported"),
        (overwritten, "writes into a quantised tensor"),
    ],
)
def test_refusals(function, cause):
    with pytest.raises(ConversionError, match=cause):
        convert_file(save(function))


def test_fake_quantisation():
    def function(x, scale, zero_point):
        return (
            torch.fake_quantize_per_tensor_affine(x, 0.1, 3, 0, 15),
            torch.fake_quantize_per_tensor_affine(x, scale[:1], zero_point[:1], -8, 7),
            torch.fake_quantize_per_channel_affine(x, scale, zero_point, 1, -8, 7),
        )

    args = torch.randn(4, 3, 2), torch.rand(3), torch.tensor([0, 2, -1]).int()
    model, ours = traced(function, args).model, to_paddle(args)
    args[0].requires_grad, ours[0].stop_gradient = True, False
    for results in (function(*args), model(*ours)):
        sum(results).sum().backward()
    assert_same(ours[0].grad, args[0].grad)


@pytest.mark.parametrize("is_quantised", [False, True])
def test_a_file_for_the_lite_interpreter(is_quantised):
    x = torch.randn(3, 4, 4, 4)
    model = wrapped(Block()).eval()
    model = torch.jit.script(calibrated(model, x) if is_quantised else model)
    path = new_folder() / "model.ptl"
    model._save_for_lite_interpreter(str(path))
    convert_file(path).check((x,))


@pytest.mark.parametrize("name", ["Tagger", "MobileNetV2"])
def test_the_command_converts_and_verifies(name):
    if name == "Tagger":
        model, spec = quantization.quantize_dynamic(Tagger().eval()), "2x5:int64:0..9"
    else:
        model, spec = small_mobilenet(torch.randn(4, 3, 32, 32)), "1x3x32x32"
    path = save(model)
    result = x2gen("convert", path, "-o", path.with_name("package"), "--input", spec)
    assert "Verified" in result.stdout
