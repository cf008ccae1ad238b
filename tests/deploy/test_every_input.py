"""An export is right on each input that it accepts, and fails on what the model rejects."""

import math

import pytest
import torch
import torch.nn.functional as F
from support.conversions import assert_same
from support.deployment import FORMATS, export, packaged, served
from support.live import convert_live
from support.torch_export import exported
from torch import nn

in_each_format = pytest.mark.parametrize("format_", FORMATS)


def agrees(run, converted, *inputs):
    with torch.no_grad():
        want = converted.reference(*inputs)
    want = want if isinstance(want, list | tuple) else [want]
    exact = {int: torch.int64, float: torch.float64, bool: torch.bool}
    assert_same(
        run(*inputs), [torch.as_tensor(x, dtype=exact.get(type(x))) for x in want]
    )


def fails(run, *inputs, line=""):
    with pytest.raises(Exception, match=f"(?s)[Rr]eshape.*{line}"):
        run(*inputs)


class Pools(nn.Module):
    def __init__(self):
        super().__init__()
        self.stock = nn.ModuleList(
            [nn.AdaptiveAvgPool2d((3, 5)), nn.AvgPool2d(3, 2, 1, ceil_mode=True)]
        )

    def forward(self, x):
        return [pool(x) for pool in self.stock] + [
            F.adaptive_avg_pool1d(x[:, :, 0], 4),
            F.adaptive_avg_pool3d(x[None], (2, 3, 2)),
            F.avg_pool1d(x[:, :, 0], 2, 3, 0, True),
            F.avg_pool2d(x, 2, 2, 0, True),
            F.avg_pool2d(x, 2, 2, 1, True),
            F.avg_pool2d(x, (4, 3), 3, 1, True, False),
            F.avg_pool3d(x[None], 2, 2, 1, True),
            F.max_pool2d(x, 3, 2, 0, 1, True),
            F.max_pool2d(x, 2, 2, 1, 1, True),
            F.max_pool2d(x, 2, 3, 0, 1, True),
        ]


@pytest.mark.parametrize(
    "format_", ["inference", pytest.param("onnx", marks=pytest.mark.sweep)]
)
def test_windows_that_do_not_fit_evenly(format_):
    converted = packaged(Pools())
    run = served(converted, "?x3x?x?", format_=format_)
    for height, width in [(4, 5), (7, 6), (9, 11), (12, 3), (13, 10)]:
        agrees(run, converted, torch.randn(2, 3, height, width))
    x = torch.randn(1, 3, 7, 10)
    x[0, 0, 0, 0] = math.inf
    agrees(run, converted, x)


def test_uneven_windows_at_a_fixed_size():
    converted = packaged(nn.Sequential(*Pools().stock[::-1]))
    agrees(served(converted, "?x3x8x13"), converted, torch.randn(2, 3, 8, 13))


def arithmetic(x):
    n = x.size(0)
    share = 0.6 if n > 2 else 0.1
    return (
        x[: math.ceil(n * 0.6)],
        math.ceil(n * share),
        math.floor(n * -0.7),
        int(float(n) / 10 * 0.7 * 10),
        -(-n // 4) + (3 - n) % 4,
        n * 0.1 > 0.3,
        round(n * 0.1 + 1e-9),
        n * 123456789 // 7,
        n * 123456789 + 1,
        min(n * 0.6, 100.0) == 15.0,
        math.ceil(x.new_ones(n).sum().item() * 0.6),
        (torch.tensor(n) * 0.6).ceil(),
        x * (n * 0.1),
    )


@in_each_format
def test_arithmetic_on_sizes_has_the_precision_of_python(format_):
    converted = packaged(arithmetic)
    run = served(converted, "?", format_=format_)
    for n in (1, 3, 10, 25, 45, 50, 90, 170):
        agrees(run, converted, torch.randn(n))


def checked(x):
    assert x.size(0) < 20, "too long"
    if bool(x.max() > 50):
        raise ValueError("too large")
    if x.size(0) > 4:
        if x.size(0) == 6:
            raise NotImplementedError("six")
        x = x * 2
    if x.size(0) == 18:
        assert x.dim() == 5
    if x.size(0) != 12:
        return x.sin()
    raise ValueError("twelve")


@in_each_format
def test_what_the_model_rejects_fails(format_):
    converted = packaged(checked)
    run = served(converted, "?", format_=format_)
    for x in (torch.full([3], 60.0), *map(torch.randn, (6, 12, 18, 20))):
        fails(run, x)
    for n in (1, 5, 19):
        agrees(run, converted, torch.randn(n))


def test_a_check_in_a_loop_fails():
    def f(x):
        total = 0.0
        for i in range(x.size(0)):
            assert bool(x[i] < 50)
            total += 0.1
        return x * int(total * 10)

    converted = packaged(f)
    run = served(converted, "?")
    line = converted.code.partition("assert")[0].count("\n") + 1
    fails(run, torch.tensor([1.0, 60.0, 1.0]), line=rf"\[{line}\]")
    for n in (3, 8, 10):
        agrees(run, converted, torch.randn(n))


@in_each_format
def test_the_conditions_of_an_exported_program_hold(format_):
    class Short(nn.Module):
        def forward(self, x):
            return x * 2 if x.shape[0] <= 16 else x * 3

    rows = {0: torch.export.Dim("rows", max=16)}
    x = torch.randn(4, 3)
    converted = exported(Short(), (x,), free=(rows,))
    run = served(converted, "?x3", format_=format_)
    assert_same(run(x), [x * 2])
    fails(run, torch.randn(17, 3))


def test_sizes_that_a_live_module_needs_equal_are_checked():
    class Pair(nn.Module):
        def forward(self, x, y):
            return x.sum() + y.sum() if x.shape[0] == y.shape[0] else x.sum()

    x = torch.randn(4, 3)
    converted = convert_live(Pair().eval(), (x, x + 1))
    converted.path = (
        converted.folder.with_name(f"{converted.folder.name}-out") / "model"
    )
    run = served(converted)
    agrees(run, converted, x[:2], x[2:])
    fails(run, x, x[:3])


def test_the_predictor_takes_only_the_shapes_that_it_was_made_for():
    def f(x, y):
        return x * x.size(1) + y * y.dim()

    run = served(packaged(f), "?x3", "1")
    for shapes in [((2, 4), (1,)), ((2, 3), (3,)), ((2, 3, 1), ())]:
        fails(run, *map(torch.randn, shapes))
    with pytest.raises(ValueError):
        run(torch.randn(2, 3), torch.randn(1, 1))


def test_results_of_each_dtype_pass_the_checks():
    def f(x):
        kinds = torch.float16, torch.bfloat16, torch.uint8, torch.int8, torch.bool
        return [x.to(kind) for kind in kinds] + [torch.complex(x, x), x[:, :0]]

    x = torch.rand(3, 2) * 9
    converted = packaged(f, (x,))
    assert export(converted, "?x2:float32:0..9")["ran_in"]


@in_each_format
def test_tensors_as_defaults(format_):
    gain, past = torch.tensor([1.0, 2.0]), torch.zeros(0)

    class Defaults(nn.Module):
        def forward(self, x, gain=gain, past=past):
            return x * gain + past.numel()

    converted = packaged(Defaults())
    agrees(served(converted, "?x2", format_=format_), converted, torch.randn(3, 2))
