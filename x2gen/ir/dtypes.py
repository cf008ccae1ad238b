"""PyTorch's dtypes by name, and its rules for promoting them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce

from x2gen.ir.types import DTYPES, Facts

# TorchScript passes a dtype as its position in c10::ScalarType.
BY_CODE = {
    0: "uint8",
    1: "int8",
    2: "int16",
    3: "int32",
    4: "int64",
    5: "float16",
    6: "float32",
    7: "float64",
    9: "complex64",
    10: "complex128",
    11: "bool",
    15: "bfloat16",
}
CODES = {name: code for code, name in BY_CODE.items()}
HALVES = ("float16", "bfloat16")
INTEGERS = ("uint8", "int8", "int16", "int32", "int64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
COMPLEXES = ("complex64", "complex128")
# Paddle has CPU kernels for these in nearly every arithmetic operator.
REAL = ("float32", "float64")
FRACTIONAL = (*REAL, *COMPLEXES)
WIDE = ("int32", "int64", *REAL)

SCALAR_DTYPES = {
    "bool": "bool",
    "int": "int64",
    "float": "float32",
    "complex": "complex64",
}

_WIDER_THAN_BOTH = {
    ("uint8", "int8"): "int16",
    ("float16", "bfloat16"): "float32",
    ("float64", "complex64"): "complex128",
}


def name_of(torch_dtype: object) -> str:
    return str(torch_dtype).removeprefix("torch.")


def category(dtype: str) -> int:
    """0 for bool, 1 for integers, 2 for floats, 3 for complex numbers."""
    return (dtype in INTEGERS) + 2 * (dtype in FLOATS) + 3 * (dtype in COMPLEXES)


def promote(a: str, b: str) -> str:
    low, high = sorted((a, b), key=DTYPES.index)
    return _WIDER_THAN_BOTH.get((low, high), high)


def result_dtype(tensors: Sequence[Facts], scalars: Sequence[str] = ()) -> str | None:
    """`torch.result_type` of tensors and of Python scalars given by their kind."""
    if not tensors or not all(facts.dtype for facts in tensors):
        return None
    known = tuple((f.dtype, f.rank == 0, f.min_rank > 0) for f in tensors)
    return _result_dtype(known, tuple(scalars))


@cache
def _result_dtype(
    tensors: tuple[tuple[str, bool, bool], ...], scalars: tuple[str, ...]
) -> str | None:
    """Each tensor is its dtype, whether it is 0-dim, and whether it surely is not."""
    dtypes = [dtype for dtype, _, _ in tensors]
    # A tensor of unknown rank may or may not be 0-dim: both readings must agree.
    unsure = {dtype for dtype, *ranks in tensors if not any(ranks)}
    sure = [dtype for dtype, _, has_axes in tensors if has_axes]
    readings = [sure, [*sure, *unsure], *([*sure, dtype] for dtype in unsure)]
    results = set()
    for sized in readings:
        result = reduce(promote, dtypes)
        if sized:
            result = _outranks(reduce(promote, sized), result)
        for kind in scalars:
            if kind not in SCALAR_DTYPES and category(result) < 2:
                return None
            result = _outranks(result, SCALAR_DTYPES.get(kind, "float32"))
        results.add(result)
    return results.pop() if len(results) == 1 else None


def _outranks(strong: str, weak: str) -> str:
    """The weak side matters only where it is of a higher category."""
    if category(weak) <= category(strong):
        return strong
    if weak in COMPLEXES and strong in FLOATS:
        return promote(strong, "complex64")
    return promote(strong, weak)
