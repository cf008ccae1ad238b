"""Join a value that is used once to its user, while order and readability allow."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from x2gen.ir.code import Effect
from x2gen.source import idioms
from x2gen.source.trees import (
    Body,
    Local,
    children,
    effect_of,
    evaluated,
    loads,
    local_of,
    locals_in,
    notes_of,
    replace_locals,
    sole_target,
    standing_for,
    statements,
    stores,
    suites,
    walk,
)

LINE = 88
_LONG_LINE = 200  # for what was one expression in the source
_SMALL = 32  # a number or a list this short always joins its user
_REACH = 12  # how many statements a value may move across
_MAX_NESTED_LAYERS = 4
_OPERATIONS = (ast.BinOp, ast.Compare, ast.UnaryOp)


def inline_values(body: Body, params: list[Local], depth: int) -> Body:
    body = without_dead(_with_short_sums(body, params))
    return _Inliner(body, params).suite(body, LINE - 4 * depth)


def _with_short_sums(body: Body, params: list[Local]) -> Body:
    """`h // 8` or `-n` is written at each use, since a name for it would say less."""
    every = list(statements(body))
    writes = Counter([*params, *(name for s in every for name in stores(s))])
    sums: dict[Local, ast.expr] = {}
    for statement in every:
        target = sole_target(statement)
        if target and target.role == "size" and not target.hint and writes[target] == 1:
            match value := getattr(statement, "value", None):
                case ast.UnaryOp(ast.USub(), operand) | ast.BinOp(
                    operand, _, ast.Constant(int())
                ):
                    name = local_of(operand)
                    if name and name.kind == "int" and writes[name] == 1:
                        if name not in sums and (name.hint or name.role != "size"):
                            sums[target] = value
    if not sums:
        return body

    def suite(own: Body) -> Body:
        for inner in (inner for s in own for inner in suites(s)):
            inner[:] = suite(inner)
        return [_with_values(s, sums) for s in own if sole_target(s) not in sums]

    return suite(body)


def without_dead(body: Body) -> Body:
    return _without_dead(body, Counter(n for s in statements(body) for n in loads(s)))


def _without_dead(body: Body, reads: Counter[Local]) -> Body:
    kept: Body = []
    for statement in reversed(body):
        for suite in reversed(suites(statement)):
            suite[:] = _without_dead(suite, reads)
        bound = stores(statement) if isinstance(statement, ast.Assign) else []
        if (
            isinstance(statement, ast.Assign)
            and bound
            and not any(reads[n] for n in bound)
        ):
            if effect_of(statement) < Effect.WRITES:
                reads.subtract(loads(statement))
                continue
            statement = standing_for(ast.Expr(statement.value), [statement])
        kept.append(statement)
    return kept[::-1]


@dataclass
class _Read:
    name: Local
    after_work: bool  # part of the statement has already run


def _certain_reads(statement: ast.stmt) -> list[_Read]:
    """The reads that happen exactly once when the statement runs, in order."""
    found: list[_Read] = []
    worked = False

    def visit(node: ast.AST) -> None:
        nonlocal worked
        if name := local_of(node):
            found.append(_Read(name, worked))
        for part in _certain_parts(node):
            visit(part)
        worked |= not isinstance(node, _NO_WORK)

    if not isinstance(statement, ast.While):
        # An assertion's message counts, but takes in only what has no effect.
        for part in evaluated(statement):
            visit(part)
    return found


_NO_WORK = (
    ast.Name,
    ast.Attribute,
    ast.Constant,
    ast.keyword,
    ast.operator,
    ast.cmpop,
    ast.unaryop,
)


def _certain_parts(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.IfExp):
        yield node.test
    elif isinstance(node, ast.BoolOp):
        yield node.values[0]
    elif isinstance(node, ast.ListComp | ast.DictComp | ast.GeneratorExp):
        yield node.generators[0].iter
    elif isinstance(node, ast.Dict):
        yield from (
            part for pair in zip(node.keys, node.values) for part in pair if part
        )
    elif not isinstance(node, ast.Lambda):
        yield from children(node)


def _width(*parts: ast.AST) -> int:
    """Roughly how long the code will be."""
    total = 0
    for node in walk(*parts):
        if name := local_of(node):
            total += len(name.hint or name.role or "out")
        elif isinstance(node, ast.Name):
            total += len(node.id)
        elif isinstance(node, ast.Attribute):
            total += len(node.attr) + 1 + 2 * isinstance(node.value, _OPERATIONS)
        elif isinstance(node, ast.Constant):
            total += len(repr(node.value))
        elif isinstance(node, ast.keyword):
            total += len(node.arg or "") + 1
        elif isinstance(node, ast.Call):
            total += 2 * max(len(node.args) + len(node.keywords), 1)
        elif isinstance(node, ast.List | ast.Tuple):
            total += 2 * len(node.elts)
        elif isinstance(node, ast.BinOp):
            total += 3 + 2 * sum(
                _is_bracketed(s, node) for s in (node.left, node.right)
            )
        elif isinstance(node, ast.expr):
            total += {ast.IfExp: 10, ast.Compare: 5, ast.ListComp: 12}.get(
                type(node), 3
            )
    return total


def _is_bracketed(side: ast.expr, whole: ast.BinOp) -> bool:
    if isinstance(side, ast.BinOp):
        return _is_sum(side) > _is_sum(whole) or (
            side is whole.right and _is_sum(side) == _is_sum(whole)
        )
    return isinstance(side, ast.Compare | ast.IfExp)


def _is_sum(operation: ast.BinOp) -> bool:
    return isinstance(operation.op, ast.Add | ast.Sub)


def _depth(node: ast.AST) -> int:
    return isinstance(node, ast.Call) + max(map(_depth, children(node)), default=0)


def _fits_f_string(value: ast.expr) -> bool:
    """Before Python 3.12, an f-string cannot hold the quotes that enclose it."""
    return not any(
        isinstance(node, ast.JoinedStr | ast.Dict | ast.DictComp)
        or (isinstance(node, ast.Constant) and isinstance(node.value, str))
        for node in walk(value)
    )


class _Inliner:
    def __init__(self, body: Body, params: list[Local]) -> None:
        every = list(statements(body))
        self.reads = Counter(name for s in every for name in loads(s))
        self.writes = Counter([*params, *(name for s in every for name in stores(s))])
        self.last_use = {
            name: n for n, s in enumerate(every) for name in (*loads(s), *stores(s))
        }
        self.bound = {name: n for n, s in enumerate(every) for name in stores(s)}

    def suite(self, body: Body, room: int) -> Body:
        done: Body = []
        for statement in body:
            is_expression = idioms.was_expression(statement)
            for suite in suites(statement):
                suite[:] = self.suite(suite, _LONG_LINE if is_expression else room - 4)
            if suites(statement):
                statement = idioms.as_simple_statement(statement, done, self)
            elif done and idioms.unpacks_further(done[-1], statement, self):
                continue
            statement = self.absorb(statement, done, room)
            if type(statement) is ast.Return and type(statement.value) is ast.Tuple:
                statement = self.absorb(statement, done, room)
            done.append(statement)
        return done

    def absorb(self, statement: ast.stmt, done: Body, room: int) -> ast.stmt:
        """Take in the definitions of the statement's operands, out of `done`."""
        if notes_of(statement).is_parallel:
            return statement
        reads = [r for r in _certain_reads(statement) if self.is_single(r.name)]
        if not reads:
            return statement
        target = sole_target(statement)
        used = _width(*evaluated(statement)) + _lead(statement)
        called = getattr(getattr(statement, "value", None), "func", None)
        is_check = getattr(called, "attr", "") == "require"
        if is_check or isinstance(statement, ast.If | ast.Assert | ast.Raise | ast.For):
            room = _LONG_LINE
        nodes = walk(*evaluated(statement))
        quoted = {local_of(n.value) for n in nodes if isinstance(n, ast.FormattedValue)}
        values: dict[Local, ast.expr] = {}
        listed = _listed_items(statement)
        for read in reversed(reads):
            position = _movable(read, done)
            definition = done[position] if position is not None else None
            if position is None or not isinstance(definition, ast.Assign):
                continue
            value, width = definition.value, _width(definition.value)
            is_small = read.name.kind != "tensor" and width <= _SMALL
            is_small |= read.name.kind == "iterable"
            before = 4 + _width(ast.Name(read.name)) if read.name in listed else used
            growth = width - _width(ast.Name(read.name))
            fits = before + growth <= room and _depth(value) < _MAX_NESTED_LAYERS
            if not (
                is_small or fits or room >= _LONG_LINE >= width or _is_copy(statement)
            ):
                continue
            if _keeps_name(read.name, statement, definition):
                if not self.takes_name(read.name, definition):
                    continue
            is_message = isinstance(statement, ast.Assert) and statement.msg
            if is_message and effect_of(definition) > Effect.READS:
                if read.name in locals_in(is_message):
                    continue
            if read.name in quoted and not _fits_f_string(value):
                continue
            del done[position]
            values[read.name], used = value, used + growth
            standing_for(statement, [statement, definition])
            if target and not target.hint and _is_copy(statement):
                target.hint = read.name.hint
        return _with_values(statement, values) if values else statement

    def takes_name(self, name: Local, definition: ast.Assign) -> bool:
        """As `x = norm(x)` does, from a value that is needed later."""
        namesakes = (read for read in loads(definition) if read.hint == name.hint)
        return any(self.last_use[read] > self.bound[name] for read in namesakes)

    def is_single(self, name: Local) -> bool:
        return self.reads[name] == 1 and self.writes[name] == 1


