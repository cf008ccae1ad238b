"""Distinct values and histograms."""

import math

import torch
from support.moved_elements import same_when_static, together
from support.tensor_formulas import DTYPES, check_all


def repeating(dtype):
    x = torch.randint(3, (6, 2, 3)).to(dtype)
    return [x, x[:, :, 0], x.mT, x[0, 0, 0], x[:0], x[:, 0, 0]]


def test_unique():
    formulas = """
        torch._unique2(a); torch._unique2(a, False, True, True); torch._unique(a, True, True)
        torch._unique2(a, True, False, True); torch.ops.aten.unique_dim(a, 0)
        torch.ops.aten.unique_dim(a, -1, True, True, True); torch.ops.aten.unique_consecutive(a)
        torch.ops.aten.unique_consecutive(a, True, True)
        torch.ops.aten.unique_consecutive(a, False, True)
        torch.ops.aten.unique_consecutive(a, True, True, 0)
    """
    check_all(formulas, [(x,) for dtype in DTYPES for x in repeating(dtype)])


def test_near_values_and_each_nan_are_distinct():
    x = torch.tensor([1e-9, math.nan, 0, 2e-9, math.nan, -math.inf, 0])
    check_all("torch._unique2(a, True, False, True)[::2]", [(x,)])


def test_bincount():
    formulas = (
        "a.bincount(); a.bincount(a / 3, 9); a.bincount(a); a.bincount(minlength=2)"
    )
    kinds = (torch.int64, torch.int32, torch.uint8)
    check_all(
        formulas, [(torch.randint(5, (n,)).to(d),) for d in kinds for n in (0, 9)]
    )


def test_histograms():
    formulas = """
        a.histc(4); a.histc(5, -0.5, 2); a.histogram(3); a.histogram(4, range=[-1.0, 1.0])
        a.histogram(torch.tensor([-1.0, 0.0, 0.1, 2.0]).to(a.dtype), weight=a * a, density=True)
        torch.histogramdd(a, [2, 3, 1]); torch.histogramdd(a, 2, density=True)
        torch.histogramdd(a, 2, [0.0, 1.0, -1.0, 1.0, 0.0, 2.0], a.sum(-1))
    """
    x = torch.randn(20, 3)
    check_all(formulas, zip([x, x.double(), x.round(), x.mT[:, :3], x[:0], x * 0 + 2]))


def test_a_static_graph_keeps_the_batch_free():
    model = together(
        "x",
        "torch._unique2(x, True, True, True)[1]; torch.ops.aten.unique_dim(x, 0)[0]",
    )
    same_when_static(model, *[(torch.randint(3, (n, 2)),) for n in (4, 9)])
