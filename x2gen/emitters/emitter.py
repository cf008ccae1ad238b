"""An emitter builds the code of one operator."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from x2gen.emitters.expression import Arg, Expr, is_constant, ops
from x2gen.emitters.helpers import Helper, built_in_helpers
from x2gen.ir.graph import Layer, function_of


class Unsupported(Exception):
    """Raised by an emitter to refuse a layer. The message is the cause."""


def first_only(layer: Layer, result: Expr) -> Expr:
    """For a kernel whose further results are its own workspace."""
    if len(layer.outputs) > 1:
        raise Unsupported("its results after the first depend on PyTorch's kernel")
    return result


def needs_second_derivative(layer: Layer) -> bool:
    """Whether to prefer a spelling that has one in Paddle to the plainest."""
    function = function_of(layer)
    return bool(function and function.is_differentiated_twice)


@dataclass(eq=False)
class Emitter:
    """Builds the code of one operator from the schema's arguments, taken by name."""

    function: Callable[..., Any]
    overload: str | None = None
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


@dataclass(eq=False)
class HelperEmitter(Emitter):
    """Calls a runtime helper whose parameters are the schema's arguments."""

    helper_name: str = ""
    helpers: Callable[[], dict[str, Helper]] = built_in_helpers

    @cached_property
    def signature(self) -> dict[str, ast.expr | None]:
        tree = self.helpers()[self.helper_name].tree
        assert isinstance(tree, ast.FunctionDef)
        names = [arg.arg for arg in tree.args.args]
        missing = [None] * (len(names) - len(tree.args.defaults))
        return dict(zip(names, [*missing, *tree.args.defaults]))

    @cached_property
    def parameters(self) -> dict[str, bool]:
        return {name: default is None for name, default in self.signature.items()}

    @cached_property
    def floats(self) -> set[str]:
        """The parameters to which 1 and 1.0 are the same."""
        formals = ast.walk(self.helpers()[self.helper_name].tree.args)  # type: ignore[attr-defined]
        named = (formal for formal in formals if isinstance(formal, ast.arg))
        return {a.arg for a in named if getattr(a.annotation, "id", "") == "float"}

    def __call__(self, arguments: dict[str, Arg]) -> Any:
        positional, keywords = [], {}
        for name, default in self.signature.items():
            if default is None:
                positional.append(arguments[name])
            elif name in arguments and not _is_default(
                arguments[name], default, name in self.floats
            ):
                keywords[name] = arguments[name]
        return getattr(ops, self.helper_name)(*positional, **keywords)


def _is_default(value: Arg, default: ast.expr, is_float: bool) -> bool:
    if (
        is_float
        and type(value) is float
        and value
        and isinstance(default, ast.Constant)
    ):
        return value == default.value
    shown = tuple(value) if isinstance(value, list) else value
    return is_constant(value) and repr(shown) == ast.unparse(default)
