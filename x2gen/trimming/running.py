"""Run the helpers on sets of cases, and note what all their calls have in common.

A function is run once for each way in which it is called. One that gets into unknown
hands is run on anything, so what is noted holds for every call that can happen.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import Any

from x2gen.emitters.helpers import Helper
from x2gen.trimming import semantics
from x2gen.trimming.cases import (
    ANYTHING,
    NOTHING,
    Applied,
    Cases,
    Closure,
    Display,
    Exactly,
    Imported,
    Lookup,
    Passed,
    Series,
    Some,
    as_display,
    closures_in,
    either,
    exactly,
    item_of,
    one,
    sole,
    truths,
)
from x2gen.trimming.syntax import (
    changed_in_place,
    is_followed,
    nodes_in,
    own_names,
    parameters,
)

Names = dict[str, Cases]
# A result, and the place of the argument that it is, if the call does nothing else.
_Result = tuple[Cases, int | None]
_MOST_WAYS = 4  # into which one call is split, a case of each argument in each
_MOST_ROUNDS = 3  # of a loop or a recursion, before what still changes is forgotten
_MOST_CASES = 16
_FRESH = (ast.List, ast.ListComp, ast.BinOp, ast.Dict)


class SharedList(Exception):
    """A helper changes a list that other code holds too, and takes for unchanged."""


@dataclass
class Findings:
    truths: dict[ast.expr, set[bool]] = field(default_factory=lambda: defaultdict(set))
    # For each call, the places of the arguments that it gave back; else None.
    passes: dict[ast.Call, set[int | None]] = field(
        default_factory=lambda: defaultdict(set)
    )
    held: dict[ast.arg, Cases] = field(default_factory=lambda: defaultdict(frozenset))
    given: set[ast.arg] = field(default_factory=set)  # not always at their default
    run: set[ast.AST] = field(default_factory=set)


class Machine:
    def __init__(self, helpers: Mapping[str, Helper], opaque: Iterable[str]) -> None:
        """The `opaque` helpers are not looked into."""
        self.helpers, self.found = helpers, Findings()
        self.opaque = {helpers[name].tree for name in opaque}
        self.globals: Names = {}
        self.results: dict[tuple[Closure, Passed], _Result] = {}
        self.running: list[tuple[Closure, Passed]] = []
        self.forgotten: set[Closure] = set()

    def named(self, name: str) -> Cases:
        if name not in self.globals:
            tree = self.helpers[name].tree if name in self.helpers else None
            if isinstance(tree, ast.Assign | ast.AnnAssign) and tree.value:
                value = Frame(self).value(tree.value)
                is_state = not getattr(sole(value, Lookup), "pairs", True)
                is_state |= any(case.kind == "list" for case in value)
                self.globals[name] = self.forget(value) if is_state else value
            elif isinstance(tree, ast.FunctionDef | ast.ClassDef):
                self.globals[name] = one(Closure(tree))
            else:
                self.globals[name] = one(Imported(name))
        return self.globals[name]

    def forget(self, *values: Cases) -> Cases:
        """The functions among the values may now be called with anything."""
        for closure in list(closures_in(values)):
            if closure not in self.forgotten:
                self.forgotten.add(closure)
                if closure.frame:  # its variables may have changed by then
                    visible = closure.frame.visible()
                    self.forget(*visible.values())
                    names = dict.fromkeys(visible, ANYTHING)
                    closure = replace(closure, frame=Frame(self, names))
                self.enter(closure, Passed(is_whole=False))
        return ANYTHING

    def call(self, callee: Cases, passed: Passed) -> _Result:
        results = [self.call_one(case, passed) for case in callee]
        return _joined(results)

    def call_one(self, callee: Any, passed: Passed) -> _Result:
        if type(callee) is Applied:
            whole = replace(passed, args=(*callee.args, *passed.args))
            return self.call(callee.function, whole)[0], None
        if type(callee) is not Closure:
            known = type(callee) is Imported and semantics.called(callee.name, passed)
            if not known or callee.name != "functools.partial":
                self.forget(*passed.values)
            return known or ANYTHING, None
        if prod(map(len, passed.args)) > _MOST_WAYS:
            return self.enter(callee, passed)
        ways = product(*([one(case) for case in arg] for arg in passed.args))
        return _joined([self.enter(callee, replace(passed, args=way)) for way in ways])

    def enter(self, callee: Closure, passed: Passed) -> _Result:
        node = callee.node
        self.found.run.add(node)
        if known := self.results.get((callee, passed)):
            return known
        if (callee, passed) in self.running:
            return ANYTHING, None
        is_deep = sum(other.node is node for other, _ in self.running) >= _MOST_ROUNDS
        if is_deep and passed.values:
            return self.forget(one(callee), *passed.values), None
        self.running.append((callee, passed))
        result = self.run(callee, passed)
        self.running.pop()
        if not any(inner.frame for inner in closures_in([one(callee), *passed.values])):
            self.results[callee, passed] = result
        return result

    def run(self, callee: Closure, passed: Passed) -> _Result:
        node = callee.node
        if (
            isinstance(node, ast.ClassDef)
            or node in self.opaque
            or not is_followed(node)
        ):
            inside = nodes_in(node)
            self.found.given.update(n for n in inside if type(n) is ast.arg)
            if isinstance(node, ast.ClassDef) and node not in self.opaque:
                self.open(node)
            else:
                self.forget_all(inside, callee.frame)
            return self.forget(*passed.values), None
        return Frame(self, outer=callee.frame).run(node, passed)

    def open(self, node: ast.ClassDef, but: ast.AST | None = None) -> None:
        """Its methods may be called with anything."""
        for part in (*node.bases, *node.body):
            if not isinstance(part, ast.FunctionDef):
                self.forget_all(nodes_in(part))
            elif part is not but:
                self.forget(one(Closure(part)))

    def forget_all(self, nodes: Iterable[ast.AST], frame: Frame | None = None) -> None:
        """What code may read that is not looked into."""
        names = (node for node in nodes if type(node) is ast.Name)
        self.forget(*map(Frame(self, outer=frame).value, names))


def _joined(results: list[_Result]) -> _Result:
    places = {place for _, place in results}
    value = either(value for value, _ in results) or ANYTHING
    return value, places.pop() if len(places) == 1 else None


class Frame:
    """One call of one function."""

    def __init__(
        self, machine: Machine, scope: Names | None = None, outer: Frame | None = None
    ) -> None:
        self.machine, self.found, self.outer = machine, machine.found, outer
        self.scope: Names = scope or {}
        self.changed: frozenset[str] = frozenset()  # in place
        self.returned: list[_Result] = []
        self.jumps: list[Names] = []  # where a round of the innermost loop ended early
        self.places: dict[str, int] = {}  # of the parameters that are as they came
        self.same: dict[ast.expr, int | None] = {}  # the argument that it just was

    def visible(self) -> Names:
        return (self.outer.visible() if self.outer else {}) | self.scope

    def run(self, node: ast.FunctionDef | ast.Lambda, passed: Passed) -> _Result:
        self.changed = changed_in_place(node)
        self.scope = dict.fromkeys(own_names(node), NOTHING)
        self.take(node.args, passed)
        is_lambda = isinstance(node, ast.Lambda)
        if self.suite([ast.Return(node.body)] if is_lambda else node.body):  # type: ignore[arg-type]
            self.returned.append((exactly(None), None))
        self.machine.forget(*(value for value, _ in self.returned))
        return _joined(self.returned)

    def take(self, formals: ast.arguments, passed: Passed) -> None:
        places = [*formals.posonlyargs, *formals.args]
        keywords = dict(passed.keywords)
        for place, (formal, default) in enumerate(parameters(formals)):
            is_placed = place < min(len(passed.args), len(places))
            value = passed.args[place] if is_placed else keywords.pop(formal.arg, None)
            if value or not passed.is_whole:
                self.found.given.add(formal)
            if not value:
                value = Frame(self.machine).value(default) if default else NOTHING
                value |= NOTHING if value and passed.is_whole else ANYTHING
            self.found.held[formal] |= value
            self.bind(formal.arg, value)
            if is_placed:
                self.places[formal.arg] = place
        further = Display(passed.args[len(places) :])
        options = Lookup(tuple((Exactly(k, "str"), v) for k, v in keywords.items()))
        for rest, case in (formals.vararg, further), (formals.kwarg, options):
            if rest:
                value = one(case) if passed.is_whole else self.machine.forget(one(case))
                self.bind(rest.arg, value, is_fresh=True)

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

    # Statements. Each says whether control may reach the next.

    def suite(self, body: list[ast.stmt]) -> bool:
        return all(map(self.statement, body))

    def statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Return(value):
                result = self.value(value) if value else exactly(None)
                self.returned.append((result, self.same.get(value)))  # type: ignore[arg-type]
                return False
            case ast.If():
                return self.branch(node)
            case ast.Assign(value=value) | ast.AnnAssign(value=value) if value:
                result = self.value(value)
                for target in getattr(node, "targets", None) or [node.target]:  # type: ignore[union-attr]
                    self.assign(target, result, value)
                if ast.Call not in map(type, nodes_in(node)):
                    return True
            case ast.Expr(ast.Constant()) | ast.Pass():
                return True
            case ast.AugAssign(target, op, value):
                self.assign(target, self.value(ast.BinOp(target, op, value)))
            case ast.FunctionDef(name):
                self.bind(name, one(Closure(node, self)))
            case ast.For() | ast.While():
                self.loop(node)
            case ast.Break() | ast.Continue():
                self.jumps.append(self.scope)
                return False
            case ast.With(items, body):
                self.places.clear()
                self.machine.forget(*(self.value(item.context_expr) for item in items))
                return self.suite(body)
            case ast.Raise():
                self.returned.append((NOTHING, None))
                self.unknown(node)
                return False
            case _:
                self.unknown(node)
        self.places.clear()
        return True

    def branch(self, node: ast.If) -> bool:
        outcomes, before, after = self.test(node.test), self.scope, []
        for outcome, body in (True, node.body), (False, node.orelse):
            if outcome in outcomes:
                self.scope = dict(before)
                if self.suite(body):
                    after.append(self.scope)
        return self.merge(after)

    def merge(self, scopes: list[Names]) -> bool:
        if scopes:
            self.scope, *others = scopes
            for name, value in (pair for other in others for pair in other.items()):
                if value is not self.scope[name]:
                    self.scope = self.scope | {name: self.scope[name] | value}
        return bool(scopes)

    def loop(self, node: ast.For | ast.While) -> None:
        self.places.clear()
        is_for = isinstance(node, ast.For)
        item = item_of(self.value(node.iter)) if is_for else NOTHING  # type: ignore[union-attr]
        outer, rounds = self.jumps, 0
        while True:
            before, self.jumps, rounds = dict(self.scope), [], rounds + 1
            if isinstance(node, ast.For):
                self.assign(node.target, item or ANYTHING)
            else:
                self.value(node.test)
            goes_on = self.suite(node.body)
            self.merge([before, *self.jumps, *([self.scope] if goes_on else [])])
            grown = [name for name in before if self.scope[name] != before[name]]
            grown = [name for name in grown if not ANYTHING <= before[name]]
            if not grown:
                break
            for name in grown if rounds >= _MOST_ROUNDS else ():
                self.scope[name] = self.machine.forget(self.scope[name])
        self.machine.forget(*(v for v in self.scope.values() if ANYTHING <= v))
        self.jumps = outer

    # Expressions.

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
        frame: Frame | None = self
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
        result, self.same[node] = _joined(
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
        inner = Frame(self.machine, outer=self)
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
