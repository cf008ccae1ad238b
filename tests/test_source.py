"""Generated packages read as source: short, shared, named, and clean."""

import json
import re
import subprocess
import sys

import black
import pytest
import torch
import torchvision
from support.conversions import convert_file, from_python, save, scripted, traced
from torch import nn

from x2gen.writer.formatting import formatted


def assert_clean(converted):
    files = sorted(converted.folder.glob("*.py"))
    for file in files:
        text = file.read_text(encoding="utf-8")
        assert black.format_str(text, mode=black.Mode()) == text, file.name
        assert str(converted.path.parent) not in text and __file__ not in text
    assert not re.search(r"\b[a-z]_?\d{3,}\b", converted.code)
    command = [
        sys.executable,
        "-m",
        "ruff",
        "check",
        "--isolated",
        "--no-cache",
        *files,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    everything = "".join(file.read_text(encoding="utf-8") for file in files)
    for file in files[1:-1]:
        for helper in re.findall(
            r"^(?:def|class) (\w+)", file.read_text("utf-8"), re.M
        ):
            assert (
                len(re.findall(rf"\b{helper}\b", everything)) > 1
            ), f"{helper} is unused"


def images():
    return (torch.randn(1, 3, 32, 32),), (torch.randn(2, 3, 48, 40),)


@pytest.mark.parametrize("convert", [scripted, traced])
def test_resnet18_is_short_and_takes_other_sizes(convert):
    converted = convert(torchvision.models.resnet18().eval(), *images())
    assert converted.code.count("\nclass ") <= 3
    assert len(converted.code.splitlines()) <= 110
    assert_clean(converted)


def test_depth_adds_no_lines():
    model = torchvision.models.ResNet(
        torchvision.models.resnet.Bottleneck, [2, 3, 6, 2]
    )
    assert len(convert_file(save(model.eval(), images()[0])).code.splitlines()) <= 140


def test_dense_layers_share_a_class_although_tracing_unpacks_their_lists():
    model = torchvision.models.DenseNet(4, (3, 2), 8).eval()
    assert traced(model, *images()).code.count("class _DenseLayer") == 1


def test_blocks_with_and_without_an_activation_share_a_class():
    block = torchvision.ops.Conv2dNormActivation
    model = nn.Sequential(block(3, 4), block(4, 5, activation_layer=None)).eval()
    converted = traced(model, *images())
    assert converted.code.count("class Conv2dNormActivation") == 1
    assert "in_channels" in converted.code
    assert_clean(converted)


class Gain(nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, x):
        return x * self.gain


@pytest.mark.parametrize("convert", [scripted, traced])
def test_shared_classes_tell_one_from_one_point_zero(convert):
    class Gains(nn.Module):
        def __init__(self):
            super().__init__()
            self.gains = nn.ModuleList([Gain(1), Gain(1.0), Gain(3)])

        def forward(self, x):
            return [gain(x) for gain in self.gains]

    assert_clean(convert(Gains(), (torch.arange(3),), (torch.randn(2),)))


def test_source_names_come_back():
    def attend(query, memory, x1: int):
        scores = query @ memory.t()
        if x1 > 0:
            scores = scores / x1
        weights = scores.softmax(-1)
        return weights @ memory, weights

    code = scripted(attend, (torch.randn(2, 3), torch.randn(4, 3), 2)).code
    assigned = set(re.findall(r"^ +(\w+) = ", code, re.M))
    assert assigned == {"scores", "weights"} and "x1: int" in code


def test_the_same_file_gives_the_same_bytes():
    path = save(nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), Gain(2.0)))
    first, second = (convert_file(path).folder for _ in range(2))
    names = [*json.loads((first / "x2gen.json").read_text())["files"], "x2gen.json"]
    assert all((first / n).read_bytes() == (second / n).read_bytes() for n in names)


