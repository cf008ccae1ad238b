"""Strings as TorchScript has them: sequences of bytes."""

import enum
from typing import Any

import numpy as np
import paddle


def utf8(text: str) -> bytes:
    """A string that was cut through a letter holds the stray bytes as surrogates."""
    return text.encode(errors="surrogateescape")


def from_utf8(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def rejoined(text: str) -> str:
    """Stray bytes that have come together are a letter again."""
    return from_utf8(utf8(text))


@paddle.jit.not_to_static  # a converted function cannot call itself
def byte_order(item: Any) -> Any:
    """The key by which TorchScript sorts strings, and tuples that hold some."""
    if isinstance(item, tuple):
        return tuple(map(byte_order, item))
    return utf8(item) if isinstance(item, str) else item


def on_bytes(method: str, *args: Any) -> Any:
    """A method of strings, as it works on their bytes."""
    data, *rest = [utf8(arg) if isinstance(arg, str) else arg for arg in args]
    result = getattr(data, method)(*rest)
    if isinstance(result, list | tuple):
        return type(result)([from_utf8(part) for part in result])
    return from_utf8(result) if isinstance(result, bytes) else result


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
    parts = [as_text(values[index]) + text for index, text in enumerate(texts)]
    return rejoined(first + "".join(parts))


def fill_percents(template: str, *values: Any) -> str:
    """TorchScript's `%` prints floats in single precision."""
    if len(values) == 1 and isinstance(values[0], tuple):
        values = values[0]
    parts = [part.split("%")[1:] for part in template.split("%%")]
    kinds = [field[:1] for fields in parts for field in fields]
    forms = {"s": as_text, "c": from_byte, **dict.fromkeys("eEfF", np.float32)}
    shown = [
        forms[kind](value) if kind in forms else value
        for kind, value in zip(kinds, values)
    ]
    return rejoined(template % tuple(shown))


def from_byte(code: int | str) -> str:
    """TorchScript's `chr` keeps the lowest byte."""
    return code if isinstance(code, str) else from_utf8(bytes([code % 256]))


def character(text: str, index: int) -> str:
    return from_utf8(bytes([utf8(text)[index]]))


def characters(text: str) -> list[str]:
    return [from_utf8(bytes([byte])) for byte in utf8(text)]


# TorchScript takes each byte of U+2028 and U+2029 for an end of a line.
LINE_ENDS = b"\n\r\v\f\x1c\x1d\x1e\x85\xe2\x80\xa8\xa9"


def split_words(text: str) -> list[str]:
    """Without a separator, TorchScript's `split` has no limit."""
    spaced = utf8(text).translate(bytes.maketrans(LINE_ENDS, b" " * len(LINE_ENDS)))
    return [from_utf8(word) for word in spaced.split()]


def split_lines(text: str, keepends: bool) -> list[str]:
    """Each end of a line is one byte, and with `keepends` an item of its own."""
    lines = [b""]
    for byte in utf8(text):
        if byte in LINE_ENDS:
            lines += [bytes([byte]), b""] if keepends else [b""]
        else:
            lines[-1] += bytes([byte])
    return [from_utf8(line) for line in (lines if lines[-1] else lines[:-1])]


def search_text(method: str, text: str, part: str, start: int, end: int) -> Any:
    """A negative end counts from one past the last byte."""
    data = utf8(text)
    end = max(len(data) + end + 1, 0) if end < 0 else end
    return getattr(data, method)(utf8(part), start, end)
