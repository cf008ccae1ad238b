"""Arithmetic on Python numbers where TorchScript differs from Python."""

import math

import numpy as np


def ratio(a: float, b: float) -> float:
    """Dividing by zero gives infinity or NaN."""
    return a / b if b != 0 else a * math.copysign(math.inf, b)


def floored_ratio(a: float, b: float) -> float:
    """The quotient is rounded to a float first, so `1 // 0.1` is 10."""
    return float(np.floor(ratio(a, b)))


def modulo(a: float, b: float) -> float:
    """As TorchScript rounds it; NaN for a zero divisor."""
    return float(np.fmod(b + np.fmod(a, b), b))


def float_divmod(a: float, b: float) -> tuple[float, float]:
    quotient = float(np.floor(a / b))
    return quotient, a - quotient * b


def float_remainder(a: float, b: float) -> float:
    """`math.remainder`, with NaN where Python raises."""
    return math.nan if b == 0 or math.isinf(a) else math.remainder(a, b)


def float_gamma(x: float) -> float:
    """Infinity or NaN where Python raises."""
    try:
        return math.gamma(x)
    except (ValueError, OverflowError):
        return math.nan if x <= -1 else math.copysign(math.inf, x)


def float_lgamma(x: float) -> float:
    """Infinity where Python raises."""
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def divide_parts(a: complex, b: float) -> complex:
    """Python makes `b` complex first, so an infinite part would spoil the other."""
    return complex(ratio(a.real, b), ratio(a.imag, b))


def divide_to_zero(a: int, b: int) -> int:
    """Integer division that rounds towards zero."""
    return a // b if (a < 0) == (b < 0) else -(-a // b)
