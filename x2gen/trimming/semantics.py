"""What Python's operators and Paddle's functions give, where that is certain.

A wrong rule drops a branch that is needed. Each gives None for what it does not know.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import Any

from x2gen.ir import dtypes
from x2gen.ir.types import DTYPES, Facts
from x2gen.trimming.cases import (
    ANYTHING,
    FRACTION,
    NOTHING,
    SIZE,
    TRUTH,
    UNSURE,
    Applied,
    Cases,
    Display,
    Exactly,
    Imported,
    Lookup,
    Passed,
    Series,
    Some,
    SomeLayer,
    SomeTensor,
    either,
    exactly,
    item_of,
    one,
    sole,
    tensors,
    truths,
)

_NUMBERS = {"bool": "bool", "int": "int", "count": "int", "float": "float"}
_SEQUENCES = ("list", "tuple")
_COMPUTES: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
}
_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
}
# Paddle's functions and methods, by how the result's dtype follows from the first tensor.
_KEEP_SHAPE = set("clone contiguous detach full_like ones_like zeros_like".split())
_JOINS = {"concat", "stack"}
_MOVE = _KEEP_SHAPE | _JOINS | set("""
    broadcast_to expand flatten flip gather index_select masked_fill max min moveaxis
    repeat_interleave reshape roll slice squeeze take_along_axis tile transpose unsqueeze
    """.split())
_KEEP_FLOATS = (
    set("""
    abs clip cos exp log log1p mean rsqrt sigmoid sin sqrt square sum tanh
    batch_norm dropout elu gelu hardsigmoid hardswish hardtanh instance_norm layer_norm
    leaky_relu relu silu
    """.split())
    | {
        f"{name}{axes}d"
        for name in ("conv", "avg_pool", "adaptive_avg_pool", "max_pool")
        for axes in (1, 2, 3)
    }
)
# The places of the operands, where they are not just the first.
_OPERANDS = {
    **dict.fromkeys(("matmul", "maximum", "minimum"), (0, 1)),
    "where": (1, 2),
    "embedding": (1,),
}
_TESTS = set("isfinite isinf isnan logical_and logical_not logical_or".split())
_DTYPE_PLACES = {"astype": 1, "cast": 1, "zeros": 1, "ones": 1, "full": 2}
_ASKS_DTYPE = {"sum": 2, "mean": 4, "zeros_like": 1, "ones_like": 1, "full_like": 2}
_CATEGORIES = {"is_floating_point": dtypes.FLOATS, "is_complex": dtypes.COMPLEXES}
_METHODS = {*_MOVE - _JOINS, *_KEEP_FLOATS, *_TESTS, *_CATEGORIES, "astype", "matmul"}


@lru_cache(4096)
def attribute(case: Any, name: str) -> Cases | None:
    match case, name:
        case Imported("math"), "inf":
            return exactly(float("inf"))
        case Imported("math"), "nan" | "pi":
            return one(Some("float"))
        case Imported(module), _:
            return one(Imported(f"{module}.{name}"))
        case SomeTensor(), "dtype":
            return frozenset(Imported(f"paddle.{dtype}") for dtype in case.dtypes)
        case SomeTensor(), "ndim":
            return one(Some("count" if case.has_axes else "int"))
        case SomeTensor(), "stop_gradient":
            return TRUTH
        case SomeTensor(), "shape":
            return one(Series(SIZE))
        case SomeTensor(), _ if name in _METHODS:
            return one(Applied(one(Imported(f"paddle.{name}")), (one(case),)))
        case Display(), "count":
            return one(Applied(one(Imported("list.count")), (one(case),)))
        case SomeLayer(attributes), _:
            return dict(attributes).get(name)
    return None


def subscript(case: Any, key: Any) -> Cases | None:
    match case, key:
        case SomeTensor(), _:
            return tensors(case.dtypes)
        case Display(items), Exactly(int(place)) if -len(items) <= place < len(items):
            return items[place]
        case Display() | Series(), Some("slice"):
            return one(Series(item_of(one(case)), case.kind))
        case Display() | Series(), _:
            part = subscript(case, Some("slice")) if key == UNSURE else NOTHING
            return item_of(one(case)) | (part or NOTHING)
        case Lookup(pairs), Imported() if key.dtype:
            return dict(pairs).get(key)
    return None


@lru_cache(4096)
def arithmetic(op: str, a: Any, b: Any) -> Cases | None:
    kinds = [_NUMBERS.get(case.kind) for case in (a, b)]
    if op == "BitOr" and all(type(case) in (Imported, Display) for case in (a, b)):
        return one(Display((one(a), one(b))))  # of types
    if op in ("BitAnd", "BitOr") and a.kind == b.kind == "tensor":
        return tensors(["bool"]) if a.dtypes == b.dtypes == {"bool"} else None
    if op == "BitOr" and type(a) is type(b) is Exactly and a.kind == b.kind == "bool":
        return exactly(a.value | b.value)
    if op == "Mult" and a.kind in _SEQUENCES:
        return one(Series(item_of(one(a)), a.kind))
    if op == "Pow" and type(b) is Exactly and (a in SIZE or a.kind == "int"):
        return FRACTION if b.kind == "float" else SIZE if b.value >= 0 else None
    if op not in _COMPUTES:
        return None
    if not all(kinds):
        return _promoted(op, a, b)
    if type(a) is type(b) is Exactly and b.value:
        return exactly(_COMPUTES[op](a.value, b.value))
    return one(Some("float" if op == "Div" or "float" in kinds else "int"))


def _promoted(op: str, *operands: Any) -> Cases | None:
    given = [case for case in operands if case.kind == "tensor"]
    numbers = [_NUMBERS.get(case.kind, "") for case in operands if case not in given]
    if not all(numbers):
        return None
    if not all(case.dtypes.issubset(dtypes.WIDE) for case in given):
        return one(SomeTensor())
    ranks = [{True: 1, False: 0, None: None}[case.has_axes] for case in given]
    found: set[str] = set()
    for chosen in product(*(case.dtypes for case in given)):
        dtype = dtypes.result_dtype(list(map(Facts, chosen, ranks)), numbers)
        is_whole = op == "Div" and dtype not in dtypes.REAL
        found.update(dtypes.REAL if is_whole else [dtype] if dtype else dtypes.WIDE)
    return tensors(found, True if 1 in ranks else None if None in ranks else False)


def signed(op: str, case: Any) -> Cases | None:
    if op == "USub" and type(case) is Exactly:
        return exactly(-case.value) if case.kind in _NUMBERS else None
    if case.kind == "tensor":
        is_kept = case.dtypes.issubset(dtypes.WIDE if op == "USub" else ["bool"])
        return one(case if is_kept else SomeTensor())
    return one(Some("int")) if _NUMBERS.get(case.kind) == "int" else None


@lru_cache(4096)
def compared(op: str, a: Any, b: Any) -> Cases:
    if op in ("Is", "IsNot"):
        is_plain = b.kind == "NoneType" and a != UNSURE
        return exactly((a == b) == (op == "Is")) if is_plain else TRUTH
    if op in ("In", "NotIn"):
        if type(b) is not Display:
            return TRUTH
        return _said(_any(_equal(one(a), item) for item in b.items), op == "In")
    if UNSURE in (a, b):
        return ANYTHING
    if "tensor" in (a.kind, b.kind):
        is_plain = {a.kind, b.kind} <= {"tensor", *_NUMBERS}
        return tensors(["bool"]) if is_plain else ANYTHING
    if op not in _ORDERS:
        return _said(_are_equal(a, b), op == "Eq")
    if type(b) is Exactly and b.kind in _NUMBERS:
        if type(a) is Exactly and a.kind in _NUMBERS:
            return exactly(_ORDERS[op](a.value, b.value))
        if a.kind == "count" and b.value < 1:
            return exactly(_ORDERS[op](1, b.value))
    return TRUTH


def _said(answers: set[bool], is_asked: bool) -> Cases:
    return exactly(*(answer == is_asked for answer in answers))


def _any(answers: Iterable[set[bool]]) -> set[bool]:
    each = list(answers)
    return {any(map(max, each)), any(map(min, each))}


def _all(answers: Iterable[set[bool]]) -> set[bool]:
    each = list(answers)
    return {all(map(max, each)), all(map(min, each))}


def _equal(a: Cases, b: Cases) -> set[bool]:
    return {answer for pair in product(a, b) for answer in _are_equal(*pair)}


def _are_equal(a: Any, b: Any) -> set[bool]:
    match a, b:
        case Exactly(), Exactly():
            return {a.value == b.value}
        case Imported(), Imported() if a.dtype and b.dtype:
            return {a == b}
        case Display(), Display() if a.kind == b.kind and len(a.items) == len(b.items):
            return _all(map(_equal, a.items, b.items))
        case Some("count"), Exactly(0):
            return {False}
    kinds = {a.kind, b.kind}
    is_text = "str" in kinds and not kinds.isdisjoint([*_NUMBERS, *_SEQUENCES])
    is_apart = is_text or ("NoneType" in kinds and "any" not in kinds)
    return {False} if is_apart else {False, True}


def _is_instance(case: Any, types: Cases) -> set[bool]:
    answers = []
    for wanted in types:
        if type(wanted) is Display:
            answers += [_is_instance(case, item) for item in wanted.items]
        elif case.kind in ("any", "iterable") or type(wanted) is not Imported:
            return {False, True}
        elif wanted.name in (*_NUMBERS, *_SEQUENCES, "complex", "str"):
            is_int = wanted.name == "int" and case.kind in ("bool", "count")
            answers.append({is_int or case.kind == wanted.name})
        else:
            return {False, True}
    return _any(answers)


def _has_dtype(case: Any) -> set[bool]:
    is_python = type(case) in (Exactly, Some) and case != UNSURE
    return {True} if case.kind == "tensor" else {False} if is_python else {False, True}


@lru_cache(4096)
def called(name: str, passed: Passed) -> Cases | None:
    module, _, function = name.rpartition(".")
    if module in ("paddle", "F"):
        return _of_paddle(function, passed)
    if not passed.is_whole or not passed.args or (passed.keywords and name != "sorted"):
        return None
    first, *rest = passed.args
    listed = sole(first, Display)
    is_dtype = rest[:1] == [exactly("dtype")]
    match name:
        case "functools.partial":
            return one(Applied(first, tuple(rest)))
        case "isinstance" if len(rest[0]) == 1:
            return either(exactly(*_is_instance(case, rest[0])) for case in first)
        case "hasattr" if is_dtype:
            return either(exactly(*_has_dtype(case)) for case in first)
        case "getattr" if is_dtype and rest[1:]:
            return either(
                (attribute(case, "dtype") or ANYTHING) if answer else rest[1]
                for case in first
                for answer in _has_dtype(case)
            )
        case "len" if listed:
            return exactly(len(listed.items))
        case "len":
            return SIZE
        case "float":
            return FRACTION
        case "abs" if first <= SIZE:
            return SIZE
        case "bool":
            return exactly(*truths(first))
        case "sorted":
            return one(_as("list", first))
        case "list" | "tuple":
            return one(replace(listed, kind=name) if listed else _as(name, first))
        case "any" | "all":
            items = listed.items if listed else [item_of(first)]
            answers = [truths(item) for item in items if item]
            if not listed:  # it may be empty
                answers = [answer | {name == "all"} for answer in answers]
            return exactly(*(_any if name == "any" else _all)(answers))
        case "min" | "max":
            return either(passed.args) if rest else item_of(first)
        case "list.count":
            answers = [_equal(item, rest[0]) for item in listed.items]
            return exactly(*range(sum(map(min, answers)), sum(map(max, answers)) + 1))
        case "enumerate" if listed and not rest:
            pairs = (Display((exactly(n), item)) for n, item in enumerate(listed.items))
            return one(Display(tuple(map(one, pairs)), "iterable"))
        case "zip":
            return one(Series(one(Display(tuple(map(item_of, passed.args))))))
        case "range":
            return one(Series(SIZE))
        case "math.prod" if item_of(first) <= SIZE:
            return SIZE
    return None


def _as(kind: str, iterable: Cases) -> Series:
    return Series(item_of(iterable), kind)


def _of_paddle(function: str, passed: Passed) -> Cases | None:
    if function == "in_dynamic_mode":
        return TRUTH
    if function in _TESTS:
        return tensors(["bool"])
    if function in _DTYPE_PLACES:
        asked = passed.get(_DTYPE_PLACES[function], "dtype") or ANYTHING
        names = [str(getattr(c, "dtype", getattr(c, "value", ""))) for c in asked]
        return tensors(names if all(name in DTYPES for name in names) else DTYPES)
    places = _OPERANDS.get(function, (0,))
    operands = either(passed.get(place, "") or ANYTHING for place in places)
    operands = item_of(operands) if function in _JOINS else operands
    if not operands or any(case.kind != "tensor" for case in operands):
        return None
    found = either(case.dtypes for case in operands)
    if function in _CATEGORIES:
        return exactly(*(dtype in _CATEGORIES[function] for dtype in found))
    if _changes_result(function, passed):
        return None
    if function in _MOVE or (function == "where" and len(found) == 1):
        return operands if function in _KEEP_SHAPE else tensors(found)
    if function in _KEEP_FLOATS or function in _OPERANDS:
        return tensors(found if found.issubset(dtypes.REAL) else DTYPES)
    return None


def _changes_result(function: str, passed: Passed) -> bool:
    """Whether it may be asked for a dtype, or for indices too."""
    if function.startswith("max_pool"):
        return True in truths(passed.get(4, "return_mask") or NOTHING)
    place = _ASKS_DTYPE.get(function)
    return place is not None and passed.get(place, "dtype") is not None
