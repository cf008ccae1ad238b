"""Which variables are alive at the same time, and so need different names."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from x2gen.analysis.bits import Bits
from x2gen.source.trees import Body, Local, loads, local_of, notes_of, stores

Live = Bits[Local]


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


@dataclass(frozen=True)
class Lifetime:
    """Some variables that share a name, and those that are live where one is bound."""

    own: Live
    beside: Live

    def __or__(self, other: Lifetime) -> Lifetime:
        return Lifetime(self.own | other.own, self.beside | other.beside)

    def clashes(self, other: Lifetime) -> bool:
        return bool(self.own & other.beside or other.own & self.beside)


class Lifetimes(dict[Local, Lifetime]):
    def __init__(self, body: Body, params: list[Local]) -> None:
        self.none: Live = Bits()
        self.suite(body, self.none, (self.none, self.none))
        for param in params:
            self.add(param, self.none.only(params))

    def __missing__(self, name: Local) -> Lifetime:
        return Lifetime(self.none.only([name]), self.none)

    def add(self, name: Local, others: Live) -> None:
        self[name] |= Lifetime(self.none, others)

    def suite(self, body: Body, after: Live, jumps: tuple[Live, Live]) -> Live:
        """What is live on entry. `jumps` is what is at a `break` and a `continue`."""
        live = after
        for statement in reversed(body):
            if isinstance(statement, ast.Return | ast.Raise):
                live = self.none
            elif isinstance(statement, ast.Break | ast.Continue):
                live = jumps[isinstance(statement, ast.Continue)]
            elif isinstance(statement, ast.If):
                then = self.suite(statement.body, live, jumps)
                live = then | self.suite(statement.orelse, live, jumps)
            elif isinstance(statement, ast.For | ast.While):
                live = self.loop(statement, live)
            else:
                if isinstance(statement, ast.With):
                    live = self.suite(statement.body, live, jumps)
                live = self.bind(statement, live)
            live |= live.only(loads(statement))
            bound = notes_of(statement).binds
            for name in bound:
                self.add(name, live | live.only(bound))
        return live

    def bind(self, statement: ast.stmt, live: Live) -> Live:
        names, sources = stores(statement), dict(copied(statement))
        bound = live.only(names)
        for name in names:
            self.add(name, (live - live.only([sources.get(name, name)])) | bound)
        return live - bound

    def loop(self, loop: ast.For | ast.While, after: Live) -> Live:
        head = after
        while True:
            entry = self.bind(loop, self.suite(loop.body, head, (after, head)))
            self.keep_apart(loop, head)
            if isinstance(loop, ast.While):
                entry |= entry.only(loads(loop))
            if not entry - head:
                return head
            head |= entry

    def keep_apart(self, loop: ast.stmt, head: Live) -> None:
        """A loop that does not run leaves its target as it was, and `for x in x` is
        hard to read."""
        for name in stores(loop):
            self.add(name, head | head.only(loads(loop)))
