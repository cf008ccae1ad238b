"""Static types of values, and what is known about a tensor beyond its type."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

from x2gen.ir.sizes import Resizable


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

    @property
    def present(self) -> Type:
        """What an optional is where it is not None."""
        is_optional = self.kind == "union" and self.args[1:] == (NONE,)
        return self.args[0] if is_optional else self

    @cached_property
    def may_name_dtype(self) -> bool:
        """As a number can, which then has that dtype as its fact."""
        return any(part.kind in ("int", "dtype") for part in self.walk())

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


def any_of(kinds: Iterable[Type]) -> Type:
    """Their union, with None last."""
    members = (kind.args if kind.kind == "union" else (kind,) for kind in kinds)
    distinct = [*dict.fromkeys(kind for own in members for kind in own)] or [ANY]
    distinct.sort(key=lambda kind: kind == NONE)
    return distinct[0] if len(distinct) == 1 else Type("union", tuple(distinct))


def list_of(item: Type) -> Type:
    return Type("list", (item,))


def type_of(value: object) -> Type:
    """The type of a Python constant."""
    if isinstance(value, tuple):
        return Type("tuple", tuple(map(type_of, value)))
    if isinstance(value, list):
        return list_of(type_of(value[0]) if value else ANY)
    plain = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX, str: STR}
    found = plain.get(type(value), INT if isinstance(value, Resizable) else ANY)
    return NONE if value is None else found


# In the order in which they promote.
DTYPES = (
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)


@dataclass(frozen=True)
class Variable:
    """A dtype that follows from the unknown dtype of `origin`, usually a value.

    `table` gives it for each of `DTYPES` that the origin can have. Without an origin,
    it only says which dtypes are possible.
    """

    origin: Hashable
    table: tuple[str | None, ...]

    @staticmethod
    def among(possible: Iterable[str | None]) -> Variable:
        return _among(frozenset(possible))


@cache
def _among(possible: frozenset[str | None]) -> Variable:
    return Variable(None, tuple(d if d in possible else None for d in DTYPES))


@cache
def _dtypes_in(table: tuple[str | None, ...]) -> frozenset[str]:
    return frozenset(filter(None, table))


@dataclass(frozen=True)
class Facts:
    """What inference knows of a tensor, or of every tensor in a list.

    `items` describes the members of a tuple. `variable` stands in for an unknown dtype.
    `saved` is what a float is while the attributes have their saved values.
    """

    dtype: str | None = None
    rank: int | None = None
    min_rank: int = 0
    items: tuple[Facts, ...] = ()
    variable: Variable | None = None
    saved: float | None = None

    def __post_init__(self) -> None:
        if self.rank is not None:
            object.__setattr__(self, "min_rank", self.rank)
        if self.variable and len(possible := self.possible) == 1:
            object.__setattr__(self, "dtype", min(possible))
            object.__setattr__(self, "variable", None)

    @staticmethod
    def among(possible: Iterable[str], min_rank: int = 0) -> Facts:
        return Facts(min_rank=min_rank, variable=Variable.among(possible))

    @property
    def possible(self) -> frozenset[str]:
        """The dtypes that it can have."""
        if self.dtype:
            return frozenset([self.dtype])
        return _dtypes_in(self.variable.table if self.variable else DTYPES)

    @property
    def origin(self) -> Hashable:
        return self.variable.origin if self.variable else None

    def has_dtype_of(self, other: Facts) -> bool:
        if self.origin is None:
            return self.dtype is not None and self.dtype == other.dtype
        return self.variable == other.variable

    def with_variable(self, variable: Variable | None) -> Facts:
        known = self.dtype, self.rank, self.min_rank, self.items
        return Facts(*known, variable, self.saved)  # `replace` is slow

    def renamed(self, name: Callable[[Hashable], Hashable]) -> Facts:
        """With the origin of its variable replaced, or by None forgotten."""
        if self.items:
            return replace(self, items=tuple(item.renamed(name) for item in self.items))
        if self.variable is None or self.origin is None:
            return self
        if (origin := name(self.origin)) is None:
            return self.with_variable(Variable.among(self.possible))
        return self.with_variable(Variable(origin, self.variable.table))

    def join(self, other: Facts) -> Facts:
        """What holds for both."""
        if self == other:
            return self
        dtype, variable = self.dtype, self.variable
        if (dtype, variable) != (other.dtype, other.variable):
            possible = self.possible | other.possible
            is_narrowed = possible < set(DTYPES)
            dtype, variable = None, Variable.among(possible) if is_narrowed else None
        paired = len(self.items) == len(other.items)
        return Facts(
            dtype,
            self.rank if self.rank == other.rank else None,
            min(self.min_rank, other.min_rank),
            tuple(map(Facts.join, self.items, other.items)) if paired else (),
            variable,
        )


UNKNOWN = Facts()
