"""Reductions, scans and statistics, on dtypes that the converter knows and does not."""

import math

import pytest
import torch
from support.moved_elements import same_gradients, same_when_static, together
from support.tensor_formulas import DTYPES, check_all, check_known, code_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NARROW = (torch.uint8, torch.int8)


def blocks(dtype):
    """With ties: plain, transposed, sliced, of one column, 0-dim and empty."""
    x = torch.randint(-4, 5, (3, 4, 2)) * (0.75 if dtype.is_floating_point else 1)
    x = (x.abs() if dtype == torch.uint8 else x).to(dtype)
    return [x, x.mT, x[1:, ::2], x[0, :, :1], x[0, 0, 0], x[:0], x[:, :0]]


def check_every_way(formulas, others=(*NARROW, torch.float16)):
    check_all(formulas, [(x,) for dtype in (*DTYPES, *others) for x in blocks(dtype)])
    for dtype in (torch.float32, torch.int32, torch.bool):
        check_known(formulas, [(x,) for x in blocks(dtype)])


def test_sums_and_products():
    check_every_way(
        """
        a.sum(); a.sum([0, -1], True); a.sum(-1, dtype=7); a.sum(0, dtype=3); a.prod()
        a.prod(0, True); a.prod(-1, dtype=6); a.nansum([0]); a.mean(); a.mean([0, 1], True)
        a.mean(-1, dtype=7); a.nanmean(-1); a.count_nonzero(); a.count_nonzero([0, -1])
        a.all(); a.any(0); a.all([0, -1], True); a.logsumexp(0); a.logsumexp([0, 1], True)
        a.sum_to_size([1, 1, 1]); a.sum_to_size(a.size()[:0]); a.logsumexp(torch.jit.annotate(List[int], []))
    """,
        others=(*NARROW, torch.complex64),
    )


def test_extremes():
    check_every_way("""
        a.max(); a.min(); a.amax([0, -1]); a.amin(0, True); a.max(0); a.min(-1, True)
        a.argmax(); a.argmin(-1); a.argmax(0, True); a.argmin(None, True); a.aminmax()
        a.aminmax(dim=0, keepdim=True)
    """)


def test_scans():
    check_every_way("""
        a.cumsum(0); a.cumsum(-1, dtype=7); a.cumprod(-1); a.cumprod(0, dtype=6)
        a.cummax(0); a.cummin(-1); a.diff(); a.diff(2, 0, a, a); torch.trapezoid(a)
        torch.cumulative_trapezoid(a, a.flip(0), dim=0); torch.trapezoid(a, dx=0.5, dim=0)
    """)
    formulas = """
        a.logcumsumexp(0); torch.gradient(a); torch.gradient(a, spacing=2.0, dim=[0])
        torch.gradient(a, spacing=[a[0, :, 0].abs().cumsum(0) + torch.arange(4)], dim=[1], edge_order=2)
    """
    check_all(formulas, [(x,) for dtype in DTYPES for x in blocks(dtype)])


def test_statistics():
    check_every_way(
        """
        a.var(); a.std([0, -1], False, True); a.var(0, correction=2); torch.std_mean(a, 0)
        a.std(-1, correction=0.5); torch.var_mean(a); a.median(); a.median(0); a.mode()
        a.nanmedian(-1, True); a.mode(0, True); a.quantile(0.3); a.nanquantile(0.5, 0, True)
        a.quantile(torch.tensor([0.1, 0.5, 1.0]).to(a.dtype), -1, interpolation="nearest")
        a.quantile(0.4, 0, interpolation="midpoint"); a.quantile(0.5, interpolation="higher")
        """,
        others=NARROW,
    )
    formulas = """
        a.cov(); a.corrcoef(); a.cov(correction=0, fweights=torch.arange(6))
        a.var(); a.std(0, False); a.cov(correction=2, aweights=a.reshape(-1, 6)[0].abs() + 1)
    """
    x = torch.randn(3, 6)
    check_all(formulas, zip([x, x[0], x.double(), (x * 9).long(), x + 1j * x.flip(0)]))


