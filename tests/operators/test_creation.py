import torch
from support.tensor_formulas import DTYPES, check_all, code_of, layouts


def test_constant_tensors():
    formulas = """
        torch.zeros(2, 3); torch.ones(a.shape, dtype=a.dtype); torch.full([2], 3)
        torch.full([2], True); torch.full([], 0.1, dtype=a.dtype); torch.zeros_like(a)
        torch.full([2], True, dtype=torch.float); torch.full([1], a.flatten()[0].item())
        torch.ones_like(a, dtype=torch.int32); torch.full_like(a, 3); a.new_zeros([2, 0])
        torch.full_like(a, 9007199254740993); torch.full_like(a, 0.1); a.new_full([2], 2.5)
        a.new_ones([a.dim()], dtype=torch.bool); torch.scalar_tensor(2)
        torch.empty(2, 3).fill_(1); torch.empty_like(a).zero_(); a.new_empty([2]).fill_(1)
        torch.empty_strided([2, 3], [1, 2]).fill_(2); torch.eye(3)
        torch.eye(2, a.dim(), dtype=a.dtype)
    """
    check_all(formulas, [(x,) for dtype in DTYPES for x in layouts(dtype)])


def test_literals():
    formulas = """
        torch.tensor(n); torch.tensor(r); torch.tensor(True); torch.tensor([[n, 2], [3, 4]])
        torch.tensor([r, 0.1], dtype=torch.double); torch.tensor([r], dtype=torch.long)
        torch.tensor(a.shape); torch.as_tensor([n], dtype=a.dtype); torch.as_tensor(r)
        torch.tensor([r], requires_grad=True).requires_grad; torch.tensor([True, False])
        torch.tensor(r, dtype=torch.double); torch.as_tensor(r, dtype=torch.double)
        torch.as_tensor([r], dtype=torch.double); torch.tensor([n], dtype=torch.float)
        torch.tensor(1j)
    """
    calls = [(x, 2, 1.7) for x in layouts(torch.int32)]
    check_all(formulas, calls, "a, n: int, r: float")


def test_ranges():
    formulas = """
        torch.arange(n); torch.arange(2, n + 2); torch.arange(n, 0, -2); torch.arange(r)
        torch.arange(1, 1.3, 0.1); torch.arange(0, n, r, dtype=a.dtype); torch.arange(a[0])
        torch.arange(n, dtype=a.dtype); torch.arange(0, n, 2, dtype=torch.float)
        torch.arange(n, dtype=torch.half); torch.arange(-1.5, 4.2, r, dtype=a.dtype)
        torch.linspace(0, r, n); torch.linspace(-1.7, 40.6, n, dtype=a.dtype)
        torch.linspace(a[0], 2.0, n); torch.linspace(0.1, 1, n, dtype=torch.double)
        torch.logspace(-1, r, n); torch.logspace(0.5, 5, n, 2.0, dtype=a.dtype)
        torch.tril_indices(n, 3); torch.triu_indices(3, n, 1, dtype=torch.int32)
        torch.ops.aten.range(0, n, r)
    """
    calls = [(torch.tensor([3.5]).to(d), n, 1.2) for d in DTYPES[:4] for n in (0, 1, 6)]
    check_all(formulas, calls, "a, n: int, r: float")


def test_windows():
    formulas = """
        torch.hann_window(n); torch.hann_window(n, False, dtype=torch.double)
        torch.hamming_window(n); torch.hamming_window(n, False, 0.6, 0.3)
        torch.blackman_window(n); torch.bartlett_window(n); torch.bartlett_window(n, False)
        torch.kaiser_window(n); torch.kaiser_window(n, False, 5.0)
    """
    check_all(formulas, [(0,), (1,), (2,), (7,), (16,)], "n: int")


def test_one_hot():
    indices = torch.tensor([[0, 2], [3, 1]])
    calls = [(indices.t(),), (indices[0, 1],), (indices[:0],)]
    check_all(
        "torch.nn.functional.one_hot(a); torch.nn.functional.one_hot(a, 5); torch.nn.functional.one_hot(a, a.dim() + 4)",
        calls,
    )


def test_spelling():
    body = "return torch.zeros(a.size(0), 3), torch.arange(a.size(1))"
    assert (
        code_of(body)
        == "return paddle.zeros([a.shape[0], 3]), paddle.arange(a.shape[1])"
    )
