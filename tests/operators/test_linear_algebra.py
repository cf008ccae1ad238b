"""Factorisations, linear systems and matrix functions.

Where a sign or an order is free, the factors are compared through their product.
"""

import pytest
import torch
from support.moved_elements import same_gradients, same_when_static, together
from support.tensor_formulas import check_all, check_known

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LOOSE = {"tolerance": 3e-4}


def spelled(text):
    return text.replace("L.", "torch.linalg.")


def squares():
    """Well-conditioned ones: plain, batched, transposed, sliced, complex and empty."""
    x = torch.randn(2, 3, 4, 4) + 3 * torch.eye(4).roll(1, 0)
    empty = [x[:0], x[0, :, :0, :0]]
    kinds = [x[0, 0].double(), torch.complex(x[0], x[1]), x[0, 0, :1, :1].clone()]
    return [x[0, 0], x, x[0].mT, x[0, :, ::2, 1::2], *kinds, *empty]


def rectangles():
    x = torch.randn(2, 5, 3)
    return [*squares(), x, x.mT, torch.complex(x, x.flip(1)), x[0, :0], x[0, :, :0]]


def singular():
    return [torch.zeros(3, 3), torch.ones(2, 2, 2), torch.tensor([[0.0, 1], [0, 2]])]


def test_functions_of_a_square_matrix():
    formulas = """
        a.inverse(); a.det(); a.slogdet(); a.logdet(); a.trace(); L.inv_ex(a)
        a.matrix_power(0); a.matrix_power(5); a.matrix_power(-2); a.matrix_exp()
        L.cond(a); L.cond(a, -2); L.cond(a, 1); L.cond(a, "fro"); L.tensorinv(a, 1)
        L.eigvalsh(a); L.eigvalsh(a, "U"); L.eigvals(a).sum(-1)
        L.pinv(a, hermitian=True); L.matrix_rank(a, hermitian=True)
        L.eigh(a)[0]; L.eigh(a, "U")[1].abs(); L.matrix_sqrth(a @ a.mH)
        a @ L.eig(a)[1].real.to(a.dtype) * 0 + L.eig(a)[0].prod(-1)[..., None, None]
    """
    check_all(spelled(formulas), zip(squares()), **LOOSE)


def test_the_kernels_of_decomposed_graphs():
    formulas = """
        K.det(a)[0]; K.solve_ex(a, a + 1)[0]; K.svd(a, False, False)
        K.svd(a)[0].abs(); K.eigh(a, "U", False); K.eigh(a)[1].abs()
    """
    batch = squares()[1]
    check_all(formulas.replace("K.", "torch.ops.aten._linalg_"), [(batch,)], **LOOSE)


def test_singular_matrices_are_reported():
    formulas = """
        a.det(); a.slogdet(); a.logdet(); L.inv_ex(a)[1]; L.lu_factor_ex(a); a.pinverse()
        L.solve_ex(a, a)[1]; L.cholesky_ex(a)[1]; L.cholesky_ex(a, upper=True)[1]
        L.matrix_rank(a); L.cond(a, 1); L.lstsq(a, a + 1, driver="gelsd")[0]
    """
    check_all(
        spelled(formulas.replace("pinverse()", "pinverse(1e-4)")), zip(singular())
    )


def test_a_determinant_beyond_the_dtype_keeps_its_logarithm():
    check_all(
        "a.slogdet(); (a @ a.mT).logdet()",
        [(torch.randn(60, 60) + 40 * torch.eye(60),)],
    )


def test_functions_of_any_matrix():
    formulas = """
        L.lu(a); L.lu_factor(a); L.qr(a); L.qr(a, "complete"); L.qr(a, "r"); L.svdvals(a)
        torch.lu_unpack(L.lu_factor(a)[0], L.lu_factor(a)[1], False); L.polar(a)
        L.svd(a, False)[0] @ L.svd(a, False)[2]; L.svd(a)[0] @ L.svd(a)[0].mH
        L.svd(a)[2] @ L.svd(a)[2].mH; a.svd()[0] @ a.svd()[2].mH; a.svd(True, False)
        L.pinv(a); L.pinv(a, 0.5); L.pinv(a, atol=2.0); L.pinv(a, rtol=torch.tensor(0.6))
        L.matrix_rank(a); L.matrix_rank(a, 2.0); L.matrix_rank(a, atol=0.1, rtol=0.6)
        L.householder_product(a / 4, a.sum(-2) / 4); L.vander(a); torch.vander(a[0], 3)
        torch.ormqr(a / 4, a.sum(-2) / 4, a, True, True)
        torch.ormqr(a / 4, a.sum(-2) / 4, a.mT, False)
    """
    check_all(spelled(formulas), zip(rectangles()), **LOOSE)


