"""Which variables are alive at the same time, and so need different names."""

from __future__ import annotations

import ast
from collections import defaultdict

from x2gen.source.trees import Body, Local, loads, local_of, notes_of, stores

Live = set[Local]


def copied(statement: ast.stmt) -> list[tuple[Local, Local]]:
    """Each target that only takes another variable's value, with that variable."""
    if not isinstance(statement, ast.Assign):
        return []
    targets, values = [statement.targets[0]], [statement.value]
    if notes_of(statement).is_parallel:
        targets, values = targets[0].elts, values[0].elts  # type: ignore[attr-defined]
    pairs = (
        (local_of(target), local_of(value)) for target, value in zip(targets, values)
    )
    return [(target, source) for target, source in pairs if target and source]


class Clashes:
    def __init__(self, body: Body, params: list[Local]) -> None:
        self.of: dict[Local, set[Local]] = defaultdict(set)
        self.suite(body, set(), (set(), set()))
        for param in params:
            self.add(param, set(params))

    def add(self, name: Local, others: Live) -> None:
        for other in others - self.of[name] - {name}:
            self.of[name].add(other)
            self.of[other].add(name)

    def suite(self, body: Body, after: Live, jumps: tuple[Live, Live]) -> Live:
        """What is live on entry. `jumps` is what is at a `break` and a `continue`."""
        live = set(after)
        for statement in reversed(body):
            if isinstance(statement, ast.Return | ast.Raise):
                live = set()
            elif isinstance(statement, ast.Break | ast.Continue):
                live = set(jumps[isinstance(statement, ast.Continue)])
            elif isinstance(statement, ast.If):
                then = self.suite(statement.body, live, jumps)
                live = then | self.suite(statement.orelse, live, jumps)
            elif isinstance(statement, ast.For | ast.While):
                live = self.loop(statement, live)
            else:
                if isinstance(statement, ast.With):
                    live = self.suite(statement.body, live, jumps)
                self.bind(statement, live)
            read = loads(statement)
            live.update(read)
            bound = notes_of(statement).binds
            for name in bound:
                self.add(name, live | bound)
        return live

    def bind(self, statement: ast.stmt, live: Live) -> None:
        names, sources = stores(statement), dict(copied(statement))
        for name in names:
            self.add(name, (live - {sources.get(name, name)}) | set(names))
        live.difference_update(names)

    def loop(self, loop: ast.For | ast.While, after: Live) -> Live:
        head = set(after)
        while True:
            entry = self.suite(loop.body, head, (after, head))
            self.bind(loop, entry)
            self.keep_apart(loop, head)
            if isinstance(loop, ast.While):
                entry.update(loads(loop))
            if entry <= head:
                return head
            head |= entry

    def keep_apart(self, loop: ast.stmt, head: Live) -> None:
        """A loop that does not run leaves its target as it was."""
        for name in stores(loop):
            self.add(name, head)
