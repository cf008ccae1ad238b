"""Code that changes nothing is left out, but only where nothing can tell."""

import itertools
import math

import paddle
import pytest
import torch
from support.conversions import (
    assert_same,
    from_text,
    import_package,
    new_folder,
    scripted,
    to_paddle,
    traced,
)
from support.tensor_formulas import DTYPES, check_all, layouts, methods, split
from torch import nn

import x2gen

FLOAT, LONG = "b = a.to(6).cos()\n ", "b = a.to(4) + 2\n "


def last_lines(bodies, parameters="a"):
    code = methods(bodies, parameters).code
    return [
        part.strip().splitlines()[-1].strip() for part in code.split("    def ")[1:]
    ]


@pytest.mark.parametrize(
    "prologue, text",
    [
        (FLOAT, "b * 1.0; b + 0; 1 * b; b / 1; b - 0.0; b ** 1; b.view(b.size())"),
        (LONG, "b + 0; b // 1; b * 1; torch.div(b, 1, rounding_mode='trunc')"),
        ("b = a > 0\n ", "torch.ones([], dtype=11) & b; b.expand_as(b)"),
        ("b = a.numel()\n ", "b // 1; 1 * b; 0 + b"),
    ],
)
def test_what_only_copies_is_left_out(prologue, text):
    bodies = [f"{prologue}return {formula}" for formula in ["b", *split(text)]]
    plain, *others = last_lines(bodies)
    assert others == [plain] * len(others)


def test_padding_by_nothing_is_left_out():
    def body(x):
        return torch.nn.functional.pad(x.cos(), [0, 0, 0, 0], "reflect").sin()

    assert "pad(" not in scripted(body, (torch.randn(2, 3, 4),)).code


def test_a_neutral_number_still_promotes_and_rounds():
    text = """
        a * 1.0; a + 0; a / 1; a // 1; a ** 1.0; (a > 0) * 1.0; (a > 0) + 0; a & True
        (a.to(6) / 2) // 1; (a.to(4) + 1) / 1; 1 / (a.to(6).floor() + 0)
    """
    calls = [(x,) for dtype in DTYPES for x in layouts(dtype)]
    check_all(text, [*calls, (torch.tensor([-0.0, 0.0]),)])


@pytest.mark.parametrize(
    "body",
    [
        "y = x * 1.0\n y[0] = 5\n return x + y",
        "y = x * 1.0\n x[0] = 5\n return x + y",
        "y = (x + 0).t()\n y.add_(1)\n return x * 2",
    ],
)
def test_a_copy_stays_apart_from_writes(body):
    scripted(from_text(f"def f(a):\n x = a.to(6)\n {body}"), (torch.ones(2, 2),))


def test_a_write_elsewhere_keeps_no_copy():
    text = """def f(a):
 x = a.to(6)
 table = x.sin()
 table[0] = 5
 y = x.cos() * 1.0
 y[0] = 2
 return (x * 1.0).tanh() + table + y"""
    assert "1.0" not in scripted(from_text(text), (torch.ones(2, 2),)).code


def test_a_copy_shields_a_result_that_the_backward_pass_needs():
    text = "def f(a):\n y = a.to(6).sigmoid() * 1.0\n y[0] = 2\n return y"
    x = paddle.to_tensor([0.0, 0.0], stop_gradient=False)
    scripted(from_text(text)).model(x).sum().backward()
    assert x.grad.tolist() == [0.0, 0.25]


def test_a_result_is_no_input_and_no_other_result():
    text = "def f(a):\n x = a.to(6)\n y = x.cos()\n return x * 1.0, y, y * 1.0"
    x = paddle.ones([2])
    results = scripted(from_text(text)).model(x)
    assert len({tensor.data_ptr() for tensor in (x, *results)}) == 4


def test_a_copy_without_gradients_stays():
    class Cut(nn.Module):
        def forward(self, x):
            x = x.float()
            with torch.no_grad():
                y = x * 1.0
            return (x * y).sum()

    x = paddle.to_tensor([3.0], stop_gradient=False)
    scripted(Cut()).model(x).backward()
    assert x.grad.tolist() == [3.0]


