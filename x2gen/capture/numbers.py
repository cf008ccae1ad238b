"""Keep a size free where the model's code passes it through `int`, `len` or `math`."""

from __future__ import annotations

import builtins
import inspect
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import MethodType, SimpleNamespace
from typing import Any

import torch

_SYMBOLS = (torch.SymInt, torch.SymFloat)


def _stand_in(kind: type, symbol: type, convert: Any) -> type:
    class Alike(type):
        def __call__(cls, *args: Any, **keywords: Any) -> Any:
            if len(args) == 1 and torch.is_tensor(args[0]):
                args = (args[0].item(),)
            is_free = len(args) == 1 and isinstance(args[0], _SYMBOLS)
            return convert(*args) if is_free else kind(*args, **keywords)

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, kind | symbol)

        def __eq__(cls, other: object) -> bool:
            return other is cls or other is kind or other is symbol

        def __hash__(cls) -> int:
            return hash(kind)

    return Alike(kind.__name__, (kind,), {})


def _length(value: Any) -> Any:
    return value.shape[0] if torch.is_tensor(value) and value.dim() else len(value)


def _root(value: Any) -> Any:
    is_free = isinstance(value, _SYMBOLS)
    return torch.sym_sqrt(value) if is_free else math.sqrt(value)


_STAND_INS: dict[str, tuple[Any, Any]] = {
    "int": (int, _stand_in(int, torch.SymInt, torch.sym_int)),
    "float": (float, _stand_in(float, torch.SymFloat, torch.sym_float)),
    "len": (len, _length),
    "math": (math, SimpleNamespace(**vars(math) | {"sqrt": _root})),
    "sqrt": (math.sqrt, _root),
}


@contextmanager
def free_numbers(root: torch.nn.Module) -> Iterator[None]:
    """Shadow those names in the files that hold the model's code."""
    holders = {x for part in root.modules() for x in (part, *type(part).__mro__)}
    scopes: dict[int, dict[str, Any]] = {}
    pending = [value for holder in holders for value in vars(holder).values()]
    seen = set()
    while pending:
        function = pending.pop()
        function = function.__func__ if _is_method(function) else function
        if inspect.isfunction(function) and function not in seen and _is_own(function):
            seen.add(function)
            scope = scopes.setdefault(id(function.__globals__), function.__globals__)
            pending += map(scope.get, function.__code__.co_names)
        if inspect.isfunction(function):
            pending.append(vars(function).get("__wrapped__"))
    with ExitStack() as stack:
        for scope in scopes.values():
            for name, (real, stand_in) in _STAND_INS.items():
                if scope.get(name, getattr(builtins, name, None)) is real:
                    stack.enter_context(_shadowing(scope, name, stand_in))
        yield


def _is_method(value: object) -> bool:
    return isinstance(value, MethodType | staticmethod | classmethod)


def _is_own(function: Any) -> bool:
    package = function.__globals__.get("__name__", "").partition(".")[0]
    return package not in ("torch", "numpy", "x2gen", *sys.stdlib_module_names)


@contextmanager
def _shadowing(scope: dict[str, Any], name: str, value: Any) -> Iterator[None]:
    before = scope.get(name)
    scope[name] = value
    try:
        yield
    finally:
        if before is None:
            del scope[name]
        else:
            scope[name] = before
