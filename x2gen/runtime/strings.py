"""Strings as TorchScript has them: sequences of bytes."""

import enum
import re
from typing import Any

import paddle


def as_text(value: Any) -> str:
    """TorchScript prints 1.0 as `1.`, and strings in containers without quotes."""
    if isinstance(value, float):
        is_whole = value.is_integer() and abs(value) < 1e10
        return f"{value:.0f}." if is_whole else f"{value:.17g}"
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


def character(text: str, index: int) -> str:
    return bytes([text.encode()[index]]).decode()


def characters(text: str) -> list[str]:
    return [bytes([byte]).decode() for byte in text.encode()]


def split_words(text: str) -> list[str]:
    """Without a separator, TorchScript's `split` has no limit."""
    return [word for word in re.split("[ \t\r\n]", text) if word]


def split_lines(text: str, keepends: bool) -> list[str]:
    return text.splitlines(keepends)


def search_text(method: str, text: str, part: str, start: int, end: int) -> Any:
    """A negative end counts from one past the last byte."""
    data = text.encode()
    end = max(len(data) + end + 1, 0) if end < 0 else end
    return getattr(data, method)(part.encode(), start, end)
