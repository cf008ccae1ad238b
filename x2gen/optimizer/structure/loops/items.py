"""What a loop runs over, so that each round gets its own layer, item and index."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from string import digits

from x2gen.analysis.words import singular
from x2gen.emitters.language.references import PART
from x2gen.emitters.members import Members
from x2gen.emitters.namespace import identifier
from x2gen.ir import types
from x2gen.ir.graph import (
    IF,
    UNPACKS,
    Block,
    Const,
    Form,
    Layer,
    Member,
    Operand,
    Value,
    const,
    prim,
    producer,
)
from x2gen.ir.program import Module
from x2gen.ir.schema import made_schema
from x2gen.ir.types import Type
from x2gen.ir.weights import Weight
from x2gen.optimizer.structure.loops.rounds import Column, Irregular, in_any_round
from x2gen.optimizer.structure.sequences import is_unchanged

ITERABLE = Type("iterable")


@dataclass(frozen=True)
class Walk:
    """The `places` of a list that has `length` items."""

    items: Operand | Column  # a column has no list yet
    places: range
    length: int

    @property
    def is_whole(self) -> bool:
        return len(self.places) == self.length

    @property
    def bounds(self) -> tuple[int | None, int | None, int]:
        """Of a slice, counted from the nearer end."""

        def counted(place: int) -> int:
            return place - self.length if 2 * place >= self.length else place

        first, stop, step = self.places[0], self.places.stop, self.places.step
        is_at_end = first == (0 if step > 0 else self.length - 1)
        start = None if is_at_end else first if step > 0 else counted(first)
        return start, counted(stop) if 0 <= stop < self.length else None, step


@dataclass
class Items:
    """Plans only: the code that it makes is no part of a function yet."""

    owner: Module
    members: Members
    walks: dict[Walk, Value] = field(default_factory=dict)  # each with its item
    counter: tuple[range, Value] | None = None
    opening: list[Layer] = field(default_factory=list)  # takes the items apart
    choices: dict[tuple[int, ...], Layer] = field(default_factory=dict)  # by rounds
    known: dict[Column, Value] = field(default_factory=dict)

    def value_for(self, column: Column) -> Value:
        if column not in self.known:
            kinds = {type(operand) for operand in column}
            ways = {Const: self.index, Member: self.member, Value: self.item}
            if len(kinds) > 1:
                raise Irregular
            value = self.known[column] = ways[kinds.pop()](column)  # type: ignore[operator]
            value.facts = in_any_round([operand.facts for operand in column])
        return self.known[column]

    def index(self, column: Sequence[Const]) -> Value:
        places = _progression([operand.value for operand in column])
        self.counter = first, index = self.counter or (places, Value(types.INT))
        if places == first:
            return index
        if places.step != first.step:
            raise Irregular
        offset = places.start - first.start
        kernel = "aten::add" if offset > 0 else "aten::sub"
        return self.opens(prim(kernel, [index, const(abs(offset))], Value(types.INT)))

    def member(self, column: Sequence[Member]) -> Value:
        paths = [member.path for member in column]
        if len(set(map(len, paths))) > 1:
            raise Irregular
        differing = [n for n, names in enumerate(zip(*paths)) if len(set(names)) > 1]
        depth, first = differing[0], column[0]
        container = self.owner.descend(first.path[:depth])
        is_list = container.is_list and self.members.container(container)
        is_held = all(path[depth] in container.children for path in paths)
        if differing[1:] or not (is_list and is_held):
            raise Irregular
        place_of = {name: place for place, name in enumerate(container.children)}
        places = _progression([place_of[path[depth]] for path in paths])
        whole = Member(first.path[:depth], container.type, container)
        walk = Walk(whole, places, len(container.children))
        holders = [container.children[path[depth]] for path in paths]
        item = self.walks.setdefault(walk, Value(holders[0].type, self.name(whole)))
        alike = [value for own, value in self.walks.items() if own.items == whole]
        for number, value in enumerate(alike if alike[1:] else (), start=1):
            value.name = f"{value.name.rstrip(digits)}{number}"
        if not all(isinstance(member.target, Module | Weight) for member in column):
            raise Irregular  # an emitter may need the attribute's value
        for name in first.path[depth + 1 :]:
            item = self.step(item, holders, name)
            holders = [holder.children.get(name, holder) for holder in holders]
        return item

    def step(self, item: Value, holders: list[Module], name: str) -> Value:
        members, child = self.members, holders[0].children.get(name)
        type_ = child.type if child else types.TENSOR
        kinds = {(bool(members.container(h)), h.is_numbered) for h in holders}
        if child and kinds in ({(True, True)}, {(True, False)}):
            key = int(name) if holders[0].is_numbered else name
            return self.opens(prim(PART, [item, const(key)], Value(type_)))
        if any(
            members.keys(holder, name) != [identifier(name)]
            or (name in holder.children and members.container(holder))
            for holder in holders
        ):
            raise Irregular
        return self.opens(prim(PART, [item], Value(type_), name=name))

    def item(self, column: Sequence[Value]) -> Value:
        first = column[0]
        unpacks = [found for value in column if (found := producer(value, *UNPACKS))]
        if len(unpacks) == len(column) and all(
            is_unchanged(u.args[0]) for u in unpacks
        ):
            if len(set(unpacks)) == 1:
                place_of = {value: n for n, value in enumerate(unpacks[0].outputs)}
                places = _progression([place_of[value] for value in column])
                whole = unpacks[0].args[0]
                walk = Walk(whole, places, len(place_of))
                name = _item_of(getattr(whole, "name", "")) or _shared_name(column)
                return self.walks.setdefault(walk, Value(first.type, name))
            spots = {
                (u.outputs.index(v), len(u.outputs)) for u, v in zip(unpacks, column)
            }
            if len(spots) == 1 and all(producer(u.args[0], *UNPACKS) for u in unpacks):
                whole = self.value_for(tuple(unpack.args[0] for unpack in unpacks))
                parts = [Value(value.type) for value in unpacks[0].outputs]
                self.opening.append(prim(unpacks[0].kernel, [whole], *parts))
                self.known.update(zip(zip(*(u.outputs for u in unpacks)), parts))
                for part, same in zip(parts, zip(*(u.outputs for u in unpacks))):
                    part.facts = in_any_round([value.facts for value in same])
                return self.known[tuple(column)]
        counts_rounds = not self.counter or self.counter[0].step == 1
        if len({*column}) == 2 < len(column) and counts_rounds:
            return self.one_of_two(column)
        walk = Walk(tuple(column), range(len(column)), len(column))
        return self.walks.setdefault(walk, Value(first.type, _shared_name(column)))

    def one_of_two(self, column: Sequence[Value]) -> Value:
        """As every sixth block gets the mask without a window."""
        (usual, _), (rare, _) = Counter(column).most_common()
        places = tuple(n for n, value in enumerate(column) if value is rare)
        if places not in self.choices:
            index = self.index([*map(const, range(len(column)))])
            test = self.is_among(index, places, len(column))
            self.choices[places] = prim(IF, [test], blocks=[Block(), Block()])
            self.opening.append(self.choices[places])
        choice = self.choices[places]
        for block, value in zip(choice.blocks, (rare, usual)):
            block.results = [*block.results, value]
        choice.outputs.append(Value(rare.type, producer=choice))
        choice.form = Form.STATEMENT if choice.outputs[1:] else Form.PLAIN
        return choice.outputs[-1]

    def is_among(self, index: Value, places: tuple[int, ...], count: int) -> Value:
        def step(kernel: str, a: Operand, b: Operand, gives: Type) -> Value:
            schema = made_schema(kernel, "a", "b", plain=True)
            return self.opens(Layer(schema, [a, b], [Value(gives)]))

        first, period = places[0], places[1] - places[0] if places[1:] else count
        if places != tuple(range(first % period, count, period)):
            return step("aten::__contains__", const([*places]), index, types.BOOL)
        if places[1:]:
            index = step("aten::remainder", index, const(period), types.INT)
        return step("aten::eq", index, const(first), types.BOOL)

    def opens(self, layer: Layer) -> Value:
        self.opening.append(layer)
        return layer.output

    def name(self, container: Member) -> str:
        own = container.path[-1] if container.path else ""
        is_first = not any(isinstance(walk.items, Member) for walk in self.walks)
        is_plain = identifier(own) == own
        if is_first and own.endswith(("layers", "_list", "modules")):
            return "layer"
        return _item_of(own) or ("layer" if is_first or not is_plain else own)


def _progression(numbers: list[int]) -> range:
    step = numbers[1] - numbers[0]
    places = range(numbers[0], numbers[-1] + (1 if step > 0 else -1), step or 1)
    if list(places) != numbers:
        raise Irregular
    return places


def _shared_name(column: Sequence[Value]) -> str:
    return column[0].name if len({value.name for value in column}) == 1 else ""


def _item_of(name: str) -> str:
    """An item of `convs1` is `conv1`. Empty where the name shows none."""
    if name.startswith("past_"):
        return "past"
    stem = name.rstrip(digits)
    return singular(stem) and singular(stem) + name[len(stem) :]
