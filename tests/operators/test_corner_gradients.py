"""Gradients at bounds, ties, zeros and singular matrices."""

import math

import paddle
import pytest
import torch
from support.conversions import assert_same, to_paddle
from support.gradients import same_backward
from support.moved_elements import same_gradients, together

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TIES = torch.tensor(
    [[0.0, 2, 2, -1], [0.7, 0.7, 0.7, 0.7], [0, 0, 3, -2], [0, 0, 0, 0]]
)


@pytest.mark.parametrize("told", ["x", "x.float()"])
def test_bounds_ties_and_zeros(told):
    formulas = """
        X.clamp(min=0); X.clamp(-1, 2); X.clamp(max=0.7); X.clamp(2, 2); X.clamp(x[0], x[2]);
        X.max(1)[0]; X.min(0)[0]; X.median(); X.kthvalue(2)[0]; X.std(1); X.fmax(x.t());
        X.norm(0, 1) + x.sum(); X.atan2(x.t()); X.to(x.argmax().dtype) * x; X.abs(); X ** 5;
        torch.special.i0e(X); torch.cdist(X, x, float("inf"))
    """
    same_gradients(together("x", " ".join(formulas.replace("X", told).split())), TIES)


def test_a_masked_target_that_is_not_finite():
    model = together("x, y", "torch.where(y.isfinite(), (x.float() - y).abs(), 0.0)")
    same_gradients(model, torch.randn(3), torch.tensor([math.nan, math.inf, 1]))


@pytest.mark.parametrize("odd", [math.inf, -math.inf, math.nan])
def test_an_element_that_is_not_finite(odd):
    model = together(
        "x, y",
        "torch._C._nn.l1_loss(x, y, 0); torch._C._nn.huber_loss(x, y, 0)",
        "torch._C._nn.smooth_l1_loss(x, y, 0); x[:1].median(); x.median(); x.norm(1)",
        "torch._C._nn.max_unpool2d(x[None, None], torch.tensor([[[3, 0, 1]]]), [2, 2])",
    )
    same_gradients(model, torch.tensor([odd, 0.5, 3]), torch.randn(3))


def test_the_bounds_that_eps_sets():
    model = together("x", "x.logit(0.25); torch.cosine_similarity(x, x.cos(), 1, 0.1)")
    same_gradients(model, torch.tensor([[0.25, 0.75], [0.03, 0.04], [0, 0], [0.5, 1]]))


def test_triangles_that_are_not_read():
    model = together(
        "a, b",
        "torch.cholesky_solve(b, a); torch.cholesky_inverse(a, True)",
        "torch.linalg.solve_triangular(a, b, upper=False, unitriangular=True)",
        "torch.linalg.pinv(a, hermitian=True); torch.linalg.solve(a.detach(), b)",
    )
    same_gradients(model, torch.rand(2, 3, 3) + 3 * torch.eye(3), torch.randn(2, 3, 2))


def test_singular_matrices_and_repeated_eigenvalues():
    model = together(
        "x",
        "x.det(); torch.linalg.eigvalsh(x[0]); torch.linalg.matrix_norm(x, 'nuc')",
        "torch.linalg.matrix_norm(x, 2); (x * 9 - 30.3).digamma()",
    )
    same_gradients(model, torch.stack([torch.eye(2) * 2, torch.zeros(2, 2)]))


def test_an_empty_factor_without_a_gradient():
    model = together(
        "x, w",
        "x.detach() @ w; torch.linalg.pinv(x); torch.linalg.solve_ex(w[:2], x[:, :2].t())[0]",
    )
    same_backward(model, torch.zeros(0, 3), torch.randn(3, 2))


def test_complex_numbers():
    z = "torch.complex(x, x.mT.flip(0) / 4)"
    formulas = (
        "Z ** 1.5; Z ** -1.0; 2 ** Z; Z.rsqrt(); Z.prod(1); torch.linalg.svdvals(Z)"
    )
    model = together(
        "x", f"{formulas}; torch.linalg.cholesky(Z @ Z.mH)".replace("Z", z)
    )
    same_backward(model, torch.rand(2, 3, 3) + 3 * torch.eye(3))


def test_second_derivatives():
    model = together(
        "x",
        "x ** 6; x.abs() ** 1.5; x ** -1.0; 1 / x; x.norm(2, 1); x.exp(); x.abs().sqrt(); x.std(1)",
        "x.clamp(-1, 1) * x; x.mean(1) ** 2; torch.linalg.cross(x[:, :3], x[:, 3:6])",
    )
    x = (torch.rand(2, 300) + 0.5).requires_grad_()
    twin = to_paddle(x.detach())
    twin.stop_gradient = False
    for place, result in enumerate(model.reference(x)):
        (want,) = torch.autograd.grad(result.sum(), x, create_graph=True)
        (got,) = paddle.grad(model.model(twin)[place].sum(), twin, create_graph=True)
        (want,) = torch.autograd.grad((want * want * x).sum(), x, retain_graph=True)
        assert_same(paddle.grad((got * got * twin).sum(), twin)[0], want, at=str(place))
