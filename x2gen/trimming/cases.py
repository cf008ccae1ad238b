"""What an expression in a helper may hold: a set of cases."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from x2gen.ir.types import DTYPES

Cases = frozenset[Any]


@dataclass(frozen=True)
class Exactly:
    """None, a number or a string."""

    value: Any
    kind: str


@dataclass(frozen=True)
class Some:
    """Any value of a Python type. A `count` is an int above 0."""

    kind: str


@dataclass(frozen=True)
class SomeTensor:
    dtypes: frozenset[str] = frozenset(DTYPES)
    has_axes: bool | None = None
    kind = "tensor"


@dataclass(frozen=True)
class Display:
    """A list or a tuple of known length."""

    items: tuple[Cases, ...]
    kind: str = "tuple"


@dataclass(frozen=True)
class Series:
    """An iterable of unknown length."""

    item: Cases
    kind: str = "iterable"


@dataclass(frozen=True)
class Lookup:
    """A dict whose keys are known."""

    pairs: tuple[tuple[Any, Cases], ...]
    kind = "dict"


@dataclass(frozen=True)
class Imported:
    """A builtin, a module, or something in one: `paddle.float32`."""

    name: str
    kind = "imported"

    @cached_property
    def dtype(self) -> str | None:
        module, _, name = self.name.partition(".")
        return name if module == "paddle" and name in DTYPES else None


@dataclass(frozen=True)
class Closure:
    """A helper, or a function inside the call of one that `frame` stands for."""

    node: ast.FunctionDef | ast.Lambda | ast.ClassDef
    frame: Any = None
    kind = "function"


@dataclass(frozen=True)
class Applied:
    """A function with its first arguments. A tensor's method is one."""

    function: Cases
    args: tuple[Cases, ...]
    kind = "function"


@dataclass(frozen=True)
class SomeLayer:
    attributes: tuple[tuple[str, Cases], ...]
    kind = "layer"


@dataclass(frozen=True)
class Passed:
    """The arguments of a call. Without `is_whole`, there may be any further ones."""

    args: tuple[Cases, ...] = ()
    keywords: tuple[tuple[str, Cases], ...] = ()
    is_whole: bool = True

    @property
    def values(self) -> list[Cases]:
        return [*self.args, *(value for _, value in self.keywords)]

    def get(self, place: int, name: str) -> Cases | None:
        found = self.args[place:] or [dict(self.keywords).get(name)]
        return found[0] or (None if self.is_whole else ANYTHING)


def one(case: Any) -> Cases:
    return frozenset([case])


@lru_cache(1024, typed=True)
def exactly(*values: Any) -> Cases:
    return frozenset(Exactly(value, type(value).__name__) for value in values)


def either(values: Iterable[Cases]) -> Cases:
    return NOTHING.union(*values)


def tensors(dtypes: Iterable[str], has_axes: bool | None = None) -> Cases:
    return one(SomeTensor(frozenset(dtypes), has_axes))


UNSURE = Some("any")
NOTHING: Cases = frozenset()
ANYTHING, TRUTH = one(UNSURE), exactly(False, True)
# In a static graph, a free size is a tensor.
SIZE = one(Some("int")) | tensors(["int32", "int64"], False)
FRACTION = one(Some("float")) | tensors(["float32", "float64"], False)


def truths(value: Cases) -> set[bool]:
    found: set[bool] = set()
    for case in value:
        if type(case) is Exactly:
            found.add(bool(case.value))
        elif type(case) is Display:
            found.add(bool(case.items))
        else:
            found.update([True] if case.kind == "count" else [False, True])
    return found


def item_of(value: Cases) -> Cases:
    """What a loop over it gives."""
    parts = (
        case.items if type(case) is Display else [getattr(case, "item", ANYTHING)]
        for case in value
    )
    return either(item for items in parts for item in items)


def as_display(value: Cases) -> Display | None:
    """One for all the cases, if they are of one length and kind."""
    cases = list(value)
    if any(type(case) is not Display for case in cases):
        return None
    if len({(case.kind, len(case.items)) for case in cases}) != 1:
        return None
    columns = zip(*(case.items for case in cases))
    return Display(tuple(map(either, columns)), cases[0].kind)


def sole(value: Cases, kind: type) -> Any:
    case = next(iter(value)) if len(value) == 1 else None
    return case if type(case) is kind else None


def closures_in(values: Iterable[Cases]) -> list[Closure]:
    return [closure for value in values for closure in _closures(value)]


@lru_cache(4096)
def _closures(value: Cases) -> list[Closure]:
    found = []
    for case in value:
        match case:
            case Closure():
                found.append(case)
            case Display(items):
                found += closures_in(items)
            case Series(item):
                found += _closures(item)
            case Lookup(pairs):
                found += closures_in(value for _, value in pairs)
            case Applied(function, args):
                found += closures_in([function, *args])
    return found
