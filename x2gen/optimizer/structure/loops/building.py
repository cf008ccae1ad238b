"""Make one loop of the rounds. The first round becomes its body."""

from __future__ import annotations

from x2gen.ir import edit, types
from x2gen.ir.graph import (
    LOOP,
    UNDEFINED,
    Block,
    Exit,
    Layer,
    Member,
    Operand,
    Value,
    const,
    prim,
)
from x2gen.ir.types import Type
from x2gen.optimizer.structure import sequences
from x2gen.optimizer.structure.loops.items import ITERABLE, Items, Walk
from x2gen.optimizer.structure.loops.rounds import (
    Column,
    Rounds,
    in_any_round,
    read_by,
    readers,
)


class Loop:
    """Making it puts it in the place of the rounds."""

    def __init__(self, rounds: Rounds, items: Items) -> None:
        self.rounds, self.items = rounds, items
        self.before: list[Layer] = []
        self.after: list[Layer] = []
        self.params = {c: _like(source[0], c) for c, source in rounds.carried.items()}
        self.starts = [column[0] for column in rounds.carried]
        self.results: list[Operand] = [s[0] for s in rounds.carried.values()]
        self.outputs = [_like(s[-1], s[-1:]) for s in rounds.carried.values()]
        self.first: list[Layer] = []
        self.last: list[Layer] = []
        for column in rounds.made:
            self.hand_on(column)
        self.generalise()
        iterable, item = self.iteration()
        layers = [*self.first, *items.opening, *rounds.layers[0], *self.last]
        body = Block([item, *self.params.values()], layers, self.results, Exit.CONTINUE)
        loop = prim(LOOP, [iterable, *self.starts], *self.outputs, blocks=[body])
        unrolled = [layer for layers in rounds.layers for layer in layers]
        edit.splice(unrolled, [*self.before, loop, *self.after])
        self.body = body

    def hand_on(self, column: tuple[Value, ...]) -> None:
        """To the code after the loop."""
        users = self.rounds.later_users
        if any(map(users, column[:-1])):
            self.collect(column)
        if users(column[-1]):
            if column[0] not in self.results:
                self.params[column] = _like(column[0], column)
                self.starts.append(UNDEFINED)
                self.results.append(column[0])
                self.outputs.append(_like(column[-1], column[-1:]))
            self.redirect(column[-1], self.outputs[self.results.index(column[0])])

    def collect(self, column: tuple[Value, ...]) -> None:
        rounds = self.rounds
        values, lists = collected(rounds, column)
        name = next((l.output.name for l in lists if len(l.args) == len(values)), "")
        made = sequences.list_of(values, name or _plural(column[0].name), items=[])
        self.before.append(made)
        if values in rounds.carried:
            self.first.append(sequences.append(made.output, self.params[values]))
        else:
            self.last.append(sequences.append(made.output, column[0]))
        is_carried = column in rounds.carried.values()
        own_values = column[:-1] if is_carried else column
        others = {v for v in own_values if {*rounds.later_users(v)}.difference(lists)}
        for built in lists:
            sequences.rebuild(built, values, made.output, bool(others or lists[1:]))
        if others:
            parts = [_like(value, (value,)) for value in values]
            self.after.append(prim("prim::ListUnpack", [made.output], *parts))
            if is_carried and values == column:
                self.redirect_like(column[-2], column[-1], parts[-1])
            for value, part in zip(values, parts):
                if value in others:
                    self.redirect(value, part)

    def redirect(self, value: Operand, other: Value) -> None:
        for user in self.rounds.later_users(value):  # type: ignore[arg-type]
            read_by(user)[:] = [other if op is value else op for op in read_by(user)]

    def redirect_like(self, earlier: Value, last: Value, item: Value) -> None:
        """The last value is carried too. It is an item where the one before it is."""
        later = self.rounds.later_users
        users = [user for user in later(earlier) if isinstance(user, Layer)]
        ways = {(user.kernel, user.args.index(earlier)) for user in users}
        for user in later(last):
            for place, operand in enumerate(read_by(user)):
                if operand is last and (getattr(user, "kernel", ""), place) in ways:
                    read_by(user)[place] = item

    def generalise(self) -> None:
        """What is known of the first round must hold for every round."""
        rounds = self.rounds
        for column in rounds.made:
            column[0].facts = in_any_round([value.facts for value in column])
        for first, *later in zip(*map(readers, rounds.layers)):
            if isinstance(first, Layer):
                same = [first, *(part for part in later if isinstance(part, Layer))]
                first.callees = list({c: None for layer in same for c in layer.callees})
                if any(layer.declared != first.declared for layer in same):
                    first.declared = None
        columns = iter(rounds.reads)
        variables = self.params | self.items.known
        for reader in readers(rounds.layers[0]):
            read_by(reader)[:] = [
                variables[c] if c in rounds.carried or c in rounds.given else c[0]
                for _, c in zip(read_by(reader), columns)
            ]

    def iteration(self) -> tuple[Operand, Value]:
        walks = sorted(
            self.items.walks, key=lambda walk: type(walk.items) is not Member
        )
        lists = [self.walked(walk, walks[0]) for walk in walks]
        items = [self.items.walks[walk] for walk in walks]
        every = range(len(self.rounds.layers))
        places, index = self.items.counter or (every, Value(types.INT))
        if not walks or places != every:
            bounds = [places.start, places.stop, places.step]
            lists.append(self.iterable("x2gen::range", [*map(const, bounds)]))
            items.append(index)
        if lists[1:]:
            lists, items = [self.iterable("x2gen::zip", lists)], [self.unpacked(items)]
        if walks and places == every and self.items.counter:
            lists = [self.iterable("x2gen::enumerate", lists)]
            items = [self.unpacked([index, *items])]
        return lists[0], items[0]

    def walked(self, walk: Walk, leader: Walk) -> Operand:
        items = walk.items
        if isinstance(items, tuple):
            self.before.append(sequences.list_of(items))
            return self.before[-1].output
        if isinstance(items, Value) and sequences.needs_length_check(items):
            is_paired = type(leader.items) is Member and leader.length == walk.length
            wanted = leader.items if is_paired else const(walk.length)
            self.before += sequences.length_check(items, wanted)  # type: ignore[arg-type]
        start, stop, step = walk.bounds
        bounds = [start or 0] if (stop, step) == (None, 1) else [start, stop, step]
        return self.iterable(sequences.WALK, [items, *map(const, bounds)])

    def iterable(self, kernel: str, args: list[Operand]) -> Value:
        self.before.append(prim(kernel, args, Value(ITERABLE)))
        return self.before[-1].output

    def unpacked(self, items: list[Value]) -> Value:
        packed = Value(Type("tuple", tuple(item.type for item in items)))
        self.first.insert(0, prim("prim::TupleUnpack", [packed], *items))
        return packed


def collected(rounds: Rounds, column: tuple[Value, ...]) -> tuple[Column, list[Layer]]:
    """What to collect for a column, and the later lists that hold all of that.

    A model's hidden states are what each round is given, not what it gives.
    """
    given = [c for c, source in rounds.carried.items() if source == column]
    for values in (column, *given):
        users = rounds.later_users(column[0])
        if lists := [user for user in users if sequences.holds(user, values)]:
            return values, lists  # type: ignore[return-value]
    return column, []


def _like(value: Operand, column: Column) -> Value:
    facts = in_any_round([operand.facts for operand in column])
    return Value(value.type, getattr(value, "name", ""), facts=facts)


def _plural(name: str) -> str:
    return f"all_{name}" if name.endswith("s") else ""
