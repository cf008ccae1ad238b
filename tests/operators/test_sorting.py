"""Sorting, selecting and searching."""

import math

import torch
from support.moved_elements import (
    layouts,
    numbered,
    same_gradients,
    same_when_static,
    together,
)
from support.tensor_formulas import DTYPES, check_all, check_known, pairings

SELECTIONS = """
    a.sort(); a.sort(0, True); a.argsort(); a.argsort(0, True); a.msort(); a.topk(2)
    a.topk(1, 0, False); a.topk(0); a.topk(a.size(-1) // 4); a.kthvalue(2)
    a.kthvalue(1, 0, True)
"""


def test_distinct_values():
    for dtype in (torch.float32, torch.int64, torch.uint8, torch.float16):
        x = numbered(3, 5, dtype=dtype)
        calls = list(zip([*layouts(3, 5, dtype=dtype), x[0, 0], x[:0], x[:, :0]]))
        check_all(SELECTIONS, calls)
        if dtype in DTYPES:
            check_known(SELECTIONS, calls)


def test_ties_and_nan():
    formulas = """
        a.sort(); a.sort(-1, True); a.sort(stable=True, descending=True); a.argsort()
        a.topk(3)[0]; a.topk(3, -1, False)[0]; a.kthvalue(20); a.kthvalue(40); a.kthvalue(2, 0)
    """
    x = torch.randint(4, (3, 40))
    with_nan = x.float().masked_fill(x == 1, math.nan)
    check_all(formulas, [(x,), (x > 1,), (with_nan,)])
    check_known(formulas, [(with_nan,)])


def test_searching():
    formulas = """
        torch.bucketize(a, b.sort()[0]); torch.isin(a, b); torch.isin(a, 2, invert=True)
        torch.searchsorted(b.sort()[0], a, right=True, out_int32=True); torch.isin(1, b)
        torch.searchsorted(b, a, side="right", sorter=b.argsort()); torch.bucketize(1, b.sort()[0])
    """
    mixtures = [*zip(DTYPES, DTYPES), DTYPES[1:3], DTYPES[2::-2]]
    calls = [(a, b[~b.isnan()]) for mix in mixtures for a, b in pairings(*mix)]
    check_all(formulas, calls, "a, b")


def test_gradients_and_static_graphs():
    model = together(
        "x",
        "x.sort(0)[0]; x.float().sort(1, True)[0]; x.topk(2, 0)[0]; x.kthvalue(2)[0]",
    )
    same_gradients(model, numbered(3, 4))
    same_when_static(model, (numbered(3, 4),), (numbered(5, 4),))
