"""Arithmetic and reductions at the edges of number and dtype, where Paddle's differ."""

import math

import pytest
import torch
from support.conversions import from_python, scripted, to_paddle
from support.moved_elements import same_in_the_predictor, same_when_static, together
from support.tensor_formulas import check_all, check_formulas, check_known, methods
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
inf, nan = math.inf, math.nan


def check_both_ways(formulas, x):
    check_all(formulas, [(x,)])
    check_known(formulas, [(x,)])


def test_long_sums():
    formulas = """
        a.sum(); a.mean(); a.sum(-1); a.mean(-1); a.mT.contiguous().sum(-2); a.cumsum(-1)
        a.unsqueeze(0).mean([0, -1], True); a.nanmean(-1); a.logsumexp(-1).exp()
        a.cumsum(-1).sin(); (a * (torch.arange(a.size(-1)) % 2)).var(-1); a.std(-1) > 0
        (a.norm(2, -1) / a.double().norm(2, -1) - 1).abs() < 1e-3
    """
    check_both_ways(formulas, torch.full([2, 100_003], 0.7))
    long = torch.full([2, 300_007], 0.7)
    norms = methods(["return a.norm(2, 1)"], "a").model.f0(to_paddle(long))
    assert norms.tolist() == pytest.approx([0.7 * 300_007**0.5] * 2, rel=5e-6)


def test_long_sums_in_a_static_graph():
    model = together("x", "x.sum(0); x.mean(1); x.mean(); x.cumsum(0); x.cumsum(1)")
    calls = [(torch.full([n, 300], 0.7),) for n in (2, 20_000)]
    same_when_static(model, *calls)
    same_in_the_predictor(model, calls[0], as_documented=True)


def test_roots_and_exponentials_far_out():
    squares = torch.arange(200.0) ** 2
    x = torch.cat([squares, torch.tensor([inf, -inf, nan, -200, -1e9, 1e-40])])
    formulas = "a.sqrt().floor(); (a ** 0.5).ceil(); a.sqrt() > 0; a.exp() > 0"
    check_both_ways(f"{formulas}; a.unsqueeze(-1).norm(2, -1).floor()", x)
    same_when_static(together("x", formulas.replace("a", "x")), (x,))


def test_huge_and_tiny_values():
    x = torch.tensor([1.0, 2, 4])
    check_all("a.std().log()", [(x * 1e25,), (x * 1e-25,)])
    check_all("a.erfinv().log(); torch.igamma(a * 0 + 2, a).log()", [(x * 1e-9,)])


def test_signed_zeros():
    formulas = """
        torch.atan2(-a, a * 0 - 1); 1 / (a * -2); (a * 0).signbit(); (-a) ** -1.0
        a.copysign((a * 3).flip(0) * 2).reciprocal(); torch.complex(a - 2, -a).angle()
        1 / torch.add(-a, a, alpha=-2); 1 / a.deg2rad(); 1 / a.sqrt(); 1 / (-a).abs()
    """
    check_both_ways(formulas, torch.tensor([0.0, -0.0, 1, -1]))


def test_a_signed_zero_through_calls_containers_and_writes():
    class Flip(nn.Module):
        def forward(self, x):
            return -x

    class Angles(nn.Module):
        def __init__(self):
            super().__init__()
            self.flip, self.last = Flip(), torch.zeros(2)

        def invert(self, x):
            return 1 / x

        def forward(self, x):
            parts, written, turned = [self.flip(x)], x.clone(), x
            for _ in range(x.size(0) - 1):
                parts.append(x * -2)
                turned = -turned
            written[:1].mul_(-1)
            self.last = x * -3
            parts += [written, turned, self.last]
            return self.invert(torch.cat(parts))

    scripted(Angles(), (torch.tensor([0.0, 2.0]),))


def test_numbers_that_arrive_at_run_time():
    formulas = "a + n; n - a; a * n; a // n; a % n; a * r; a / r; a.clamp(max=r)"
    whole, half = torch.tensor([3, -5, 2**61]), torch.tensor([1e-3, 0.5]).half()
    calls = [(whole, 2**60 + 1, 0.3), (half, 3, 1e5), (half * 1e4, 3, 1e-7)]
    check_all(formulas, calls, "a, n: int, r: float")
    check_all("a.long() + n; a.long() * n", calls[:1], "a, n: int, r: float")


@pytest.mark.parametrize("name", ["float16", "bfloat16", "int8", "uint8"])
def test_dtypes_without_a_kernel(name):
    unary = """
        abs round frac exp exp2 log sqrt rsqrt sin tanh sigmoid erf lgamma reciprocal
        mean std nan_to_num
    """
    formulas = ";".join(f"torch.{function}(a)" for function in unary.split()) + """
        a * a; a // 2; a % 0.7; 2.0 ** a; a >= 0.1; a.clamp(0.1, 3); a.max(-1)[0]
        torch.isin(a, 0.1); a.atan2(a); a.fmax(a * 2); a.cumsum(-1); a.sin().erfc()
        a.nextafter(a * 2) > a; (a / 0).nan_to_num(); a.sin().float().mean()
    """
    x = torch.tensor([0.1, 1, 2.25, 7]).to(getattr(torch, name))
    unsupported = check_formulas(formulas, [(x,)])
    assert len(unsupported) < 6
    check_known(formulas, [(x,)])


def test_the_index_of_nan():
    x = torch.tensor([[1, nan, 3, nan], [nan, 0, 0, 0], [0, 1, 2, nan]])
    check_both_ways("a.max(-1); a.min(-1)[1]; a.min(-2)[0]; a.clamp(0, 1)", x)


def test_a_matrix_of_nan_gives_nan():
    formulas = "a.inverse(); torch.linalg.solve(a, a); a.matrix_power(-2); a.det()"
    x = torch.stack([torch.full([2, 2], nan), torch.eye(2) * 2])
    check_all(f"{formulas}; torch.linalg.cholesky_ex(a)[1]", [(x,)])


@pytest.mark.parametrize("index", [-1, 2])
def test_an_index_out_of_range_raises(index):
    for call in ("searchsorted(i, i, sorter=i)", "nn.functional.one_hot(i, 2)"):
        function = from_python(f"def f(i):\n    return torch.{call}")
        scripted(function, (torch.tensor([0, index]),), may_raise=True)
