"""Fourier transforms, whole and short-time."""

from __future__ import annotations

from x2gen.emitters.aten.creation import FLOAT_VECTOR
from x2gen.emitters.aten.operands import as_floating
from x2gen.emitters.expression import OMIT, Arg, Expr, kind_of, ops, optional, paddle
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import dtype, rank
from x2gen.emitters.rules.results import LIKE_INPUT, Result
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer
from x2gen.ir.types import Facts

_SPECTRUM = Result(dtype.spectrum, rank.kept)
_SIGNAL = Result(dtype.part(dtype.spectrum), rank.kept)


def _transform(name: str, x: Arg, size: Arg, dim: Arg, norm: Arg) -> Expr:
    """`dim` is one axis, a list of them, or None for all."""
    norm = OMIT if norm is None else optional(norm, "backward")
    if size is not None or name not in ("fft", "ifft"):
        return getattr(ops, name)(x, optional(size), dim=optional(dim, -1), norm=norm)
    if kind_of(dim) == "int":
        stock = getattr(paddle.fft, name)
        return stock(as_floating(x), axis=optional(dim, -1), norm=norm)
    return getattr(paddle.fft, f"{name}n")(
        as_floating(x), axes=optional(dim), norm=norm
    )


def _family(name: str) -> None:
    pure.emit(f"fft_{name}", lambda x, n, dim, norm: _transform(name, x, n, dim, norm))
    pure.emit(
        f"fft_{name}2 fft_{name}n",
        lambda x, s, dim, norm: _transform(name, x, s, dim, norm),
    )


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    _family(_name)
for _suffix in ("", "2", "n"):
    declare(
        f"fft_fft{_suffix} fft_ifft{_suffix} fft_rfft{_suffix} fft_ihfft{_suffix}",
        result=_SPECTRUM,
    )
    declare(f"fft_irfft{_suffix} fft_hfft{_suffix}", result=_SIGNAL)

# The kernels under those: they divide by 1, by the root of the size or by the size.
_FORWARD = ("backward", "ortho", "forward")
_BACKWARD = _FORWARD[::-1]


@pure.emit("_fft_c2c", result=_SPECTRUM)
def _complex(x: Arg, dim: Arg, normalization: Arg, forward: Arg) -> Expr:
    name, norms = ("fft", _FORWARD) if forward else ("ifft", _BACKWARD)
    return _transform(name, x, None, dim, norms[normalization])


@pure.emit("_fft_r2c", result=_SPECTRUM)
def _from_real(x: Arg, dim: Arg, normalization: Arg, onesided: Arg) -> Expr:
    name = "rfft" if onesided else "fft"
    return _transform(name, x, None, dim, _FORWARD[normalization])


@pure.emit("_fft_c2r", result=_SIGNAL)
def _to_real(x: Arg, dim: Arg, normalization: Arg, last_dim_size: Arg) -> Expr:
    sizes = [-1] * (len(dim) - 1) + [last_dim_size]
    return _transform("irfft", x, sizes, dim, _BACKWARD[normalization])


pure.emit(
    "fft_ifftshift",
    lambda x, dim: ops.fftshift(x, optional(dim), inverse=True),
    result=LIKE_INPUT,
)
pure.helper("fft_fftshift", "fftshift", result=LIKE_INPUT)
pure.helper("fft_fftfreq", "fftfreq", result=FLOAT_VECTOR)
pure.helper("fft_rfftfreq", "rfftfreq", result=FLOAT_VECTOR)


def _windowed_dtype(layer: Layer) -> str | None:
    """Of `stft` and `istft`, whose window promotes with the frames."""
    frames, window = dtype.spectrum(layer), layer.named["window"]
    weights = frames if window.type.kind == "none" else window.facts.dtype
    is_complex = layer.attrs.get("return_complex")
    if not frames or not weights or is_complex is None:
        return None
    whole = dtypes.promote(frames, weights)
    return whole if is_complex else dtype.part(dtype.fixed(whole))(layer)


def _framed_rank(layer: Layer) -> Facts:
    is_complex = layer.attrs.get("return_complex")
    if is_complex is None:
        return Facts(min_rank=2)
    return rank.plus(1 if is_complex else 2)(layer)


pure.helper("stft", result=Result(_windowed_dtype, _framed_rank))
pure.helper("istft", result=Result(_windowed_dtype, rank.plus(-1)))