def test_narrow_integers_are_summed_in_int64():
    formulas = (
        "a.sum(); a.prod(); a.cumsum(0); a.cumprod(0); a.to(0).sum(); a.int().prod()"
    )
    narrow = torch.tensor([200, 100, 3, 250, 251, 252], dtype=torch.uint8)
    check_all(formulas, [(narrow,), (narrow.char(),), (narrow.int(),)])


def test_nan_and_infinities():
    formulas = """
        a.max(); a.amin(1); a.nansum(1); a.nanmean(1); a.logsumexp(1); a.logcumsumexp(1)
        a.median(1); a[:4].nanmedian(1); a.nanmedian(1)[0]; a.median(); a.nanmedian(); a.quantile(0.5, 1)
        a.nanquantile(0.5, 1, interpolation="lower"); a.cummax(1); a.cummin(1); a.max(1)
        a.argmin(1); a.any(1); a.count_nonzero(1); a.repeat(1, 8).logsumexp(1)
    """
    inf, nan = math.inf, math.nan
    rows = [[1, nan, 3, 0], [-inf] * 4, [inf, 1, inf, 2], [-inf, 2, 1e-9, 5], [nan] * 4]
    check_all(formulas, [(torch.tensor(rows),)])
    known = "a.max(); a.amin(2); a.max(2)[0]; a.amax(1); a.any(2); a.all(2)"
    known += "; a.argmax(); a.argmin(2)"
    check_known(known, [(torch.tensor(rows),)])


def test_tiny_values_are_told_apart():
    formulas = """
        a.argmax(); a.min(0); a.norm(2, 0) * 1e17; a.norm(0, 0); a.count_nonzero(); a.all()
        torch.isin(a, a[:2]); a.mode()[1]; a.std() * 1e17; a.nonzero()
    """
    calls = [(torch.tensor([2e-17, 3e-17, 1e-17, 1e-17, 0]),)]
    check_all(formulas, calls)
    check_known(formulas, calls)


def test_variance_far_from_zero():
    formulas, x = "a.var(-1); a.std()", torch.randn(2, 500) + 1000
    check_all(formulas, [(x,)], tolerance=1e-4)


def test_known_dtypes_give_paddles_own_calls():
    assert code_of("return a.double().sum([1], True)").endswith(
        ".sum(axis=1, keepdim=True)"
    )
    assert code_of("return a.long().argmax(1)").endswith(".argmax(axis=1)")


def test_gradients():
    model = together(
        "x",
        "x.sum(0); x.prod(1); x.mean(); x.logsumexp(1); x.cumsum(0); x.cumprod(1); x.max()",
        "x.amax(1); x.float().amin(1); x.max(1)[0]; x.float().max(1)[0]; x.var(1); x.std()",
        "x.median(1)[0]; x.quantile(0.3, 0); x.logcumsumexp(1); x.cummax(1)[0]; x.diff()",
        "x.nanmean(0); x.cov(); x.float().unsqueeze(0).std(2); x.std(1); x.float().max()",
    )
    same_gradients(model, torch.randn(3, 4))
    with_ties = torch.tensor([[0.0, 2, 2, -1], [1, 1, 1, 1], [0, 0, 3, -2]])
    ties = "x.amax(1); x.float().amin(1); x.max(1)[0]; x.max()"
    same_gradients(
        together(
            "x", ties, "x.float().max(); x.cumprod(1); x.std(1); x.float().prod(1)"
        ),
        with_ties,
    )


def test_a_static_graph_keeps_the_batch_free():
    model = together(
        "x",
        "x.sum(0); x.mean([0, 1]); x.logsumexp(0); x.max(0)[0]; x.argmin(0); x.var(0)",
        "x.cumsum(0); x.median(0)[0]; x.diff(1, 0); (x > 0).any(0); x.float().std(0)",
    )
    same_when_static(model, *[(torch.randn(n, 3),) for n in (2, 5)])
