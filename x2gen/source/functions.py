"""Make a function again of what a trace or an export inlined twice.

This works on the statements of the classes that are written, after they are shared, so
that a function neither hides code from the passes nor keeps two classes apart.
"""

from __future__ import annotations

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from x2gen.emitters.expression import assign
from x2gen.ir.code import map_children
from x2gen.ir.graph import TRAINING, Block, Function, Value
from x2gen.ir.program import Module
from x2gen.ir.source import Binding, Inlined, is_inside_torch
from x2gen.ir.types import BOOL, TENSOR, Type, type_of
from x2gen.source.inlining import without_dead
from x2gen.source.lowering import Draft
from x2gen.source.symbols import Symbols
from x2gen.source.trees import (
    Body,
    Local,
    loads,
    local_of,
    noted,
    notes_of,
    standing_for,
    statements,
    stores,
    suites,
)

_FEWEST_STEPS = 3
_FEWEST_STEPS_ONCE = 6  # where it is written once, in a class with several instances
_MOST_PARAMS = 6
_MOST_RESULTS = 3


def restore_functions(drafts: dict[Draft, int], symbols: Symbols) -> Iterator[Draft]:
    """`drafts` has the number of instances that each method serves. Callees come first."""
    depths: dict[tuple[str, str], int] = {}
    places: dict[tuple[str, str], dict[Draft, None]] = defaultdict(dict)
    for draft in drafts:
        draft.body = without_dead(draft.body)
        for statement in statements(draft.body):
            for depth, run in enumerate(notes_of(statement).functions):
                key = run.name, run.file
                depths[key] = max(depth, depths.get(key, 0))
                places[key][draft] = None
    for key in sorted(depths, key=lambda key: -depths[key]):
        name, file = key
        if name.isidentifier() and name != "forward" and not is_inside_torch(file):
            alike = defaultdict(list)
            for copy in (c for draft in places[key] for c in _copies(draft, key)):
                alike[copy.shape].append(copy)
            copies = max(alike.values(), key=len, default=[])
            if copies and _is_worth(copies, drafts[copies[0].draft]):
                yield _function(copies, symbols)


@dataclass
class _Setting:
    """A read of the layer's own attribute, which a function must be passed."""

    tree: ast.Attribute
    type: Type


class _Copy:
    """The statements of one run of a function."""

    def __init__(
        self, draft: Draft, run: Inlined, suite: Body, body: Body, reads: Counter[Local]
    ) -> None:
        self.draft, self.run, self.suite, self.body = draft, run, suite, body
        self.is_movable = all(isinstance(s, ast.Assign | ast.Expr) for s in body)
        self.numbers: dict[object, int] = {}
        self.given: list[Local | _Setting] = []
        self.literals: list[Any] = []
        self.own = [name for statement in body for name in stores(statement)]
        inside = Counter(name for statement in body for name in loads(statement))
        self.results = [name for name in self.own if reads[name] > inside[name]]
        # Each operand is a placeholder in these, and each number too.
        self.trees = [self.blank(statement) for statement in body]
        returned = [self.numbers[name] for name in self.results]
        self.shape = repr([*map(ast.dump, self.trees), returned])

    def blank(self, node: Any) -> Any:
        if name := local_of(node):
            return self.operand(name, None if name in self.own else name)
        if type(node) is ast.Constant and type(node.value) in (int, float):
            self.literals.append(node.value)
            return ast.Name(f"#{len(self.literals) - 1}")
        if type(node) is ast.Attribute and getattr(node.value, "id", "") == "self":
            if type_ := _setting_type(self.draft.function.owner, node.attr):
                return self.operand(node.attr, _Setting(node, type_))
        if type(node) is ast.Name and node.id == "self":
            self.is_movable = False
        if type(node) is ast.Assign and type(node.targets[0]) is ast.Attribute:
            self.is_movable = False
        return map_children(node, self.blank)

    def operand(self, key: str, given: Local | _Setting | None) -> ast.Name:
        if key not in self.numbers:
            self.numbers[key] = len(self.numbers)
            self.given += [given] if given else []
        return ast.Name(f"%{self.numbers[key]}")

    def binding(self, name: Local | _Setting) -> Binding:
        value = name.value if isinstance(name, Local) else None
        return self.run.bindings.get(value, Binding())


def _copies(draft: Draft, key: tuple[str, str]) -> Iterator[_Copy]:
    """Those that lie in one piece."""
    found: dict[Inlined, list[tuple[Body, int]]] = defaultdict(list)
    inner = (suite for s in statements(draft.body) for suite in suites(s))
    for suite in (draft.body, *inner):
        for place, statement in enumerate(suite):
            for run in notes_of(statement).functions:
                if (run.name, run.file) == key:
                    found[run].append((suite, place))
    reads = Counter(name for s in statements(draft.body) for name in loads(s))
    taken: set[ast.stmt] = set()  # a function may call itself
    for run, places in found.items():
        (suite, first), (_, last) = places[0], places[-1]
        body = suite[first : last + 1]
        if all(own is suite for own, _ in places) and taken.isdisjoint(body):
            copy = _Copy(draft, run, suite, body, reads)
            if copy.is_movable and 0 < len(copy.results) <= _MOST_RESULTS:
                taken.update(body)
                yield copy


