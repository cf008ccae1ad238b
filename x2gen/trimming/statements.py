"""Run the body of a helper once. Each statement says whether control may reach the next."""

from __future__ import annotations

import ast

from x2gen.trimming.cases import (
    ANYTHING,
    NOTHING,
    Closure,
    Display,
    Exactly,
    Lookup,
    Passed,
    exactly,
    item_of,
    one,
)
from x2gen.trimming.expressions import Answer, Evaluator, Names, Runner, any_answer
from x2gen.trimming.syntax import (
    changed_in_place,
    nodes_in,
    own_names,
    parameters,
)

MOST_ROUNDS = 3  # of a loop or a recursion, before what still changes is forgotten


class Frame(Evaluator):
    def __init__(self, machine: Runner, outer: Evaluator | None) -> None:
        super().__init__(machine, outer=outer)
        self.returned: list[Answer] = []
        self.jumps: list[Names] = []  # where a round of the innermost loop ended early

    def run(self, node: ast.FunctionDef | ast.Lambda, passed: Passed) -> Answer:
        self.changed = changed_in_place(node)
        self.scope = dict.fromkeys(own_names(node), NOTHING)
        self.take(node.args, passed)
        is_lambda = isinstance(node, ast.Lambda)
        if self.suite([ast.Return(node.body)] if is_lambda else node.body):  # type: ignore[arg-type]
            self.returned.append((exactly(None), None))
        self.machine.forget(*(value for value, _ in self.returned))
        return any_answer(self.returned)

    def take(self, formals: ast.arguments, passed: Passed) -> None:
        places = [*formals.posonlyargs, *formals.args]
        keywords = dict(passed.keywords)
        for place, (formal, default) in enumerate(parameters(formals)):
            is_placed = place < min(len(passed.args), len(places))
            value = passed.args[place] if is_placed else keywords.pop(formal.arg, None)
            if value or not passed.is_whole:
                self.found.given.add(formal)
            if not value:
                value = Evaluator(self.machine).value(default) if default else NOTHING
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
            for name in grown if rounds >= MOST_ROUNDS else ():
                self.scope[name] = self.machine.forget(self.scope[name])
        self.machine.forget(*(v for v in self.scope.values() if ANYTHING <= v))
        self.jumps = outer