def _lead(statement: ast.stmt) -> int:
    """The width of what stands before its expression."""
    if target := sole_target(statement):
        return 3 + len(target.hint or target.role or "out")
    if isinstance(statement, ast.Assign) and (names := stores(statement)):
        return 1 + sum(2 + len(name.hint or name.role or "part1") for name in names)
    return len("return ")


def _listed_items(statement: ast.stmt) -> list[Local | None]:
    """The items of a long result, or of a list that is joined, which get a line each."""
    value = getattr(statement, "value", None)
    if isinstance(value, ast.Call) and value.args and type(value.args[0]) is ast.List:
        items = [local_of(item) for item in value.args[0].elts]
        nameless = [n for n in items if n and n.kind == "tensor" and not n.hint]
        return items if len(items) > 2 and len(nameless) > 1 else []
    is_result = isinstance(statement, ast.Return)
    parts = value.elts if is_result and isinstance(value, ast.Tuple | ast.List) else []
    return [local_of(item) for item in parts] if len(parts) > 2 else []


def _is_copy(statement: ast.stmt) -> bool:
    value = statement.value if isinstance(statement, ast.Assign | ast.Return) else None
    return isinstance(value, ast.Name)


def _keeps_name(name: Local, user: ast.stmt, definition: ast.Assign) -> bool:
    """A name from the source stays, unless the user only carries it forward."""
    if not name.hint or _is_copy(user):
        return False
    target = sole_target(user)
    if notes_of(definition).functions:  # the variables of a helper matter less
        is_indexed = isinstance(getattr(user, "value", None), ast.Subscript)
        if name.hint == "result" or (is_indexed and target and target.hint):
            return False
    if target:
        return target.hint != name.hint
    renews = any(read.hint == name.hint for read in loads(definition))
    is_packed = isinstance(definition.value, ast.Tuple)
    return not (isinstance(user, ast.Return) and (renews or is_packed))


