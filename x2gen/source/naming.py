"""Merge the variables that copies join, and give each a name."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, count

from x2gen.emitters.namespace import BUILTINS, IMPORTS, identifier
from x2gen.source.clashes import Lifetime, Lifetimes, Live, copied
from x2gen.source.symbols import Symbols
from x2gen.source.trees import (
    Body,
    Local,
    loads,
    locals_in,
    notes_of,
    statements,
    stores,
    transform,
    walk,
)

_INTEGERS = re.compile(r"ids|index|indices|tokens|positions")
_GENERIC = re.compile(r"(x|out|output|hidden\w*|branch|other|input|result)(_\d+)?")
_TENSOR_NAMES = ("out", "hidden", "branch", "other")
# The source may use a builtin's name, and so may we where nothing needs the builtin.
_NEVER = frozenset({"self", "super", "l", "O", "I"})
_FEW = 16


def name_variables(
    body: Body, params: list[Local], symbols: Symbols
) -> tuple[Body, list[str]]:
    used = {node.id for node in walk(*body) if isinstance(node, ast.Name)}
    namer = _Namer(body, params, {name for name in used if type(name) is not Local})
    arguments = [namer.names[param] for param in params]
    hidden = {name: symbols.alias(name) for name in arguments if name in namer.globals}

    counts = Counter(locals_in(*body))
    merged = {*namer.merged, *namer.merged.values(), *params}
    single = {name for name, uses in counts.items() if uses == 2} - merged

    def rename(node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Name):
            if isinstance(node.id, Local):
                named = Local(namer.name_of(node.id))
                named.kind, named.is_single = node.id.kind, node.id in single
                return ast.Name(named)
            return ast.Name(hidden.get(node.id, node.id))
        return node

    return [transform(statement, rename) for statement in body], arguments


class _Numbered:
    """`out_2`, `out_3` and so on, where thousands may be alive together."""

    def __init__(self, stem: str, none: Live) -> None:
        self.stem, self.end = stem, 2  # each number below `end` has been given
        self.holders = none  # one variable for each of those numbers
        self.numbers: dict[Local, int] = {}

    def names(self, life: Lifetime, held: dict[str, Lifetime]) -> Iterator[str]:
        """In order, but for some that are surely taken."""
        while given := held.get(f"{self.stem}_{self.end}"):
            self.note(given.own, self.end)
            self.end += 1
        gone = self.holders - life.beside
        numbers: Iterator[int] = count(2)
        if len(gone) < _FEW:
            numbers = chain(
                sorted(map(self.numbers.__getitem__, gone)), count(self.end)
            )
            for name in gone:
                number = self.numbers[name]
                if alive := held[f"{self.stem}_{number}"].own & life.beside:
                    self.holders -= gone.only([name])
                    self.note(alive, number)
        return (f"{self.stem}_{number}" for number in numbers)

    def note(self, holders: Live, number: int) -> None:
        holder = next(iter(holders))
        self.holders |= holders.only([holder])
        self.numbers[holder] = number


class _Namer:
    def __init__(self, body: Body, params: list[Local], globals_: set[str]) -> None:
        self.globals = globals_
        self.reserved = globals_ | _NEVER | IMPORTS.keys() - {"string", "copy"}
        self.lives = Lifetimes(body, params)
        self.held: dict[str, Lifetime] = {}  # by the variables that have each name
        self.numbered: dict[str, _Numbered] = {}
        self.merged: dict[Local, Local] = {}
        self.names: dict[Local, str] = {}
        every = list(statements(body))
        self.read = {name for s in every for name in loads(s)}
        for statement in every:
            if notes_of(statement).binds:
                self.read.update(_read_inside(statement))
            for target, source in copied(statement):
                self.merge(self.find(target), self.find(source), params)
        self.read = {self.find(name) for name in self.read}
        for param in sorted(params, key=lambda param: not param.hint):
            is_kept = param.hint and identifier(param.hint) != "self"
            self.choose(param, [identifier(param.hint)] if is_kept else [], [])
        # Source names go first, so that no made-up name takes one.
        self.wanted = {name.hint for s in every for name in stores(s)}
        for statement in every:
            inner = sorted(notes_of(statement).binds, key=lambda n: int(n[1:]))
            for name in map(self.find, [*inner, *stores(statement)]):
                if name not in self.names and name in self.read:
                    self.choose(name, [], loads(statement))

    def find(self, name: Local) -> Local:
        while name in self.merged:
            name = self.merged[name]
        return name

    def name_of(self, name: Local) -> str:
        return self.names.get(self.find(name), "_")

    def merge(self, a: Local, b: Local, params: list[Local]) -> None:
        differ = a.hint and b.hint and a.hint != b.hint
        clash = self.lives[a].clashes(self.lives[b])
        if a == b or clash or differ or (a in params and b in params):
            return
        keep, drop = (a, b) if a in params or (a.hint and b not in params) else (b, a)
        keep.role = keep.role or drop.role
        self.merged[drop] = keep
        self.lives[keep] |= self.lives[drop]

    def choose(self, name: Local, fixed: list[str], operands: list[Local]) -> None:
        life, held = self.lives[name], self.held
        free = (c for c in self.candidates(name, operands) if c not in self.reserved)
        options = chain(fixed, free)
        chosen = next(c for c in options if c not in held or not life.clashes(held[c]))
        self.names[name], held[chosen] = chosen, held.get(chosen, life) | life

    def candidates(self, name: Local, operands: list[Local]) -> Iterator[str]:
        stem = identifier(name.hint or name.role or "out")
        if name.hint:
            yield f"{stem}_" if stem in self.reserved else stem
        else:
            made_up = [stem] if name.role else []
            if name.kind == "tensor" and not name.role:
                tensors = [self.find(o) for o in operands if o.kind == "tensor"]
                first = self.names.get(tensors[0], "") if tensors else ""
                # `mask` would be a wrong name for `mask * x`, or `ids` for their embedding.
                is_alone = len({*tensors}) == 1 and not _INTEGERS.search(first)
                if first and (is_alone or _GENERIC.fullmatch(first)):
                    yield first
                made_up = list(_TENSOR_NAMES)
            elif stem == "x":
                made_up.append("other")
            elif stem == "i":
                made_up += ["j", "k"]
            avoided = BUILTINS | getattr(self, "wanted", set())
            yield from (option for option in made_up if option not in avoided)
        numbered = self.numbered.setdefault(stem, _Numbered(stem, self.lives.none))
        yield from numbered.names(self.lives[name], self.held)


def _read_inside(statement: ast.stmt) -> list[Local]:
    """The variables of its comprehensions that something reads."""
    found = locals_in(statement)
    return [name for name in notes_of(statement).binds if found.count(name) > 1]
