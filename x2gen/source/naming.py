"""Merge the variables that copies join, and give each a name."""

from __future__ import annotations

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, count

from x2gen.analysis.words import singular
from x2gen.emitters.expression import assign
from x2gen.emitters.namespace import BUILTINS, IMPORTS, identifier
from x2gen.ir.graph import IF, Layer, Member, Value, producer
from x2gen.ir.source import Rebound
from x2gen.source.clashes import Lifetime, Lifetimes, Live, copied
from x2gen.source.meanings import Meanings, is_generic
from x2gen.source.roles import (
    forms,
    measured,
    name_as_item,
    outcome_of,
    output_name,
    split_from,
)
from x2gen.source.symbols import Symbols
from x2gen.source.trees import (
    Body,
    Local,
    children,
    evaluated,
    loads,
    local_of,
    locals_in,
    notes_of,
    replace_locals,
    sole_target,
    statements,
    stores,
    transform,
    walk,
)

# The source may use a builtin's name, and so may we where nothing needs the builtin.
_NEVER = frozenset({"self", "super", "l", "O", "I"})
# `attention_mask` has a `mask_length`, and `key_states` a `key_length`.
_PADDING = re.compile(r"\w+_(?=mask$)|(?<=.)_(hidden_)?(states?|ids|embeds)$")
_FEW = 16
_KEPT = 3  # a variable that is read this many statements on is set aside for later


def name_variables(
    body: Body,
    params: list[Local],
    keywords: list[Local],
    symbols: Symbols,
    meanings: Meanings,
) -> tuple[Body, list[str]]:
    """`to_static` forgets a keyword-only argument that is bound again, so none is."""
    body = _set_aside(body, params)
    used = {node.id for node in walk(*body) if isinstance(node, ast.Name)}
    globals_ = {name for name in used if type(name) is not Local}
    namer = _Namer(body, params, keywords, globals_, meanings)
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