def _movable(read: _Read, done: Body) -> int | None:
    """Where the variable is defined, if its expression can move to the end of `done`."""
    for position in range(len(done) - 1, max(len(done) - _REACH, 0) - 1, -1):
        definition = done[position]
        if suites(definition):
            return None
        if sole_target(definition) == read.name:
            effect, needs = effect_of(definition), set(loads(definition))
            if read.after_work and effect is Effect.WRITES:
                return None
            crossed = done[position + 1 :]
            if any(
                effect.conflicts(effect_of(s)) or needs & {*stores(s)} for s in crossed
            ):
                return None
            # A size is read before its tensor's name goes to another.
            hints = {name.hint for name in needs if name.hint and name.kind == "tensor"}
            taken = {name.hint for s in crossed for name in stores(s)}
            return None if read.name.kind == "int" and hints & taken else position
    return None


def _with_values(statement: ast.stmt, values: dict[Local, ast.expr]) -> ast.stmt:
    if isinstance(statement, ast.If | ast.While):
        statement.test = replace_locals(statement.test, values)
    elif isinstance(statement, ast.For):
        statement.iter = replace_locals(statement.iter, values)
    elif isinstance(statement, ast.With):
        statement.items = [replace_locals(item, values) for item in statement.items]
    else:
        return replace_locals(statement, values)
    return statement
