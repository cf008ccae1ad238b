"""The names at the top level of `model.py`, and the annotations that use them."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable
from functools import reduce
from operator import or_

from x2gen.emitters.expression import Expr, code, name, nn, ops, paddle
from x2gen.emitters.namespace import BUILTINS, IMPORTS, Namespace
from x2gen.ir.graph import Function, Layer
from x2gen.ir.types import Type

_BUILT_IN_TYPES = {
    **{kind: name(kind) for kind in ("int", "float", "bool", "complex", "str")},
    "tensor": paddle.Tensor,
    "number": name("float"),
    "device": name("str"),
    "dtype": paddle.dtype,
    "none": code(None),
    "module": nn.Layer,
    "quantised": ops.Quantised,
}
_NUMBERS = ("int", "float", "complex")
# The package's `__init__.py` defines these beside the root class.
_PACKAGE_NAMES = (
    "load save fill nullcontext Path Any WEIGHTS weights strict sizes model".split()
)


def union(cases: Iterable[Expr]) -> Expr:
    """In an annotation, `float` stands for `int` too, and `complex` for both."""
    found = {ast.unparse(case.node): case for case in cases}
    for narrower in [kind for kind in _NUMBERS if kind in found][:-1]:
        del found[narrower]
    return reduce(or_, found.values())


class Symbols:
    def __init__(self) -> None:
        self.namespace = Namespace([*BUILTINS, *IMPORTS, *_PACKAGE_NAMES], separator="")
        self.functions: dict[Function, str] = {}
        self.types: dict[str, tuple[str, Type]] = {}
        self.exceptions: dict[str, str] = {}
        self.missing: dict[str, tuple[str, Layer]] = {}
        self.aliases: dict[str, str] = {}
        self.defaults: dict[str, ast.expr] = {}

    def function(self, function: Function) -> Expr:
        if function not in self.functions:
            self.functions[function] = self.namespace.take(function.name, "function")
        return name(self.functions[function])

    def user_type(self, type_: Type) -> Expr:
        """A class, an enum or a named tuple."""
        if type_.name not in self.types:
            for inner in type_.args:  # a named tuple's annotations are evaluated
                self.annotation(inner)
            taken = self.namespace.take(type_.name.rpartition(".")[2], "Type")
            self.types[type_.name] = taken, type_
        return name(self.types[type_.name][0])

    def exception(self, qualified: str) -> Expr:
        scope, _, short = (qualified or "builtins.Exception").rpartition(".")
        built_in = getattr(builtins, short, None) if scope == "builtins" else None
        if isinstance(built_in, type) and issubclass(built_in, BaseException):
            return name(short)
        if short not in self.exceptions:
            self.exceptions[short] = self.namespace.take(short, "Error")
        return name(self.exceptions[short])

    def missing_operator(self, layer: Layer) -> Expr:
        if str(layer.schema) not in self.missing:
            wanted = layer.kernel.removeprefix("aten::").replace("::", "_")
            self.missing[str(layer.schema)] = self.namespace.take(wanted), layer
        return name(self.missing[str(layer.schema)][0])

    def shared_default(self, argument: str, value: ast.expr) -> Expr:
        """A name for a default that every call shares, as a tensor or a list is."""
        for known, other in self.defaults.items():
            if ast.dump(other) == ast.dump(value):
                return name(known)
        taken = self.namespace.take(f"DEFAULT_{argument.upper()}")
        self.defaults[taken] = value
        return name(taken)

    def alias(self, hidden: str) -> str:
        """A second name for a global that an argument hides."""
        if hidden not in self.aliases:
            self.aliases[hidden] = self.namespace.take(f"_{hidden}")
        return self.aliases[hidden]

    def annotation(self, type_: Type) -> Expr:
        if type_.kind in _BUILT_IN_TYPES:
            return _BUILT_IN_TYPES[type_.kind]
        if type_.kind == "exception":
            return self.exception(type_.name)
        if type_.name and type_.kind == "dict":
            return getattr(ops, type_.name)
        if type_.name:
            return self.user_type(type_)
        inner = tuple(map(self.annotation, type_.args))
        if type_.kind == "union":
            return union(inner)
        if type_.kind == "tuple" and inner[3:] and len(set(type_.args)) == 1:
            return name("tuple")[inner[0], ...]
        if type_.kind in ("list", "dict", "tuple"):
            return name(type_.kind)[inner[0] if len(inner) == 1 else inner]
        return name("Any")