def _setting_type(owner: Module, name: str) -> Type | None:
    value = owner.attributes.get(name)
    if isinstance(value, int | float | str):
        return type_of(value)
    return BOOL if name == TRAINING else TENSOR if name in owner.weights else None


def _varying(copies: list[_Copy]) -> dict[str, list[int]]:
    """The places of the numbers that differ between copies, for each way to differ."""
    places = defaultdict(list)
    for place, column in enumerate(zip(*(copy.literals for copy in copies))):
        if len({*map(repr, column)}) > 1:
            places[repr(column)].append(place)
    return places


def _is_worth(copies: list[_Copy], instances: int) -> bool:
    first, varying = copies[0], _varying(copies)
    steps = sum(name.kind == "tensor" for name in first.own) - len(first.results) + 1
    if len(varying) > 2 or len(first.given) + len(varying) > _MOST_PARAMS:
        return False
    if len(copies) > 1:
        return steps >= _FEWEST_STEPS
    is_named = any(first.binding(given).name for given in first.given)
    return instances > 1 and is_named and steps >= _FEWEST_STEPS_ONCE


def _function(copies: list[_Copy], symbols: Symbols) -> Draft:
    """Also puts a call in place of each copy."""
    first, varying = copies[0], list(_varying(copies).values())
    places = [first.binding(given).place for given in first.given]
    order = sorted(range(len(places)), key=lambda n: (not places[n], places[n]))
    filling: dict[str, ast.expr] = {
        f"#{place}": ast.Constant(value) for place, value in enumerate(first.literals)
    }
    params = [_parameter(copies, index) for index in order]
    for index, param in zip(order, params):
        given = first.given[index]
        key = given if isinstance(given, Local) else given.tree.attr
        filling[f"%{first.numbers[key]}"] = ast.Name(param)
    for number, same in enumerate(varying):
        type_ = type_of(first.literals[same[0]])
        params.append(_local(f"%#{number}", "", type_))
        params[-1].role = "size" if type_.kind == "int" else "value"
        filling |= {f"#{place}": ast.Name(params[-1]) for place in same}
    for name in first.own:
        # The name of a result is the caller's.
        hint = "" if name in first.results or first.run.bindings else name.hint
        local = _local(name, first.binding(name).name or hint, _type(name))
        local.role = name.role
        filling[f"%{first.numbers[name]}"] = ast.Name(local)

    def fill(node: Any) -> Any:
        is_blank = type(node) is ast.Name and node.id in filling
        return filling[node.id] if is_blank else map_children(node, fill)

    results = [filling[f"%{first.numbers[name]}"] for name in first.results]
    kinds = tuple(map(_type, first.results))
    signature = Block([Value(_type(param), param.hint) for param in params])
    returns = Type("tuple", kinds) if kinds[1:] else kinds[0]
    function = Function(first.run.name.strip("_"), signature, returns, is_traced=True)
    for copy in copies:
        args = [_argument(copy.given[index]) for index in order]
        args += [ast.Constant(copy.literals[same[0]]) for same in varying]
        _call(copy, ast.Call(symbols.function(function).node, args, []))
    body = [*map(fill, first.trees), ast.Return(_together(results))]
    return Draft(function, params, body, [])


def _parameter(copies: list[_Copy], index: int) -> Local:
    column = [copy.given[index] for copy in copies]
    names = {x.hint if isinstance(x, Local) else x.tree.attr for x in column}
    given, common = column[0], min(names) if len(names) == 1 else ""
    if isinstance(given, _Setting):
        local = _local(f"%.{index}", common or _common_words(names), given.type)
        local.role = "weight" if given.type == TENSOR else "setting"
    else:
        own = (c.binding(x).name for c, x in zip(copies, column))
        local = _local(given, next(filter(None, own), common), _type(given))
        local.role = "" if local.kind == "tensor" else given.role
    return local


def _common_words(names: set[str]) -> str:
    """`bias`, for `bias_alpha` and `bias_beta`."""
    first, *others = (re.findall("[A-Za-z]+", name) for name in sorted(names))
    return "_".join(word for word in first if all(word in own for own in others))


def _local(text: str, hint: str, type_: Type) -> Local:
    """Its value is a new one, since one caller's names do not hold for the others."""
    local = Local(text)
    local.hint, local.value, local.kind = hint, Value(type_), type_.kind
    return local


def _type(name: Local) -> Type:
    assert name.value
    return name.value.type


def _argument(given: Local | _Setting) -> ast.expr:
    return ast.Name(given) if isinstance(given, Local) else given.tree


def _together(items: list[ast.expr]) -> ast.expr:
    return ast.Tuple(items) if items[1:] else items[0]


def _call(copy: _Copy, call: ast.expr) -> None:
    targets = _together([ast.Name(name) for name in copy.results])
    made = standing_for(assign(targets, call), copy.body)
    runs = notes_of(copy.body[0]).functions
    noted(made, replace(notes_of(made), functions=runs[: runs.index(copy.run)]))
    start = copy.suite.index(copy.body[0])
    copy.suite[start : start + len(copy.body)] = [made]
