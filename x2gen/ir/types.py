"""Static types of values, and what is known about a tensor beyond its type."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Type:
    """`name` is set for modules, objects, enums and named tuples."""

    kind: str
    args: tuple[Type, ...] = ()
    name: str = ""
    fields: tuple[str, ...] = ()

    def walk(self) -> Iterator[Type]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    @property
    def is_mutable(self) -> bool:
        """Whether a write can change what a value of this type holds."""
        return self.kind in _MUTABLE or any(arg.is_mutable for arg in self.args)

    @cached_property
    def holds_tensors(self) -> bool:
        return any(part.kind in ("tensor", "object", "any") for part in self.walk())

    @cached_property
    def has_containers(self) -> bool:
        """Whether something can be stored in it, or in a part of it."""
        return any(part.kind in _MUTABLE - {"tensor"} for part in self.walk())

    def __str__(self) -> str:
        if self.args and not self.name:
            return f"{self.kind}[{', '.join(map(str, self.args))}]"
        return self.name.rpartition(".")[2] or self.kind


_MUTABLE = {"tensor", "list", "dict", "object", "any"}

TENSOR = Type("tensor")
INT = Type("int")
FLOAT = Type("float")
BOOL = Type("bool")
COMPLEX = Type("complex")
NUMBER = Type("number")
STR = Type("str")
NONE = Type("none")
DEVICE = Type("device")
DTYPE = Type("dtype")
ANY = Type("any")


def list_of(item: Type) -> Type:
    return Type("list", (item,))


def type_of(value: object) -> Type:
    """The type of a Python constant."""
    if isinstance(value, tuple):
        return Type("tuple", tuple(map(type_of, value)))
    if isinstance(value, list):
        return list_of(type_of(value[0]) if value else ANY)
    plain = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX, str: STR}
    return NONE if value is None else plain.get(type(value), ANY)


@dataclass(frozen=True)
class Facts:
    """What inference knows of a tensor, or of every tensor in a list.

    `items` describes the members of a tuple.
    """

    dtype: str | None = None
    rank: int | None = None
    min_rank: int = 0
    items: tuple[Facts, ...] = ()

    def __post_init__(self) -> None:
        if self.rank is not None:
            object.__setattr__(self, "min_rank", self.rank)

    def join(self, other: Facts) -> Facts:
        """What holds for both."""
        if self == other:
            return self
        paired = len(self.items) == len(other.items)
        return Facts(
            self.dtype if self.dtype == other.dtype else None,
            self.rank if self.rank == other.rank else None,
            min(self.min_rank, other.min_rank),
            tuple(map(Facts.join, self.items, other.items)) if paired else (),
        )


UNKNOWN = Facts()
