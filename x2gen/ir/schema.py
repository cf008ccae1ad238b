"""Operator signatures."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from x2gen.ir.types import ANY, Type

REQUIRED: Any = object()


@dataclass(frozen=True, eq=False)
class Argument:
    name: str
    type: Type = ANY
    default: Any = REQUIRED
    written: bool = False
    aliased: bool = False  # a result may share memory with it
    is_out: bool = False


@dataclass(frozen=True, eq=False)
class Schema:
    """`plain` marks an overload on Python values, such as `aten::add.int`."""

    name: str
    overload: str = ""
    arguments: tuple[Argument, ...] = ()
    plain: bool = False
    random: bool = False

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(argument.name for argument in self.arguments)

    @cached_property
    def written(self) -> tuple[int, ...]:
        """The places of the arguments that it writes into."""
        return tuple(n for n, argument in enumerate(self.arguments) if argument.written)

    def __str__(self) -> str:
        return f"{self.name}.{self.overload}" if self.overload else self.name


def kernels(names: str) -> frozenset[str]:
    """`aten::` is implied."""
    return frozenset(n if "::" in n else f"aten::{n}" for n in names.split())


@cache
def made_schema(name: str, *arguments: str, plain: bool = False) -> Schema:
    """The schema of a layer that a pass makes, or of a prim that torch gives none.

    An argument ending in `!` is written; one ending in `&` is aliased by the result.
    """
    return Schema(
        name,
        arguments=tuple(
            Argument(a.rstrip("!&"), written="!" in a, aliased="&" in a)
            for a in arguments
        ),
        plain=plain,
    )


CLONE = made_schema("aten::clone", "self")
# TorchScript passes the reduction of a loss as its position here.
REDUCTIONS = ("none", "mean", "sum")
REDUCTION_NUMBER = made_schema("x2gen::reduction_number", "reduction", plain=True)


@cache
def functional(schema: Schema) -> Schema:
    """The form of an in-place or `out=` operator that returns a new tensor."""
    name = schema.name
    if name.startswith("aten::__i") and name != "aten::__invert__":
        name = name.replace("__i", "__", 1)
    elif name.endswith("_") and not name.endswith("__"):
        name = name[:-1]
    overload = schema.overload
    for suffix in ("out", "output", "values", "max", "min"):
        if any(a.is_out for a in schema.arguments) and overload.endswith(suffix):
            overload = overload.removesuffix(suffix).rstrip("_")
            break
    arguments = tuple(
        replace(a, written=False, aliased=False)
        for a in schema.arguments
        if not a.is_out
    )
    return replace(schema, name=name, overload=overload, arguments=arguments)
