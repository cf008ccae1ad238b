"""What a plugin imports, and how one is loaded. See docs/operators.md."""

from __future__ import annotations

import ast
import inspect
import os
import runpy
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from x2gen.emitters.expression import Expr, F, math, nn, np, ops, paddle
from x2gen.emitters.helpers import Helper
from x2gen.emitters.registry import Unsupported, current, emit, extended, helper
from x2gen.errors import ConversionError

__all__ = [
    "F",
    "Unsupported",
    "emit",
    "helper",
    "math",
    "nn",
    "np",
    "ops",
    "paddle",
    "runtime",
]


def runtime(function: Callable[..., Any]) -> Expr:
    """Have a function copied into `_ops.py`. Emitters call it by its name."""
    import black

    lines = textwrap.dedent(inspect.getsource(function)).splitlines()
    start = ast.parse("\n".join(lines)).body[0].lineno - 1  # after the decorators
    text = black.format_str("\n".join(lines[start:]), mode=black.Mode()).rstrip()
    if function.__name__ in current().helpers:
        raise ConversionError(f"there is a helper called {function.__name__} already")
    current().added_helpers[function.__name__] = Helper(function.__name__, text)
    return getattr(ops, function.__name__)


@contextmanager
def loaded(files: Iterable[str | os.PathLike[str]]) -> Iterator[None]:
    """Their emitters come before the built-in ones, until the block ends."""
    with extended():
        for file in files:
            try:
                runpy.run_path(os.fspath(file))
            except Exception as error:  # the user's own code runs here
                cause = f"{type(error).__name__}: {error}"
                raise ConversionError(f"the plugin {file} failed: {cause}") from error
        yield
