import pytest
import torch
from support.conversions import Method
from support.tensor_formulas import DTYPES, check_all, check_known, layouts, methods

from x2gen import ConversionError

OF_COMPLEX = """
    torch.real(a); torch.imag(a); a.conj(); a.conj_physical(); a.resolve_conj(); a.angle()
    torch.view_as_real(a); torch.view_as_complex(torch.view_as_real(a)); a.abs(); a.sgn()
    a * a + 2; a / (a + 1); a * 2j; a ** 2; a ** 1.5; a.exp(); a.sqrt(); a * a.abs(); -a
    a.isnan(); a.isreal(); a.nan_to_num(); torch.isclose(a, a.conj()); a - a.abs().long()
"""


def test_complex_tensors():
    torch.manual_seed(0)
    z = torch.randn(3, 4, dtype=torch.complex64)
    calls = [(z,), (z.t()[1:],), (z[0, 0].clone(),), (z[:0],)]
    check_all(OF_COMPLEX, [*calls, (z.to(torch.complex128),)])
    check_known(OF_COMPLEX, calls)


def test_real_tensors():
    formulas = """
        torch.real(a); a.conj(); a.angle(); torch.complex(a, a * 2)
        torch.polar(a.clamp(-9, 9), a.clamp(-1, 1))
    """
    check_all(formulas, [(x,) for dtype in DTYPES for x in layouts(dtype)])


def test_a_write_through_a_part_reaches_the_number():
    bodies = [
        f"z = a * 2\n torch.{view}(z)[1:] = 7\n return z"
        for view in ("real", "imag", "view_as_real")
    ]
    z = torch.randn(3, 2, dtype=torch.complex64)
    methods(bodies, "a").check(*[Method(f"f{index}", (z,)) for index in range(3)])


def test_a_write_through_a_conjugate_is_refused():
    with pytest.raises(ConversionError, match="share memory"):
        methods(["a.conj().mul_(2)\n return a"], "a")
