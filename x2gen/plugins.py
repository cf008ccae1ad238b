"""What a plugin imports, and how one is loaded. See docs/operators.md."""

from __future__ import annotations

import ast
import inspect
import os
import runpy
import sys
import textwrap
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from x2gen.emitters.emitter import HelperEmitter, Unsupported
from x2gen.emitters.expression import Expr, F, math, nn, np, ops, paddle
from x2gen.emitters.helpers import Helper
from x2gen.emitters.namespace import BUILTINS, IMPORTS
from x2gen.emitters.record import Operator
from x2gen.emitters.registry import Key, current, emit, extended, helper
from x2gen.emitters.rules import dtype, rank
from x2gen.emitters.rules.effects import ACTS, MAY_RETURN_INPUT, PURE
from x2gen.emitters.rules.results import LIKE_INPUT, Result
from x2gen.errors import ConversionError

__all__ = [
    "ACTS",
    "F",
    "LIKE_INPUT",
    "MAY_RETURN_INPUT",
    "PURE",
    "Result",
    "Unsupported",
    "dtype",
    "emit",
    "helper",
    "math",
    "nn",
    "np",
    "ops",
    "paddle",
    "rank",
    "runtime",
]


@dataclass
class _Plugin:
    source: bytes
    namespace: dict[str, Any]  # PyTorch forgets an operator when its library is freed
    operators: dict[Key, Operator]
    helpers: dict[str, Helper]


# A file runs once, like a module, since PyTorch refuses to define an operator twice.
_plugins: dict[Path, _Plugin] = {}


def runtime(function: Callable[..., Any]) -> Expr:
    """Have a function copied into `_ops.py`. Emitters call it by its name."""
    import black

    lines = textwrap.dedent(inspect.getsource(function)).splitlines()
    start = ast.parse("\n".join(lines)).body[0].lineno - 1  # after the decorators
    text = black.format_str("\n".join(lines[start:]), mode=black.Mode()).rstrip()
    _add_helper(Helper(function.__name__, text))
    return getattr(ops, function.__name__)


def _add_helper(added: Helper) -> None:
    if added.name in current().helpers.keys() | IMPORTS.keys():
        raise ConversionError(f"the name {added.name} is taken: rename that helper")
    current().added_helpers[added.name] = added


@contextmanager
def loaded(files: Iterable[str | os.PathLike[str]]) -> Iterator[None]:
    """Their emitters come before the built-in ones, until the block ends."""
    paths = list(dict.fromkeys(Path(file).resolve() for file in files))
    with extended() as registry:
        for path in paths:
            try:
                plugin = _plugin(path)
                for added in plugin.helpers.values():
                    _add_helper(added)
            except (Exception, SystemExit) as error:  # the user's own code runs here
                raise _failure(error, _place(error, [path]) or path.name) from error
            for key, record in plugin.operators.items():
                registry.add(key, record)
        try:
            yield
        except Exception as error:
            if place := _place(error, paths):
                raise _failure(error, place) from error
            raise


def _plugin(path: Path) -> _Plugin:
    source = path.read_bytes()
    if path not in _plugins or _plugins[path].source != source:
        if earlier := _plugins.pop(path, None):
            earlier.namespace.clear()
        _plugins[path] = _run(path, source)
    return _plugins[path]


def _run(path: Path, source: bytes) -> _Plugin:
    known = current().helpers
    with extended() as registry:
        registry.operators = {}
        sys.path.insert(0, str(path.parent))  # as for a script
        try:
            namespace = runpy.run_path(str(path))
        finally:
            sys.path.remove(str(path.parent))
    records = registry.operators
    helpers = {k: h for k, h in registry.added_helpers.items() if k not in known}
    names = known.keys() | helpers.keys()
    for added in helpers.values():
        if unknown := added.mentions - names - (IMPORTS.keys() - {"ops"}) - BUILTINS:
            raise ConversionError(
                f"{added.name}() uses {', '.join(sorted(unknown))}, which _ops.py will "
                "not have: define or import that inside the function"
            )
    for kernel, emitter in (
        (k, e) for (k, _), r in records.items() for e in r.emitters
    ):
        if isinstance(emitter, HelperEmitter) and emitter.helper_name not in names:
            raise ConversionError(
                f"{kernel} is mapped to {emitter.helper_name}(), which is no helper: "
                "define it with @runtime"
            )
    return _Plugin(source, namespace, records, helpers)


def _place(error: BaseException, paths: list[Path]) -> str:
    """The last line of a plugin that the error passed."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename) in paths]
    return f"{Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""


def _failure(error: BaseException, place: str) -> ConversionError:
    kind = "" if isinstance(error, ConversionError) else f"{type(error).__name__}: "
    return ConversionError(f"the plugin {place} failed: {kind}{error}")
