"""Compare what Paddle gave with what PyTorch gave."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from x2gen.harness.values import Array, leaves
from x2gen.ir import dtypes

# By precision: the error allowed relative to an element, and to the largest element.
TOLERANCES = {
    "float32": (1e-3, 1e-4),
    "float16": (2e-2, 1e-2),
    "bfloat16": (5e-2, 3e-2),
    "int8": (2e-2, 2 / 127),  # a step, where 127 of them span both signs
}
_SMALLEST_SCALE = 1e-30


@dataclass(frozen=True)
class Tolerance:
    precision: str = "float32"  # no value is held to a finer one
    rtol: float | None = None
    atol: float | None = None
    is_widened: bool = False  # float32 stands in for half precision

    def allowed(self, want: np.ndarray, *computed_in: str) -> np.ndarray:
        names = {self.precision, *computed_in} & TOLERANCES.keys()
        rtol, share = max(TOLERANCES[name] for name in names)
        atol = share * max(_scale(want), 1e-3) if self.atol is None else self.atol
        return atol + (rtol if self.rtol is None else self.rtol) * np.abs(want)


@dataclass(frozen=True)
class Finding:
    """How one tensor or plain value compares. `problem` is empty if it agrees."""

    problem: str = ""
    absolute: float = 0.0
    relative: float = 0.0  # to the largest element
    compared: int = 0  # how many numbers, NaN aside
    is_of_type: bool = False  # the two differ in more than values and sizes


def compare(got: Any, want: Any, tolerance: Tolerance, at: str) -> Iterator[Finding]:
    if isinstance(got, Array) and isinstance(want, Array):
        yield _compare_arrays(got, want, tolerance, at)
    elif _kind(got) != _kind(want):
        yield _unlike(at, f"a {_kind(got)}", f"a {_kind(want)}", is_of_type=True)
    elif isinstance(want, dict) and list(got) != list(want):
        yield _unlike(at, f"keyed by {list(got)}", list(want))
    elif isinstance(want, list | tuple) and len(got) != len(want):
        yield _unlike(at, f"{len(got)} long", len(want))
    elif isinstance(want, dict | list | tuple):
        for key in want if isinstance(want, dict) else range(len(want)):
            yield from compare(got[key], want[key], tolerance, f"{at}[{key!r}]")
    elif isinstance(want, float | complex):
        yield _compare_values(np.array(got), Array.of(want), tolerance, at)
    else:
        yield Finding(compared=1) if got == want else _unlike(at, repr(got), repr(want))


def are_identical(one: Any, other: Any) -> bool:
    exact = Tolerance(rtol=0, atol=0)
    return not any(finding.problem for finding in compare(one, other, exact, ""))


def has_nan(value: Any) -> bool:
    numbers = (v.data if isinstance(v, Array) else v for v in leaves(value))
    return any(np.isnan(n).any() for n in numbers if isinstance(n, np.ndarray | float))


def relative_error(got: np.ndarray, want: np.ndarray) -> float:
    return float(_errors(got, want).max(initial=0)) / max(_scale(want), _SMALLEST_SCALE)


def distance(got: Any, want: Any) -> float:
    """Euclidean, between arrays or numbers."""
    return float(np.linalg.norm(_errors(np.asarray(got), np.asarray(want))))


def length(values: Any) -> float:
    """Of the finite ones."""
    return distance(np.where(np.isfinite(values), values, 0), 0)


def _kind(value: Any) -> str:
    if isinstance(value, Array):
        return "tensor"
    return "tuple" if isinstance(value, tuple) else type(value).__name__


def _unlike(at: str, got: Any, want: Any, is_of_type: bool = False) -> Finding:
    problem = f"{at} is {got}, where PyTorch's is {want}"
    return Finding(problem, math.inf, math.inf, is_of_type=is_of_type)


def _compare_arrays(got: Array, want: Array, tolerance: Tolerance, at: str) -> Finding:
    is_widened = tolerance.is_widened and want.dtype in dtypes.HALVES
    dtype = "float32" if is_widened else want.dtype
    if (got.dtype, got.data.shape) != (dtype, want.data.shape):
        is_of_type = (got.dtype, got.data.ndim) != (dtype, want.data.ndim)
        return _unlike(at, got, want, is_of_type)
    return _compare_values(got.data, want, tolerance, at)


def _compare_values(
    got: np.ndarray, expected: Array, tolerance: Tolerance, at: str
) -> Finding:
    want = expected.data
    errors = _errors(got, want)
    if want.dtype.kind in "fc":
        finite = np.where(np.isfinite(want), _widest(want), 0)
        wrong = errors > tolerance.allowed(finite, expected.dtype, expected.precision)
    else:
        wrong = got != want
    absolute, problem = float(errors.max(initial=0)), ""
    if wrong.any():
        worst = np.where(wrong, errors, -1).argmax()
        problem = (
            f"{at} differs in {wrong.sum():,} of {wrong.size:,} values; the worst is "
            f"{got.flat[worst]!s}, where PyTorch's is {want.flat[worst]!s}"
        )
    relative = absolute / max(_scale(want), _SMALLEST_SCALE)
    return Finding(problem, absolute, relative, int((want == want).sum()))


def _widest(values: np.ndarray) -> np.ndarray:
    return values.astype(np.result_type(values.dtype, np.float64), copy=False)


def _errors(got: np.ndarray, want: np.ndarray) -> np.ndarray:
    """Equal infinities and NaNs count as 0, and unequal ones as infinite."""
    with np.errstate(all="ignore"):
        errors = np.abs(_widest(got) - _widest(want))
    same = (got == want) | ((got != got) & (want != want))
    return np.where(same, 0.0, np.where(np.isnan(errors), np.inf, errors))


def _scale(values: np.ndarray) -> float:
    """The largest element. Huge ones are masks, and would hide every error."""
    sizes = np.abs(_widest(values))
    ordinary = sizes[sizes < 1e30]
    return float(
        (ordinary if ordinary.any() else sizes[np.isfinite(sizes)]).max(initial=0)
    )
