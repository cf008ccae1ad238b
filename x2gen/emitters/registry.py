"""One table of emitters, keyed by operator. See docs/operators.md for how to add one."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from x2gen.emitters.expression import Arg, Expr, is_constant, ops
from x2gen.emitters.helpers import Helper, built_in_helpers
from x2gen.ir.graph import Layer


class Unsupported(Exception):
    """Raised by an emitter to refuse a layer. The message is the cause."""


def first_only(layer: Layer, result: Expr) -> Expr:
    """For a kernel whose further results are its own workspace."""
    if len(layer.outputs) > 1:
        raise Unsupported("its results after the first depend on PyTorch's kernel")
    return result


@dataclass(eq=False)
class Emitter:
    """Builds the code of one operator from the schema's arguments, taken by name."""

    function: Callable[..., Any]
    overload: str | None = None
    plain: bool = False  # for the overloads that take no tensor
    ignores: frozenset[str] = frozenset()
    aliases: bool = False  # its result shares memory exactly when PyTorch's does

    @cached_property
    def parameters(self) -> dict[str, bool]:
        """Each parameter's name, and whether the schema must have it."""
        code = self.function.__code__
        names = code.co_varnames[: code.co_argcount]
        required = len(names) - len(self.function.__defaults__ or ())
        return {name: index < required for index, name in enumerate(names)}

    def __call__(self, arguments: dict[str, Arg]) -> Any:
        return self.function(**arguments)


class HelperEmitter(Emitter):
    """Calls a runtime helper whose parameters are the schema's arguments."""

    helper_name = ""

    @cached_property
    def signature(self) -> dict[str, ast.expr | None]:
        tree = current().helpers[self.helper_name].tree
        assert isinstance(tree, ast.FunctionDef)
        names = [arg.arg for arg in tree.args.args]
        missing = [None] * (len(names) - len(tree.args.defaults))
        return dict(zip(names, [*missing, *tree.args.defaults]))

    @cached_property
    def parameters(self) -> dict[str, bool]:
        return {name: default is None for name, default in self.signature.items()}

    def __call__(self, arguments: dict[str, Arg]) -> Any:
        positional, keywords = [], {}
        for name, default in self.signature.items():
            if default is None:
                positional.append(arguments[name])
            elif name in arguments and not _is_default(arguments[name], default):
                keywords[name] = arguments[name]
        return getattr(ops, self.helper_name)(*positional, **keywords)


def _is_default(value: Arg, default: ast.expr) -> bool:
    shown = tuple(value) if isinstance(value, list) else value
    return is_constant(value) and repr(shown) == ast.unparse(default)


@dataclass
class Registry:
    emitters: dict[str, list[Emitter]] = field(default_factory=dict)
    added_helpers: dict[str, Helper] = field(default_factory=dict)
    overrides: bool = False  # what is added now is tried before what was there

    @property
    def helpers(self) -> dict[str, Helper]:
        known = built_in_helpers()
        return known | self.added_helpers if self.added_helpers else known

    def add(self, kernel: str, emitter: Emitter) -> None:
        known = self.emitters.get(kernel, [])
        self.emitters[kernel] = (
            [emitter, *known] if self.overrides else [*known, emitter]
        )


_BUILT_IN = Registry()
_current = ContextVar("registry", default=_BUILT_IN)


def current() -> Registry:
    return _current.get()


@contextmanager
def extended() -> Iterator[Registry]:
    """A registry for one conversion, so that its plugins do not outlive it."""
    base = current()
    registry = Registry(dict(base.emitters), dict(base.added_helpers), overrides=True)
    token = _current.set(registry)
    try:
        yield registry
    finally:
        _current.reset(token)


def _keys(operators: str) -> Iterator[tuple[str, str | None]]:
    for text in operators.split():
        kernel, dot, overload = text.partition(".")
        yield kernel if "::" in kernel else f"aten::{kernel}", overload if dot else None


def emit(
    operators: str,
    function: Callable[..., Any] | None = None,
    *,
    plain: bool = False,
    ignores: str = "",
    aliases: bool = False,
) -> Any:
    """Register an emitter for `operators`: names, each with an optional `.overload`.

    Its parameters are the schema's argument names, or `x` for the first argument. Any
    other argument must be in `ignores` or at its default. `layer` is the IR layer and
    `args` is every argument. Returning NotImplemented passes on to the next emitter.
    """

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        ignored = frozenset(ignores.split())
        for kernel, overload in _keys(operators):
            current().add(kernel, Emitter(function, overload, plain, ignored, aliases))
        return function

    return register(function) if function else register


def helper(
    operators: str,
    name: str = "",
    *,
    plain: bool = False,
    ignores: str = "",
    aliases: bool = False,
) -> None:
    """Map each operator to the runtime helper `name`, or to the one named after it."""
    for kernel, overload in _keys(operators):
        emitter = HelperEmitter(
            ops, overload, plain, frozenset(ignores.split()), aliases
        )
        emitter.helper_name = name or kernel.rpartition("::")[2].lstrip("_")
        current().add(kernel, emitter)