class Scaled(nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.linear, self.scale = nn.Linear(2, 2), scale

    def forward(self, x):
        return self.linear(x) * self.scale


def test_instances_still_share_their_class():
    code = traced(nn.Sequential(Scaled(1.0), Scaled(0.5)), (torch.ones(2),)).code
    assert code.count("class Scaled") == 1


def test_new_axes_are_one_subscript():
    text = """
        a.unsqueeze(0).unsqueeze(1); a.unsqueeze(-1).unsqueeze(-1)
        a.unsqueeze(1).unsqueeze(0)[:, 1:]; a.unsqueeze(0).unsqueeze(-1)
        a.unsqueeze(-2).unsqueeze(1); a.unsqueeze(0)[0]; a.unsqueeze(1)[..., 0]
    """
    check_all(text, [(x,) for x in layouts(torch.float32)])
    lines = last_lines([f"return {formula}" for formula in split(text)[:3]])
    keys = ["None, None", "..., None, None", "None, 1:, None"]
    assert lines == [f"return a[{key}]" for key in keys]


class Masked(nn.Module):
    def forward(self, x, mask):
        batch, length = x.shape
        rows = torch.arange(batch)[:, None, None, None]
        queries = (torch.arange(length) + 0)[None, None, :, None]
        keys = (torch.arange(length) + 0)[None, None, None, :]
        shown = queries.new_ones((), dtype=torch.bool) & (queries >= 0)
        shown = shown & mask.bool()[rows, keys]
        return shown.expand(batch, -1, length, length) * x[:, None, None]


def test_a_mask_is_not_indexed_by_ranges():
    folder = new_folder() / "masked"
    x2gen.convert(Masked(), folder, (torch.randn(2, 3), torch.ones(4, 5).long()))
    assert "arange" not in (folder / "model.py").read_text()
    model = import_package(folder).load()
    for sizes in ((2, 3), (2, 3)), ((3, 4), (5, 7)):
        args = torch.randn(sizes[0]), torch.randint(2, sizes[1])
        assert_same(model(*to_paddle(args)), Masked()(*args), 1e-6)
    with pytest.raises(ValueError):
        model(paddle.ones([2, 3]), paddle.ones([1, 3], "int64"))


def test_floats_of_two_dtypes_need_no_helper():
    prologue = "x, y = a.unsqueeze(0) * 0.5, b.to(6).unsqueeze(0)\n "
    text = "x + y; y - x; x * y; y / x"
    lines = last_lines([f"{prologue}return {f}" for f in split(text)], "a, b")
    assert not any("ops." in line for line in lines)
    kinds = (*DTYPES, torch.float16, torch.bfloat16, torch.complex64, torch.complex128)
    values = torch.tensor([0.5, -3, 7]), torch.tensor(math.pi)
    calls = [(a.to(k), b) for k, a, b in itertools.product(kinds, values, values)]
    check_all(text, calls, "a, b", prologue=prologue)


class Residual(nn.Module):
    def __init__(self, first):
        super().__init__()
        self.first, self.conv = first, nn.Conv2d(1, 1, 1)

    def forward(self, x):
        return x + self.conv(self.first(x))


def test_an_input_has_the_one_dtype_that_its_layers_take():
    x = torch.randn(1, 1, 2, 2)
    assert "ops.add" not in scripted(Residual(nn.ReLU()), (x,)).code
    scripted(Residual(nn.Sigmoid()), (x,), (x.int(),), (x > 0,))


class Divergence(nn.Module):
    def __init__(self, reduction):
        super().__init__()
        self.reduction = reduction

    def forward(self, x, y, other: str):
        loss = nn.functional.kl_div(x, y, reduction=self.reduction)
        return loss, nn.functional.l1_loss(x, y, reduction=other)


@pytest.mark.parametrize("reduction", ["sum", "batchmean"])
def test_a_reduction_is_passed_by_its_name(reduction):
    x, y = torch.rand(2, 2, 3)
    calls = [(x, y, other) for other in ("none", "elementwise_mean", "sum", "most")]
    converted = scripted(Divergence(reduction), *calls, may_raise=True)
    assert "REDUCTIONS" not in converted.code and '== "none"' not in converted.code


def test_a_write_through_narrow_is_a_slice_assignment():
    body = "y = x * 2\n y.narrow(-1, 1, n).add_(1)\n y.narrow(0, 0, 1).zero_()"
    function = from_text(f"def f(x, n: int):\n {body}\n return y")
    calls = [(torch.rand(2, 4), n) for n in (0, 2, 3, 4)]
    assert "put" not in scripted(function, *calls, may_raise=True).code


@pytest.mark.parametrize("loss", [nn.functional.mse_loss, nn.functional.l1_loss])
def test_a_loss_has_no_weight_of_one(loss):
    class Weighted(nn.Module):
        def forward(self, x, y):
            return 1.0 * loss(x, y, reduction="none").mean()

    x, y = torch.randn(2, 3), torch.randn(3)
    calls = (x, y), (x.half(), y), (x, y.double()), (x.bfloat16(), y[0].double())
    assert "1.0" not in traced(Weighted(), *calls).code
