"""The variables of one call of a helper, and the cases of its expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any, Protocol

from x2gen.trimming import semantics
from x2gen.trimming.cases import (
    ANYTHING,
    NOTHING,
    Cases,
    Closure,
    Display,
    Imported,
    Lookup,
    Passed,
    Series,
    Some,
    as_display,
    either,
    exactly,
    item_of,
    one,
    sole,
    truths,
)
from x2gen.trimming.findings import Findings, SharedList

Names = dict[str, Cases]
# A result, and the place of the argument that it is, if the call does nothing else.
Answer = tuple[Cases, int | None]
_MOST_CASES = 16
_FRESH = (ast.List, ast.ListComp, ast.BinOp, ast.Dict)


class Runner(Protocol):
    """All that lies outside one call."""

    found: Findings

    def named(self, name: str) -> Cases: ...
    def forget(self, *values: Cases) -> Cases: ...
    def call(self, callee: Cases, passed: Passed) -> Answer: ...


def any_answer(results: list[Answer]) -> Answer:
    places = {place for _, place in results}
    value = either(value for value, _ in results) or ANYTHING
    return value, places.pop() if len(places) == 1 else None


class Evaluator:
    def __init__(
        self,
        machine: Runner,
        scope: Names | None = None,
        outer: Evaluator | None = None,
    ) -> None:
        self.machine, self.found, self.outer = machine, machine.found, outer
        self.scope: Names = scope or {}
        self.changed: frozenset[str] = frozenset()  # in place
        self.places: dict[str, int] = {}  # of the parameters that are as they came
        self.same: dict[ast.expr, int | None] = {}  # the argument that it just was

    def visible(self) -> Names:
        return (self.outer.visible() if self.outer else {}) | self.scope

    def bind(self, name: str, value: Cases, is_fresh: bool = False) -> None:
        self.places.pop(name, None)
        if name in self.changed:
            if not is_fresh and any(case.kind in ("list", "dict") for case in value):
                raise SharedList
            value = either(map(self.blurred, value))
        self.scope[name] = (
            value if len(value) <= _MOST_CASES else self.machine.forget(value)
        )

    def blurred(self, case: Any) -> Cases:
        if case.kind == "tensor":
            return one(replace(case, has_axes=None))
        is_number = case.kind in ("bool", "int", "float", "count")
        return one(case) if is_number else self.machine.forget(one(case))

    def assign(self, target: ast.expr, value: Cases, source: Any = None) -> None:
        if isinstance(target, ast.Name):
            is_list = (
                isinstance(source, ast.Call) and ast.unparse(source.func) == "list"
            )
            self.bind(target.id, value, is_list or isinstance(source, _FRESH))
        elif isinstance(target, ast.Tuple | ast.List):
            known = as_display(value)
            is_starred = any(isinstance(part, ast.Starred) for part in target.elts)
            is_paired = (
                known and len(known.items) == len(target.elts) and not is_starred
            )
            sources = source.elts if is_paired and type(source) is ast.Tuple else []
            for n, part in enumerate(target.elts):
                item = (
                    known.items[n]
                    if known and is_paired
                    else item_of(value) or ANYTHING
                )
                self.assign(part, item, sources[n] if sources[n:] else None)
        elif isinstance(target, ast.Starred):
            self.assign(target.value, one(Series(value)))
        else:
            self.places.clear()
            self.machine.forget(value, self.value(target))

    def test(self, node: ast.expr) -> set[bool]:
        return self.tested(node)[1]

    def tested(self, node: ast.expr) -> tuple[Cases, set[bool]]:
        if isinstance(node, ast.BoolOp):
            value, outcomes = self.short_circuit(node)
        else:
            outcomes = truths(value := self.value(node))
        self.found.truths[node] |= outcomes
        return value, outcomes

    def short_circuit(self, node: ast.BoolOp) -> tuple[Cases, set[bool]]:
        ends, result, outcomes = isinstance(node.op, ast.Or), NOTHING, set()
        for part in node.values:
            value, own = self.tested(part)
            if part is node.values[-1] or own == {ends}:
                break
            result |= {case for case in value if ends in truths(one(case))}
            outcomes |= own & {ends}
        return result | value, outcomes | own

    def value(self, node: ast.expr) -> Cases:
        handler = getattr(self, f"_{type(node).__name__.lower()}", self.unknown)
        return handler(node) or ANYTHING

    def unknown(self, node: ast.AST) -> Cases:
        parts = (n for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr))
        return self.machine.forget(*map(self.value, parts))

    def each(self, rule: Callable[..., Cases | None], *operands: Cases) -> Cases:
        return either(
            rule(*cases) or self.machine.forget(*map(one, cases))
            for cases in product(*operands)
        )

    def _constant(self, node: ast.Constant) -> Cases:
        return exactly(node.value)

    def _name(self, node: ast.Name) -> Cases:
        self.same[node] = self.places.get(node.id)
        frame: Evaluator | None = self
        while frame and node.id not in frame.scope:
            frame = frame.outer
        return frame.scope[node.id] if frame else self.machine.named(node.id)

    def _attribute(self, node: ast.Attribute) -> Cases:
        holder = self.value(node.value) - exactly(None)
        return self.each(lambda case: semantics.attribute(case, node.attr), holder)

    def _subscript(self, node: ast.Subscript) -> Cases:
        holder, key = self.value(node.value), self.value(node.slice)
        return self.each(semantics.subscript, holder, key)

    def _slice(self, node: ast.Slice) -> Cases:
        self.unknown(node)
        return one(Some("slice"))

    def _binop(self, node: ast.BinOp) -> Cases:
        op, operands = type(node.op).__name__, map(self.value, (node.left, node.right))
        return self.each(lambda a, b: semantics.arithmetic(op, a, b), *operands)

    def _unaryop(self, node: ast.UnaryOp) -> Cases:
        if isinstance(node.op, ast.Not):
            return exactly(*(not outcome for outcome in self.test(node.operand)))
        op, operand = type(node.op).__name__, self.value(node.operand)
        return self.each(lambda case: semantics.signed(op, case), operand)

    def _compare(self, node: ast.Compare) -> Cases:
        operands = [self.value(part) for part in (node.left, *node.comparators)]
        names = [type(op).__name__ for op in node.ops]
        links = [
            either(semantics.compared(op, *pair) for pair in product(a, b))
            for op, a, b in zip(names, operands, operands[1:])
        ]
        is_false = any(link == exactly(False) for link in links)
        result = exactly(False) if is_false else either(links)
        self.found.truths[node] |= truths(result)
        return result

    def _boolop(self, node: ast.BoolOp) -> Cases:
        return self.tested(node)[0]

    def _ifexp(self, node: ast.IfExp) -> Cases:
        outcomes = self.test(node.test)
        taken = [node.body if outcome else node.orelse for outcome in sorted(outcomes)]
        result, self.same[node] = any_answer(
            [(self.value(part), self.same.get(part)) for part in taken]
        )
        return result

    def _lambda(self, node: ast.Lambda) -> Cases:
        return one(Closure(node, self))

    def spread(self, nodes: list[ast.expr]) -> tuple[list[Cases], list[Cases]]:
        """The items whose places are known, and the further ones."""
        placed: list[Cases] = []
        further: list[Cases] = []
        for node in nodes:
            is_starred = isinstance(node, ast.Starred)
            value = self.value(node.value if is_starred else node)  # type: ignore[attr-defined]
            if known := as_display(value) if is_starred else Display((value,)):
                (further or placed).extend(known.items)
            else:
                further.append(item_of(value))
        return placed, further

    def _tuple(self, node: ast.Tuple | ast.List) -> Cases:
        (placed, further), kind = self.spread(node.elts), type(node).__name__.lower()
        if further:
            return one(Series(either([*placed, *further]), kind))
        return one(Display(tuple(placed), kind))

    _list = _tuple

    def _call(self, node: ast.Call) -> Cases:
        callee, (args, further) = self.value(node.func), self.spread(node.args)
        keywords: list[tuple[str, Cases]] = []
        for keyword in node.keywords:
            value = self.value(keyword.value)
            if keyword.arg:
                keywords.append((keyword.arg, value))
            elif options := sole(value, Lookup):
                keywords += [(key.value, item) for key, item in options.pairs]
            else:
                further.append(value)
        self.machine.forget(*further)
        passed = Passed(tuple(args), tuple(keywords), is_whole=not further)
        result, place = self.machine.call(callee, passed)
        if any(isinstance(arg, ast.Starred) for arg in node.args):
            place = None
        self.found.passes[node].add(place)
        self.same[node] = None if place is None else self.same.get(node.args[place])
        return result

    def comprehended(
        self, node: Any, loops: list[ast.comprehension]
    ) -> tuple[list[Cases], bool]:
        """Its items, and whether they are each one of the result's."""
        if not loops:
            is_pair = isinstance(node, ast.DictComp)
            item = ast.Tuple([node.key, node.value]) if is_pair else node.elt
            return [self.value(item)], True
        source = self.value(loops[0].iter)
        listed = sole(source, Display)
        found: list[Cases] = []
        is_exact = bool(listed and listed.items)
        for value in listed.items if is_exact else [item_of(source) or ANYTHING]:
            self.assign(loops[0].target, value)
            tests = [truths(self.value(test)) for test in loops[0].ifs]
            items, are_exact = self.comprehended(node, loops[1:])
            if {False} not in tests:
                found += items
                is_exact &= are_exact and {False, True} not in tests
        return found, is_exact

    def _listcomp(self, node: ast.ListComp | ast.GeneratorExp | ast.DictComp) -> Cases:
        inner = Evaluator(self.machine, outer=self)
        items, is_exact = inner.comprehended(node, node.generators)
        kind = "list" if isinstance(node, ast.ListComp) else "iterable"
        return one(
            Display(tuple(items), kind) if is_exact else Series(either(items), kind)
        )

    _generatorexp = _listcomp

    def _setcomp(self, node: Any) -> Cases:
        return self.machine.forget(self._listcomp(node))

    def _dictcomp(self, node: ast.DictComp) -> Cases:
        items = self._listcomp(node)
        listed = sole(items, Display)
        pairs = [sole(item, Display).items for item in listed.items] if listed else []
        if pairs and all(sole(key, Imported) for key, _ in pairs):
            return one(Lookup(tuple((sole(k, Imported), v) for k, v in pairs)))
        return self.machine.forget(items)
