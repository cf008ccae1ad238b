"""Strings as TorchScript has them: sequences of bytes."""

import enum
from typing import Any

import numpy as np
import paddle


@paddle.jit.not_to_static  # a converted function cannot call itself
def as_text(value: Any) -> str:
    """TorchScript prints 1.0 as `1.`, and strings in containers without quotes."""
    if isinstance(value, float):
        is_whole = value.is_integer() and abs(value) < 1e10
        return f"{int(value)}." if is_whole else f"{value:.17g}"
    if isinstance(value, complex):
        sign = "-" if value.imag < 0 else "+"
        return f"{as_text(value.real)}{sign}{as_text(abs(value.imag))}j"
    if isinstance(value, list):
        return f"[{', '.join(map(as_text, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(as_text, value))}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        items = (f"{as_text(key)}: {as_text(item)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, enum.Enum):
        return f"Enum<{type(value).__name__}.{value.name}>"
    return str(value.numpy() if isinstance(value, paddle.Tensor) else value)


def fill_braces(template: str, *values: Any) -> str:
    """TorchScript's `format` knows only `{}`."""
    first, *texts = template.split("{}")
    return first + "".join(as_text(values[i]) + text for i, text in enumerate(texts))


def fill_percents(template: str, *values: Any) -> str:
    """TorchScript's `%` prints floats in single precision."""
    if len(values) == 1 and isinstance(values[0], tuple):
        values = values[0]
    parts = [part.split("%")[1:] for part in template.split("%%")]
    kinds = [field[:1] for fields in parts for field in fields]
    forms = {"s": as_text, **dict.fromkeys("eEfF", np.float32)}
    return template % tuple(
        forms[kind](value) if kind in forms else value
        for kind, value in zip(kinds, values)
    )


def character(text: str, index: int) -> str:
    return bytes([text.encode()[index]]).decode()


def characters(text: str) -> list[str]:
    return [bytes([byte]).decode() for byte in text.encode()]


def split_words(text: str) -> list[str]:
    """Without a separator, TorchScript's `split` has no limit."""
    spaced = text.translate(str.maketrans("\t\r\n", "   "))
    return [word for word in spaced.split(" ") if word]


def split_lines(text: str, keepends: bool) -> list[str]:
    """Each end of a line is one character, and with `keepends` an item of its own."""
    lines = [""]
    for letter in text:
        if letter in "\n\r\v\f\x1c\x1d\x1e":
            lines += [letter, ""] if keepends else [""]
        else:
            lines[-1] += letter
    return lines if lines[-1] else lines[:-1]


def search_text(method: str, text: str, part: str, start: int, end: int) -> Any:
    """A negative end counts from one past the last byte."""
    data = text.encode()
    end = max(len(data) + end + 1, 0) if end < 0 else end
    return getattr(data, method)(part.encode(), start, end)
