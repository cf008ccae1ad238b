"""Vector norms and distances."""

import torch
from support.moved_elements import layouts, same_gradients, same_when_static, together
from support.tensor_formulas import check_all

ORDERS = ["0.0", "1.0", "2.0", "3.5", "float('inf')"]


def test_norms():
    formulas = [
        f"torch.linalg.vector_norm(a, {p}); torch.norm(a, {p}, [-1, 0], True)"
        for p in [*ORDERS, "-1.0", "-float('inf')"]
    ]
    formulas += ["a.norm(2, [1, 2]); torch.linalg.vector_norm(a, 1, 0, dtype=7)"]
    formulas += [
        "a.renorm(2, 0, 20.0); a.renorm(1, -1, 0.5); torch.norm_except_dim(a, 2, 1)"
    ]
    x = torch.randn(2, 3, 4)
    others = [x.double(), x.half(), x + 1j * x.flip(0), x[0, 0, 0], x[:, :0]]
    check_all(";".join(formulas), zip([*layouts(2, 3, 4), *others]))


def test_distances():
    formulas = [
        f"torch.cdist(a, b, {p}); torch.pdist(a, {p}); a.dist(b[:1], {p})"
        f"; torch.pairwise_distance(a, b[:1], {p}, 0.1, True)"
        for p in ORDERS
    ]
    formulas += [
        "torch.cosine_similarity(a, b[:1], -1); torch.cosine_similarity(a, b[:1, :1])"
    ]
    shapes = [
        ((4, 3), (5, 3)),
        ((30, 3), (2, 3)),
        ((2, 4, 3), (1, 4, 3)),
        ((0, 3), (2, 3)),
    ]
    calls = [(torch.randn(a), torch.randn(b)) for a, b in [*shapes, ((1, 0), (2, 0))]]
    a, b = calls[0]
    calls += [(a.double(), b.double()), (a.mT[:, 1:], b[::2]), (a.long(), b)]
    check_all(";".join(formulas), calls, "a, b")


def test_the_cosine_of_tiny_vectors():
    x = torch.rand(2, 5) * 1e-6
    check_all("torch.cosine_similarity(a, a.flip(0))", [(x,), (x * 0,), (x / 1e4,)])


def test_gradients_where_points_meet():
    model = together(
        "x",
        "x.norm(2, 1); x.norm(1, 1); x.norm(3, 1); torch.cdist(x, x); torch.pdist(x)",
        "torch.cdist(x, x, 1.0); x.renorm(2, 0, 1.0); x.norm(float('inf'), 1)",
        "torch.cosine_similarity(x + 1, x.flip(0) + 2)",
    )
    same_gradients(
        model, torch.tensor([[0.0, 0, 0], [1, -2, 2], [1, -2, 2], [3, 0, 1]])
    )


def test_a_static_graph_keeps_the_batch_free():
    model = together(
        "x", "x.norm(2, 0); torch.cdist(x, x + 1); torch.cosine_similarity(x, x + 1)"
    )
    same_when_static(model, *[(torch.randn(n, 3),) for n in (2, 5)])
