"""Tensors and the containers around them, in a form that needs no framework."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# A prime, so that no axis of a tensor lines up with it.
SKETCH_SIZE = 4093


@dataclass
class Array:
    """A tensor. `dtype` is kept apart, because bfloat16 travels as float32."""

    data: np.ndarray
    dtype: str
    precision: str = "float32"  # the coarsest floating type that went into it

    @classmethod
    def of(cls, data: Any) -> Array:
        return cls(np.array(data), np.asarray(data).dtype.name)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.data.shape)}"


def named_tuple(fields: Sequence[str], items: Any) -> tuple[Any, ...]:
    make: Any = collections.namedtuple
    return make("Named", fields, rename=True)(*items)


def mapped(value: Any, leaf: Callable[[Any], Any]) -> Any:
    """Copy nested tuples, lists and dicts, with `leaf` applied to all else."""
    if isinstance(value, dict):
        return {key: mapped(item, leaf) for key, item in value.items()}
    if not isinstance(value, (list, tuple)):
        return leaf(value)
    items = [mapped(item, leaf) for item in value]
    if hasattr(value, "_fields"):
        return named_tuple(value._fields, items)
    return items if isinstance(value, list) else tuple(items)


def leaves(value: Any) -> Iterator[Any]:
    return (leaf for _, leaf in placed_leaves(value, ""))


def placed_leaves(value: Any, place: str) -> Iterator[tuple[str, Any]]:
    """Each with the subscripts that lead to it from `place`."""
    if isinstance(value, (dict, list, tuple)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from placed_leaves(item, f"{place}[{key!r}]")
    else:
        yield place, value


def sketch(data: np.ndarray, size: int = SKETCH_SIZE) -> np.ndarray:
    """At most `size` sums, to which every element adds. A small tensor stays whole."""
    flat = data.reshape(-1)
    if flat.dtype.kind == "c":
        flat = np.concatenate([flat.real, flat.imag])
    if flat.size <= size:
        return flat.astype(np.float64)
    whole = flat.size - flat.size % size
    with np.errstate(all="ignore"):
        sums = flat[:whole].reshape(-1, size).sum(0, dtype=np.float64)
        sums[: flat.size - whole] += flat[whole:]
    return sums