def test_matrix_norms():
    orders = ["'fro'", "'nuc'", 1, -1, 2, -2, "float('inf')", "-float('inf')"]
    formulas = [f"L.matrix_norm(a, {p}); L.norm(a, {p}, [-1, 0], True)" for p in orders]
    formulas += ["L.norm(a); L.norm(a, 1); L.norm(a, 3, [0]); torch.nuclear_norm(a)"]
    check_all(spelled(";".join(formulas)), zip(rectangles()), **LOOSE)


def test_linear_systems():
    formulas = """
        L.solve(a, b); L.solve(a, b.mT, left=False); L.solve_ex(a, b); L.tensorsolve(a, b)
        L.solve_triangular(a + 9, b, upper=True); torch.triangular_solve(b, a + 9, False, True)
        L.solve_triangular(a, b.mT, upper=False, left=False, unitriangular=True)
        b.cholesky_solve(a + 9); b.cholesky_solve(a + 9, True)
        (a.abs() + 9).cholesky_inverse(); L.cholesky(a @ a.mH)
        L.cholesky_ex(a @ a.mH, upper=True); b.lu_solve(L.lu_factor(a)[0], L.lu_factor(a)[1])
        L.lu_solve(L.lu_factor(a)[0], L.lu_factor(a)[1], b, adjoint=True)
        L.lu_solve(L.lu_factor(a)[0], L.lu_factor(a)[1], b.mT, left=False)
        L.lu_solve(L.lu_factor(a)[0], L.lu_factor(a)[1], b.mT, left=False, adjoint=True)
    """
    calls = []
    for a in squares():
        # LAPACK takes the diagonal of a Cholesky factor for real.
        a = a - 1j * a.imag.diagonal(0, -2, -1).diag_embed() if a.is_complex() else a
        sides = [(*a.shape[:-1], 2), a.shape[:-1], (a.shape[-1], 1)]
        calls += [(a, torch.randn(side, dtype=a.dtype)) for side in sides]
    check_all(spelled(formulas), calls, "a, b", **LOOSE)
    check_known(
        spelled("L.cholesky(a @ a.mT); L.cholesky(a @ a.mT, upper=True)"),
        calls[:1],
        "a, b",
    )


def test_least_squares():
    drivers = ["None", "'gels'", "'gelsd'", "'gelss'"]
    formulas = ";".join(f"torch.linalg.lstsq(a, b, driver={d})" for d in drivers)
    sides = lambda a: [(*a.shape[:-1], 2), a.shape[:-1]]
    matrices = [a for a in rectangles() if a.numel()]
    calls = [(a, torch.randn(s, dtype=a.dtype)) for a in matrices for s in sides(a)]
    check_all(formulas, calls, "a, b", **LOOSE)


def test_integers():
    formulas = (
        "a.trace(); a.matrix_power(3); torch.linalg.vander(a); torch.vander(a[0])"
    )
    x = torch.randint(-2000, 2000, (3, 3))
    check_all(formulas, [(x,), (x.int(),)])


DIFFERENTIABLE = spelled("""
    x.inverse(); x.det(); x.slogdet()[1]; x.matrix_exp(); x.matrix_power(3); L.pinv(x)
    L.pinv(x[:, :2]); L.pinv(x[:, :, :2]); L.solve(x, x.sin()); L.cholesky(x @ x.mT)
    L.svdvals(x); L.eigvalsh(x + x.mT); L.qr(x)[1]; L.matrix_norm(x, "nuc"); L.inv_ex(x)[0]
    L.solve(x, x.detach()); x.detach().cholesky_solve(x.tril() * 9)
    x.cholesky_solve(x.triu() * 9, True); L.lstsq(x[:, :, :2], x.sin())[0]
    L.svd(x, False)[0] @ L.svd(x, False)[2]; L.matrix_sqrth(x @ x.mT)
    L.eigvals(x).abs().sum(-1); L.eig(x)[1].abs().sum(-1)
    L.lu(x)[2]; L.qr(x)[0]; L.eigh(x + x.mT)[1].abs()
""").strip().splitlines()


def test_gradients():
    x = torch.randn(2, 3, 3, dtype=torch.float64) + 3 * torch.eye(3).roll(1, 0)
    same_gradients(together("x", *DIFFERENTIABLE), x)


def test_a_static_graph_keeps_the_batch_free():
    formulas = (
        "x.inverse(); x.slogdet()[1]; L.pinv(x); L.solve(x, x.sin()); L.svdvals(x)"
    )
    calls = [(torch.randn(n, 3, 3) + 3 * torch.eye(3),) for n in (2, 4)]
    same_when_static(
        together(
            "x",
            spelled(formulas),
            "x.matrix_exp(); x.matrix_power(-3); x.logdet(); x.erfinv()",
        ),
        *calls,
    )
