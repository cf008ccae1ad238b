"""Fourier transforms, whole and short-time."""

import pytest
import torch
from support.moved_elements import same_gradients, same_when_static, together
from support.tensor_formulas import check_all

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NAMES = "fft ifft rfft irfft hfft ihfft".split()


def signals(*shape):
    """Contiguous, transposed and sliced, and of every kind of dtype."""
    x = torch.randn(*shape)
    others = [x.double(), (x * 5).long(), x > 0, torch.complex(x, x.flip(0) + 1)]
    return [(x,), (x.mT.contiguous().mT,), (x[1:, ..., 1:],), *zip(others)]


def test_transforms():
    calls = ["(a)", "(a, 4, 0)", "(a, 9, norm='ortho')", "2(a, norm='forward')"]
    calls += ["2(a, [3, 8], [2, 0])", "n(a)", "n(a, [-1, 3])", "n(a, [5, -1], [-1, 1])"]
    calls += ["n(a, dim=[1])"]
    formulas = [f"torch.fft.{name}{call}" for name in NAMES for call in calls]
    check_all(";".join(formulas), signals(4, 5, 6))


def test_kernels_shifts_and_frequencies():
    formulas = """
        torch._fft_r2c(a, [0, 1], 1, True); torch._fft_r2c(a, [1], 2, False)
        torch._fft_c2c(a + 1j, [1], 0, False); torch._fft_c2c(a + 1j, [0, 1], 2, True)
        torch._fft_c2r(a + 1j, [0, 1], 2, 2 * a.size(1) - 1)
        torch.fft.fftshift(a); torch.fft.ifftshift(a); torch.fft.ifftshift(a, [-1])
        torch.fft.fftfreq(a.size(0), 0.1); torch.fft.fftfreq(a.size(1), dtype=7)
        torch.fft.rfftfreq(a.size(1), 3.0)
    """
    check_all(formulas, [call for call in signals(4, 5) if call[0].dtype != torch.bool])


def test_short_time_transform():
    formulas = """
        torch.stft(a, 16, return_complex=True); torch.stft(a, 16, return_complex=False)
        torch.stft(a, 15, 5, 8, w, pad_mode="constant", return_complex=True)
        torch.stft(a, 16, 3, 7, center=False, normalized=True, return_complex=True)
        torch.stft(a, 8, 8, window=w, onesided=False, return_complex=True)
        torch.stft(a, 8, window=w * 1j); torch.stft(a, 8, window=w.double() * 1j)
        torch.stft(a, 16, 3, 8, w, False, return_complex=True, align_to_window=True)
        torch.ops.aten.stft(a, 8, 2, 8, w, True, "circular", False, None, True)
    """
    calls = [*signals(3, 50), (torch.randn(41),)]
    check_all(formulas, [(x, torch.rand(8)) for (x,) in calls], "a, w")


def test_inverse_short_time_transform():
    formulas = """
        torch.istft(a, 16); torch.istft(a, 17, 3, 8, w, normalized=True)
        torch.istft(a, 16, 4, length=100); torch.istft(a, 16, 4, 8, w, length=11)
        torch.istft(a, 9, 2, center=False); torch.istft(a, 9, 2, return_complex=True)
        torch.istft(a, 9, 2, 8, w + 0.5j, return_complex=True)
    """
    x = torch.randn(2, 9, 7, dtype=torch.complex64)
    spectra = [x, x[0], x.mT.contiguous().mT, x.to(torch.complex128)]
    check_all(formulas, [(x, torch.rand(8).to(x.real) + 0.5) for x in spectra], "a, w")


SPECTRAL = (
    "torch.fft.irfft2(torch.fft.rfft2(x[None].mT) * 2j, [24, x.size(0)]).mT",
    "torch.fft.rfft(x, 7).abs(); torch.fft.fft(x, 4, 0).real; torch.fft.fftshift(x)",
    "torch.fft.irfft(torch.fft.rfft(x) * 2j, 24); torch.fft.hfft(x * (1 + 2j))",
    "torch.istft(torch.stft(x, 8, return_complex=True).square(), 8)",
)


def test_gradients():
    same_gradients(together("x", *SPECTRAL), torch.randn(3, 24))


def test_a_static_graph_keeps_the_batch_free():
    same_when_static(
        together("x", *SPECTRAL), *[(torch.randn(n, 24),) for n in (2, 5, 6)]
    )
