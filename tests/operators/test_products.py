"""Matrix and tensor products."""

import math

import pytest
import torch
from support.conversions import from_python, scripted
from support.gradients import same_backward
from support.moved_elements import same_gradients, same_when_static, together
from support.tensor_formulas import check_all, check_known, code_of

KINDS = (torch.float32, torch.float64, torch.int64, torch.int32, torch.complex64)


def factors(dtype):
    """Square pairs: plain, transposed and sliced, and empty."""
    x = (torch.randn(2, 4, 4, dtype=dtype if dtype.is_complex else None) * 5).to(dtype)
    a, b = x[:, :3, :3].contiguous()
    return [(a, b), (a.mT, x[1, 1:, 1:]), (a[:0, :0], b[:0, :0])]


def test_products():
    formulas = """
        a @ b; a.mm(b[:, :1]); a[None].bmm(b[None]); a.mv(b.sum(0)); a.sum(0) @ b
        a.flatten().dot(b.flatten()); a.flatten().vdot(b.flatten()); a.kron(b); a.inner(b)
        a.addmm(a, b, beta=2, alpha=3); a.sum(0).addmm(a, b); a.sum(0).addmv(a, b.sum(1))
        a.baddbmm(a[None], b[None], beta=0); a.addbmm(a[None], b[None], alpha=2)
        a.addr(a.sum(0), b.sum(0), beta=2); a.flatten().outer(b.flatten())
        torch.linalg.vecdot(a, b, dim=0); torch.linalg.multi_dot([a, b, a]); a.cross(b)
        torch.linalg.cross(a, b[:1]); torch.tensordot(a, b, 2); torch.tensordot(a, b, 0)
        torch.bilinear(a, b, torch.stack([a, b]), None)
    """
    check_all(formulas, [pair for dtype in KINDS for pair in factors(dtype)], "a, b")
    prologue = "a = a.float()\n b = b.float()\n "
    check_all(formulas, factors(torch.float32), "a, b", prologue=prologue)


def test_einsum():
    equations = """
        ij,jk->ik ij,kj ij,ij-> ij,kl->ljik ii,jk ij,jj->j ...j,jk->...k i...,j...->ij
        Ab,aB ij,ij->ij ij,kl->
    """.split()
    formulas = [f"torch.einsum('{equation}', [a, b])" for equation in equations]
    formulas += ["torch.einsum('ij,jk,kl->li', [a, b, a]); torch.einsum('ii->i', [a])"]
    formulas += [
        "torch.einsum('ij,jk->ik', [a[:, :1], b]); torch.einsum('ij,ij->i', [a[:1], b])"
    ]
    formulas = ";".join(formulas)
    check_all(formulas, [pair for dtype in KINDS for pair in factors(dtype)], "a, b")
    prologue = "a = a.float()\n b = b.float()\n "
    check_all(formulas, factors(torch.float32), "a, b", prologue=prologue)


def test_grouped_products():
    formulas = """
        torch._grouped_mm(x, w.mT, ends); torch._grouped_mm(w, x.t(), ends)
        torch._grouped_mm(x.t(), x, ends); torch._grouped_mm(w, w.mT)
    """
    x, w = torch.randn(24, 8), torch.randn(3, 16, 8)
    splits = [torch.tensor(ends).int() for ends in ([8, 16, 24], [0, 24, 24])]
    check_all(formulas, [(x, w, ends) for ends in splits], "x, w, ends")

    ends = "(x[:, :1] > torch.tensor([0.5, -0.5, -9.0])).sum(0).int()"
    experts = together("x, w", f"torch._grouped_mm(x, w[:3].view(3, 16, 8).mT, {ends})")
    same_when_static(experts, (x, w), (x[:5], w))


def test_large_integers_are_multiplied_exactly():
    a, b = torch.randint(-(2**30), 2**30, (2, 3, 3))
    check_all("a @ b; torch.einsum('ij,kj', [a, b]); a[0].dot(b[0])", [(a, b)], "a, b")
    check_known("a @ b", [(a, b)], "a, b")


def test_a_beta_of_zero_drops_nan():
    formulas = (
        "(a * float('nan')).addmm(a, a, beta=0); (a.float() / 0).addmm(a, a, beta=0)"
    )
    check_all(formulas, [(torch.full((2, 2), math.pi),)])


def test_known_floats_give_paddles_own_calls():
    assert code_of("b = a.float().reshape(2, -1)\n return b @ b") == "return b @ b"


def test_gradients_and_static_graphs():
    model = together(
        "x",
        "x @ x.t(); x.addmm(x, x.t() @ x, alpha=2); torch.linalg.cross(x, x.sin())",
        "torch.einsum('ij,kj,k->i', [x, x, x[:, 0]]); x[:, 0].outer(x[0]); x.inner(x)",
        "torch.einsum('ij,kj->ik', [x.float(), x.float()])",
    )
    same_gradients(model, torch.randn(4, 3))
    same_when_static(model, *[(torch.randn(n, 3),) for n in (2, 5)])


@pytest.mark.parametrize("known", ["x", "x.float()", "x.float().reshape(2, 3, 4, 4)"])
def test_gradients_of_batches_with_other_numbers_of_axes(known):
    attention = "torch.nn.functional.scaled_dot_product_attention(z, y, y)"
    results = f"z @ y.float(), y @ z, {attention}, torch.cdist(z, y, 2.0, 'use_mm_for_euclid_dist')"
    text = f"def f(x, y):\n    z = {known}\n    return {results}"
    same_backward(
        scripted(from_python(text)), torch.randn(2, 3, 4, 4), torch.randn(3, 4, 4)
    )


def test_empty_batches_of_mixed_dtypes_give_the_second():
    kinds = torch.float32, torch.float64, torch.int64
    calls = [
        (torch.ones(2, 3, 0, dtype=first), torch.ones(2, 0, 2, dtype=second))
        for first in kinds
        for second in kinds
    ]
    known = "a.float().bmm(b); a.bmm(b.double())"
    together("a, b", "a.bmm(b); a @ b", known).check(*calls)