def _set_aside(body: Body, params: list[Local]) -> Body:
    """`residual = x`, where the source binds `x` anew and still needs its value."""
    bindings = Counter([*params, *(n for s in statements(body) for n in stores(s))])
    last = {name: n for n, s in enumerate(body) for name in locals_in(s)}
    holders = {param.hint: param for param in params}
    read: dict[Local, int] = {}  # where last, so far
    aside = defaultdict(list)
    for place, statement in enumerate(body):
        read.update({n: place for s in statements([statement]) for n in loads(s)})
        for name in stores(statement):
            old, holders[name.hint] = holders.get(name.hint), name
            if old and _later_name(old) and bindings[old] == 1:
                if (old in read or old in params) and last.get(old, 0) > place:
                    aside[read.get(old, place)].append(old)
    done: Body = []
    kept: dict[Local, ast.expr] = {}
    for place, statement in enumerate(body):
        statement = replace_locals(statement, kept) if kept else statement
        for old in aside[place]:
            copy = Local(f"{old}_kept")
            vars(copy).update(vars(old), hint=_later_name(old))
            kept[old] = ast.Name(copy)
            done.append(assign(kept[old], ast.Name(old)))
        done.append(statement)
    return done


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
    def __init__(
        self,
        body: Body,
        params: list[Local],
        keywords: list[Local],
        globals_: set[str],
        meanings: Meanings,
    ) -> None:
        self.globals, self.params, self.meanings = globals_, params, meanings
        self.keywords = keywords
        self.reserved = globals_ | _NEVER | IMPORTS.keys() - {"string", "copy"}
        self.lives = Lifetimes(body, params)
        self.held: dict[str, Lifetime] = {}  # by the variables that have each name
        self.numbered: dict[str, _Numbered] = {}
        self.merged: dict[Local, Local] = {}
        self.names: dict[Local, str] = {}
        self.every = list(statements(body))
        for statement in self.every:
            for target, source in copied(statement):
                self.merge(self.find(target), self.find(source))
        # The places in `every` of the statements that bind and read each variable.
        self.bound: dict[Local, list[int]] = defaultdict(list)
        self.read: dict[Local, list[int]] = defaultdict(list)
        for place, statement in enumerate(self.every):
            self.note(place, statement)
        self.locals: dict[Value | None, Local] = {
            name.value: self.find(name) for name in (*params, *self.bound, *self.merged)
        }
        self.choose_all()

    def note(self, place: int, statement: ast.stmt) -> None:
        inner = sorted(notes_of(statement).binds, key=lambda n: int(n[1:]))
        for name in (*loads(statement), *_read_inside(statement)):
            self.read[self.find(name)].append(place)
        copies = {t for t, s in copied(statement) if self.find(t) == self.find(s)}
        for name in (*inner, *stores(statement)):
            if name not in copies:
                self.bound[self.find(name)].append(place)

    def find(self, name: Local) -> Local:
        passed = []
        while name in self.merged:
            passed.append(name)
            name = self.merged[name]
        self.merged.update(dict.fromkeys(passed, name))  # so that chains stay short
        return name

    def name_of(self, name: Local) -> str:
        return self.names.get(self.find(name), "_")

    def merge(self, a: Local, b: Local) -> None:
        params = self.params
        differ = a.hint and b.hint and a.hint != b.hint
        clash = self.lives[a].clashes(self.lives[b])
        if a == b or clash or differ or (a in params and b in params):
            return
        if a in self.keywords or b in self.keywords:
            return
        keep, drop = sorted((a, b), key=lambda n: (n not in params, not n.hint))
        self.merged[drop] = keep
        self.lives[keep] |= self.lives[drop]

    def choose_all(self) -> None:
        """The source's names go first, so that no made-up name takes one."""
        for param in self.params:
            if param.hint and identifier(param.hint) != "self":
                self.take(param, [identifier(param.hint)])
        for param in self.params:
            if param not in self.names:
                self.take(param, self.candidates(param))
        variables = [n for n in self.bound if n in self.read and n not in self.params]
        outlived = self.outlived(variables)
        for name in variables:
            if (
                name.hint
                and name not in outlived
                and not (name.hint == "result" and name.role)
            ):
                stem = identifier(name.hint)
                self.take(name, [f"{stem}_" if stem in self.reserved else stem])
        for name in variables:
            if name not in self.names:
                self.take(name, self.candidates(name))

    def outlived(self, variables: list[Local]) -> set[Local]:
        """Those whose name the source binds anew while it holds them by another."""
        alike = defaultdict(list)
        for name in variables:
            alike[name.hint].append(name)
        found: set[Local] = set()
        for hint, names in alike.items():
            if hint:
                all_, older = self.lives.none.only(names), self.lives.none
                for name in names:
                    older |= (self.lives[name].beside & all_) - self.lives[name].own
                found.update(n for n in older if is_generic(hint) or _later_name(n))
        return found

    def take(self, name: Local, options: Iterable[str]) -> None:
        life, held = self.lives[name], self.held
        kept = set(map(self.names.get, self.keywords))
        for option in (option for option in options if option not in kept):
            if option not in held or not life.clashes(held[option]):
                self.names[name], held[option] = option, held.get(option, life) | life
                return

    def candidates(self, name: Local) -> Iterator[str]:
        stem = ""
        for option in map(identifier, filter(None, self.made_up(name))):
            stem = option if not stem or is_generic(stem) else stem
            if option not in self.reserved and option not in BUILTINS:
                yield option
        if name.hint and not is_generic(name.hint):
            stem = identifier(name.hint)
        numbered = self.numbered.setdefault(stem, _Numbered(stem, self.lives.none))
        yield from numbered.names(self.lives[name], self.held)

    def made_up(self, name: Local) -> Iterator[str]:
        value, places = name.value, self.bound.get(name, [])
        yield _later_name(name)
        if name.role in ("i", "item"):
            yield from self.item_names(name, self.every[places[0]])
            return
        # How it was first made says nothing of a variable that is bound again,
        # nor what one caller passes of a layer's only input.
        is_steady = len(places) + (name in self.params) == 1 or _is_choice(value)
        is_steady &= self.params != [name]
        if value:
            yield from self.meanings.names(value, is_steady)
        outcome = outcome_of(value) if value and is_steady else ""
        yield name.role if is_steady else ""
        if name.kind not in ("tensor", "quantised"):
            whole = self.locals.get(measured(value)) if value and is_steady else None  # type: ignore[arg-type]
            owner = _PADDING.sub("", self.names.get(whole, "")) if whole else ""
            yield from (
                name.role,
                owner and f"{owner}_{name.role}",
                name.role or "value",
            )
        elif name in self.params:
            yield from ("x", "y", "z")
        else:
            if value and is_steady and (item := name_as_item(value)):
                told = (n for n in self.neighbours(name) if not is_generic(n))
                if item.startswith("part"):
                    yield from (*told, self.name_as_part(value, item))
                yield item
            if name.hint and not is_generic(name.hint):
                yield from (*self.neighbours(name), name.hint)
                return
            if value and places[-1] + _KEPT <= self.read[name][-1] and is_steady:
                yield output_name(value)
            yield from (*self.neighbours(name), name.hint, "out", outcome)

    def name_as_part(self, value: Value, part: str) -> str:
        """`gate2`, for the second of what was split from `gates`."""
        whole = split_from(value)
        if isinstance(whole, Value):
            name = self.names.get(self.locals.get(whole), whole.name)  # type: ignore[arg-type]
        else:
            name = whole.path[-1] if isinstance(whole, Member) else ""
        is_telling = name[-1:].isalpha() and not is_generic(name)
        return part.replace("part", singular(name) or name) if is_telling else ""

    def item_names(self, name: Local, loop: ast.stmt) -> list[str]:
        if name.role == "i":
            return ["i", "j", "k"]
        lists = [self.names.get(self.find(n), "") for n in loads(loop)]
        lists += [n.attr for n in walk(*evaluated(loop)) if type(n) is ast.Attribute]
        usual = ["layer", "sublayer"] if name.kind == "module" else ["item"]
        return [*map(singular, lists[:1]), *usual]

    def neighbours(self, name: Local) -> Iterator[str]:
        """The names of what it replaces, and of what it is a first step towards."""
        for form in forms(name.value) if name.value else ():
            if earlier := self.locals.get(form):
                yield self.names.get(earlier, "")
        user, *others = (self.every[place] for place in self.read[name])
        target = sole_target(user)
        if target and target.kind == name.kind and not others:
            if {*self.tensors(user)} == {name} and not _is_one_of_several(name.value):
                yield self.names.get(self.find(target), "")
        first = next(self.tensors(self.every[self.bound[name][0]]), None)
        replaced = self.names.get(first, "") if first else ""
        if is_generic(replaced) and not replaced.lower().startswith("inp"):
            yield replaced

    def tensors(self, statement: ast.stmt) -> Iterator[Local]:
        return (self.find(n) for n in _in_order(statement) if n.kind == "tensor")


def _later_name(name: Local) -> str:
    return name.hint.later if isinstance(name.hint, Rebound) else ""


def _is_one_of_several(value: Value | None) -> bool:
    """Among the tensors of a call, whose result may have more to do with another."""
    users = value.uses if value else []
    calls = (user for user in users if isinstance(user, Layer) and user.callees)
    return any(sum(a.type.kind == "tensor" for a in call.args) > 1 for call in calls)


def _is_choice(value: Value | None) -> bool:
    return bool(value and producer(value, IF))


def _in_order(statement: ast.stmt) -> Iterator[Local]:
    """The variables that it reads, from left to right."""
    pending: list[ast.AST] = [*reversed(evaluated(statement))]
    while pending:
        node = pending.pop()
        if name := local_of(node):
            yield name
        elif getattr(node, "attr", "") not in ("shape", "dtype"):
            pending += reversed(children(node))


def _read_inside(statement: ast.stmt) -> list[Local]:
    """The variables of its comprehensions that something reads."""
    bound = notes_of(statement).binds
    found = locals_in(statement) if bound else []
    return [name for name in bound if found.count(name) > 1]
