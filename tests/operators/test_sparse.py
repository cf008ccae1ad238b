"""Sparse tensors that a model builds."""

import math

import pytest
import torch
from support.conversions import from_text, scripted, traced
from support.gradients import same_backward
from support.moved_elements import same_when_static
from support.torch_export import Model, exported

from x2gen import ConversionError

EDGES = torch.tensor([[2, 0, 2, 2], [1, 3, 0, 1]])


def products(x, weights, edges):
    a = torch.sparse_coo_tensor(edges, weights, [3, x.size(0)])
    merged = a.coalesce()
    return (
        torch.sparse.mm(a, x),
        a.t() @ x[:3],
        torch.mm(x[:3].t(), a.to(x.dtype)),
        torch.mv(merged, x[:, 0]),
        a.to_dense(),
        merged.values(),
        merged.indices(),
        x[: a.size(0)] if a.is_sparse else x,
    )


@pytest.mark.parametrize("convert", [scripted, traced])
def test_products(convert):
    x, weights = torch.randn(4, 2), torch.randn(4)
    unread = x.index_fill(0, torch.tensor(2), math.inf)
    calls = (
        (x, weights, EDGES),
        (unread, weights, EDGES),
        (x, weights[:0], EDGES[:, :0]),
    )
    same_backward(convert(products, *calls), x, weights, EDGES)


def merged(x, edges):
    return torch.sparse.mm(torch.sparse_coo_tensor(edges, x[:4, 0], [3, x.size(0)]), x)


def test_exported():
    exported(Model(lambda _, *args: merged(*args)), (torch.randn(4, 2), EDGES))


def test_static_graph():
    def f(x, edges):
        return merged(x, edges.t())

    same_when_static(scripted(f), *[(torch.randn(n, 2), EDGES.t()) for n in (4, 5)])


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ("a", "returns a sparse tensor"),
        ("a.sin().to_dense()", "not supported on a sparse tensor"),
        ("torch.mm(a, a).to_dense()", "not supported on a sparse tensor"),
        ("torch.mm(a if x.dim() > 1 else x, x)", "sparse and dense tensors in turn"),
    ],
)
def test_refusals(result, cause):
    text = f"def f(x, i):\n  a = torch.sparse_coo_tensor(i, x)\n  return {result}"
    with pytest.raises(ConversionError, match=cause):
        scripted(from_text(text))