@pytest.mark.parametrize(
    "line",
    [
        "a, b = f(x, 'y', n=1e-05)[0]",
        "a = x ** 2 + 1e+20",
        "a = x[self.n:]",
        "a = x[..., None, :2] + y[:, -n:, ::2]",
        "return x[n + 1:], y[:n - 1, 0], z[f(a, b):c]",
        "a = f((x,), '')",
        "self.register_buffer('w_2', paddle.zeros([1, 8]))",
        "self.f('a', (1,), x[1:], 2 ** y)",
        "a = 'it\\'s' + \"_settled0\"",
        "a = " + " + ".join(["word"] * 14),
    ],
)
def test_formatting_gives_what_black_gives(line):
    text = f"def f():\n    {line}\n    b = a\n    if b:\n        {line}\n    c = b\n"
    assert formatted(text) == black.format_str(text, mode=black.Mode())


def test_detours_of_a_script_are_shortened():
    function = from_python("""
def f(x: Tensor, y: Tensor, flag: bool):
    assert x.data.dim() == 1, "rank " + str(y.dim()) + " and " + str(x.dim())
    wraps, plain = 1.0 - x, 1 - x
    real = x.float()
    unit = real / real.norm().expand_as(real)
    loss = torch.nn.functional.l1_loss(x.float(), y.float())
    if flag is True:
        return torch.cat([x] + [x, x]), wraps, plain, unit, loss
    return x, wraps, plain, unit, loss
""")
    kinds = torch.uint8, torch.int64, torch.float16, torch.float32
    pairs = [(torch.tensor([3, 0, 200]).to(k), torch.tensor(0.5)) for k in kinds]
    code = scripted(
        function, *((*p, flag) for p in pairs for flag in (True, False))
    ).code
    assert "1 - x" in code and "-x + 1.0" in code and "[x, x, x]" in code
    assert not re.search("expand|detach|rejoined|broadcast|== True", code)


def test_a_broadcast_that_decides_the_dtype_stays():
    def f(x, y):
        return x * y.expand_as(x), torch.nn.functional.mse_loss(x, y)

    scripted(f, (torch.rand(3), torch.tensor(0.1, dtype=torch.float64)))


def test_a_trace_joins_what_it_split_and_has_short_numbers():
    def f(x):
        heads = torch.cat(x.split(2, dim=1)) / 512**0.5
        return (heads.abs() ** (1 / 3)).masked_fill(heads < 0, -1e9) * 32**-0.5

    made = traced(f, (torch.randn(2, 6),), (torch.randn(3, 6),))
    assert_clean(made)
    assert "part" not in made.code and not re.search(r"\d{6}", made.code)


def test_a_long_chain_is_parted_between_its_calls():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.projection_of_the_hidden_states = nn.Linear(4, 4)

        def forward(self, hidden_states):
            hidden_states = self.projection_of_the_hidden_states(hidden_states)
            return hidden_states.reshape(-1, 2, 1, 2, 1).transpose(1, 2).flatten(2)

    code = traced(Model(), (torch.randn(3, 4),)).code
    assert not re.search(r"\.(reshape|transpose|flatten)\(\n", code)


def test_a_nested_result_is_unpacked_at_once_and_a_default_is_left_out():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(2, 2)

        def forward(self, x):
            out, (h, c) = self.lstm(x)
            return nn.functional.elu(out) + h * c

    code = scripted(Model(), (torch.randn(3, 1, 2),)).code
    assert "out, (h, c) = self.lstm(x)" in code and "ops.elu(out)" in code


def test_optional_bounds_are_passed_on_and_signs_are_not_doubled():
    function = from_python("""
def f(x: Tensor, low: Optional[Tensor], high: Optional[Tensor]):
    return torch.clamp(x.float(), low, high).float(), x + -3, x * 0.5 - -1.5
""")
    x, bound = torch.tensor([1, 200], dtype=torch.uint8), torch.tensor([2.5]).double()
    made = scripted(function, (x, bound, None), (x, None, bound), (x, bound, bound))
    assert made.code.count("ops.clamp") == 1 and "x - 3" in made.code
    assert "+ 1.5" in made.code


def test_the_three_parts_of_an_attention_are_named_for_their_use():
    def attend(parts):
        scores = parts[2] @ parts[0].transpose(0, 1)
        return scores.softmax(-1) @ parts[1]

    code = traced(lambda x: attend(x.chunk(3, 1)), (torch.randn(2, 6),)).code
    assert "key, value, query = " in code
