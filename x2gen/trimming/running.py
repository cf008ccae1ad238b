"""Run the helpers on sets of cases, and note what all their calls have in common.

A function is run once for each way in which it is called. One that gets into unknown
hands is run on anything, so what is noted holds for every call that can happen.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

from x2gen.emitters.helpers import Helper
from x2gen.trimming import semantics
from x2gen.trimming.cases import (
    ANYTHING,
    Applied,
    Cases,
    Closure,
    Imported,
    Lookup,
    Passed,
    closures_in,
    one,
    sole,
)
from x2gen.trimming.expressions import Answer, Evaluator, Names, any_answer
from x2gen.trimming.findings import Findings
from x2gen.trimming.statements import MOST_ROUNDS, Frame
from x2gen.trimming.syntax import (
    is_followed,
    nodes_in,
)

_MOST_WAYS = 4  # into which one call is split, a case of each argument in each


class Machine:
    def __init__(self, helpers: Mapping[str, Helper], opaque: Iterable[str]) -> None:
        """The `opaque` helpers are not looked into."""
        self.helpers, self.found = helpers, Findings()
        self.opaque = {helpers[name].tree for name in opaque}
        self.globals: Names = {}
        self.results: dict[tuple[Closure, Passed], Answer] = {}
        self.running: list[tuple[Closure, Passed]] = []
        self.forgotten: set[Closure] = set()

    def named(self, name: str) -> Cases:
        if name not in self.globals:
            tree = self.helpers[name].tree if name in self.helpers else None
            if isinstance(tree, ast.Assign | ast.AnnAssign) and tree.value:
                value = Evaluator(self).value(tree.value)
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
                    closure = replace(closure, frame=Evaluator(self, names))
                self.enter(closure, Passed(is_whole=False))
        return ANYTHING

    def call(self, callee: Cases, passed: Passed) -> Answer:
        results = [self.call_one(case, passed) for case in callee]
        return any_answer(results)

    def call_one(self, callee: Any, passed: Passed) -> Answer:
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
        return any_answer(
            [self.enter(callee, replace(passed, args=way)) for way in ways]
        )

    def enter(self, callee: Closure, passed: Passed) -> Answer:
        node = callee.node
        self.found.run.add(node)
        if known := self.results.get((callee, passed)):
            return known
        if (callee, passed) in self.running:
            return ANYTHING, None
        is_deep = sum(other.node is node for other, _ in self.running) >= MOST_ROUNDS
        if is_deep and passed.values:
            return self.forget(one(callee), *passed.values), None
        self.running.append((callee, passed))
        result = self.run(callee, passed)
        self.running.pop()
        if not any(inner.frame for inner in closures_in([one(callee), *passed.values])):
            self.results[callee, passed] = result
        return result

    def run(self, callee: Closure, passed: Passed) -> Answer:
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
        return Frame(self, callee.frame).run(node, passed)

    def open(self, node: ast.ClassDef, but: ast.AST | None = None) -> None:
        """Its methods may be called with anything."""
        for part in (*node.bases, *node.body):
            if not isinstance(part, ast.FunctionDef):
                self.forget_all(nodes_in(part))
            elif part is not but:
                self.forget(one(Closure(part)))

    def forget_all(
        self, nodes: Iterable[ast.AST], frame: Evaluator | None = None
    ) -> None:
        """What code may read that is not looked into."""
        names = (node for node in nodes if type(node) is ast.Name)
        self.forget(*map(Evaluator(self, outer=frame).value, names))
