"""Values that cross between the two processes, whatever their NumPy versions."""

from __future__ import annotations

import collections
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# A prime, so that no axis of a tensor lines up with it.
SKETCH_SIZE = 4093


@dataclass
class Array:
    """A tensor. `dtype` is kept apart, because bfloat16 travels as float32."""

    data: np.ndarray
    dtype: str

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
    if isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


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


def append(path: Path, message: Any) -> None:
    with path.open("ab") as file:
        _Writer(file, protocol=4).dump(message)


def read(path: Path) -> Iterator[Any]:
    """Every whole message; a crash may have cut the last one short."""
    with path.open("rb") as file:
        while True:
            try:
                yield _Reader(file).load()
            except (EOFError, pickle.UnpicklingError):
                return


class _Writer(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, Array):
            return ["array", value.data, value.dtype]
        if isinstance(value, np.ndarray):
            return ["data", value.tobytes(), value.dtype.str, value.shape]
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return ["named", value._fields, list(value)]
        return None


class _Reader(pickle.Unpickler):
    def persistent_load(self, saved: Any) -> Any:
        kind, *parts = saved
        if kind == "data":
            return np.frombuffer(parts[0], parts[1]).reshape(parts[2])
        return Array(*parts) if kind == "array" else named_tuple(*parts)
