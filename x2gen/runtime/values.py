"""Containers, objects, dtypes and devices as TorchScript handles them."""

import itertools
from typing import Any

import paddle


class ModelOutput(dict):
    """Results by name, as transformers has them: `out.logits`, `out["logits"]`, `out[0]`."""

    def __init__(self, items: Any = (), **named: Any) -> None:
        for name, value in dict(items, **named).items():
            (vars(self) if value is None else self)[name] = value

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, key: Any) -> Any:
        return (
            super().__getitem__(key) if isinstance(key, str) else (*self.values(),)[key]
        )


def required(value: Any) -> Any:
    if value is None:
        raise ValueError("expected a value, not None")
    return value


def pop_first(table: dict) -> tuple:
    """TorchScript's `popitem` takes the oldest item, Python's the newest."""
    key = next(iter(table))
    return key, table.pop(key)


def has_type(value: Any, kind: Any) -> bool:
    """`isinstance` that looks inside containers, and takes no bool for an int."""
    outer = getattr(kind, "__origin__", None)
    inner = list(getattr(kind, "__args__", ()))
    if outer is None and inner:
        return any(has_type(value, case) for case in inner)
    if outer is None:
        return isinstance(value, kind) and not (kind is int and isinstance(value, bool))
    if not isinstance(value, outer):
        return False
    if outer is tuple:
        return len(value) == len(inner) and all(map(has_type, value, inner))
    items = value.values() if outer is dict else ()
    return all(has_type(key, inner[0]) for key in value) and all(
        has_type(item, inner[1]) for item in items
    )


def restore(kind: Any, /, **fields: Any) -> Any:
    """An object as it was saved, without running its constructor again."""
    instance = kind.__new__(kind)
    vars(instance).update(fields)
    return instance


def common_shape(a: list[int], b: list[int]) -> list[int]:
    """The shape that both broadcast to."""
    pairs = list(itertools.zip_longest(a[::-1], b[::-1], fillvalue=1))
    if any(m != n and 1 not in (m, n) for m, n in pairs):
        raise ValueError(f"the shapes {a} and {b} do not broadcast")
    return [n if m == 1 else m for m, n in reversed(pairs)]


def device_index(device: str) -> int | None:
    index = device.partition(":")[2]
    return int(index) if index else None


# TorchScript passes a dtype as an integer.
DTYPE_CODES = {
    paddle.uint8: 0,
    paddle.int8: 1,
    paddle.int16: 2,
    paddle.int32: 3,
    paddle.int64: 4,
    paddle.float16: 5,
    paddle.float32: 6,
    paddle.float64: 7,
    paddle.complex64: 9,
    paddle.complex128: 10,
    paddle.bool: 11,
    paddle.bfloat16: 15,
}


def dtype_code(dtype: paddle.dtype) -> int:
    return DTYPE_CODES[dtype]


def dtype_from_code(code: int | None) -> paddle.dtype | None:
    if code is None:
        return None
    return {number: dtype for dtype, number in DTYPE_CODES.items()}[code]


def number_to_tensor(number: complex) -> paddle.Tensor:
    """TorchScript boxes a number at its full width."""
    if paddle.is_tensor(number):  # a static graph's free size
        return number
    widths = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
    return paddle.to_tensor(number, dtype=widths[type(number)])


def scalar_like(number: complex, x: paddle.Tensor) -> paddle.Tensor:
    """Paddle would round a large integer on its way into `x`."""
    return number_to_tensor(number).astype(x.dtype)


def fitting_out(result: paddle.Tensor, out: paddle.Tensor) -> paddle.Tensor:
    """PyTorch resizes an `out=` tensor, which other names for it would have to show."""
    if result.shape != out.shape:
        raise ValueError(f"out= has the shape {out.shape}, not {result.shape}")
    return result
