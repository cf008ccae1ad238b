"""How values flow into, between and out of the rounds of a run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from x2gen.analysis import effects
from x2gen.ir import edit
from x2gen.ir.graph import (
    ENTER,
    EXIT,
    Block,
    Layer,
    Operand,
    Value,
    constant_weight,
    fixed_items,
)
from x2gen.ir.types import Facts, Variable

Column = tuple[Operand, ...]  # what stands at one place, in each round


class Irregular(Exception):
    """The rounds are no loop."""


@dataclass
class Rounds:
    layers: list[list[Layer]]
    made: list[tuple[Value, ...]]  # each value of the first round, and its later forms
    reads: list[Column] = field(default_factory=list)  # in the order of `readers`
    carried: dict[Column, tuple[Value, ...]] = field(default_factory=dict)  # from what
    given: dict[Column, None] = field(default_factory=dict)  # from outside, by turns
    inside: set[Layer | Block] = field(default_factory=set)

    def later_users(self, value: Value) -> list[Layer | Block]:
        return [user for user in dict.fromkeys(value.uses) if user not in self.inside]


def readers(layers: list[Layer]) -> Iterator[Layer | Block]:
    for layer in layers:
        yield layer
        for block in layer.blocks:
            yield from readers(block.layers)
            yield block


def read_by(reader: Layer | Block) -> list[Operand]:
    return reader.args if isinstance(reader, Layer) else reader.results


def follow(layers: list[list[Layer]]) -> Rounds:
    """Raises Irregular unless each round takes from the one before it in the same way."""
    _check_whole(layers[0])
    parts = [list(readers(one)) for one in layers]
    made = list(zip(*([v for part in one for v in _defined(part)] for one in parts)))
    rounds = Rounds(layers, made, inside={part for one in parts for part in one})
    column_of = {value: column for column in made for value in column}
    rounds.reads = list(zip(*([op for p in one for op in read_by(p)] for one in parts)))
    for column in dict.fromkeys(rounds.reads):
        source = column_of.get(column[-1])  # type: ignore[arg-type]
        if source == column or len(set(column)) == 1:
            continue
        if len({operand.type for operand in column if type(operand) is Value}) > 1:
            raise Irregular
        if any(map(is_spelled_out, column)):
            raise Irregular
        if source and column[1:] == source[:-1] and column[0] not in column_of:
            rounds.carried[column] = source
        elif column_of.keys().isdisjoint(column):
            rounds.given[column] = None
        else:
            raise Irregular
    _check_ranks(parts)
    return rounds


def is_spelled_out(operand: Operand) -> bool:
    """Whether emitters look inside it, as they could not inside a variable."""
    return fixed_items(operand) is not None or bool(constant_weight(operand))


def _defined(part: Layer | Block) -> list[Value]:
    return part.outputs if isinstance(part, Layer) else part.params


def _check_whole(layers: list[Layer]) -> None:
    """A round may not leave the block, or hold half of a statement."""
    depth = 0
    for layer in layers:
        depth += (layer.kernel == ENTER) - (layer.kernel == EXIT)
        if depth < 0 or effects.can_leave(layer) or layer.kernel.endswith("Object"):
            raise Irregular
    if depth:
        raise Irregular


def _check_ranks(parts: list[list[Layer | Block]]) -> None:
    """An operator's emitter may need the rank."""
    for same in zip(*parts):
        layers = [part for part in same if isinstance(part, Layer)]
        if layers and not layers[0].schema.plain:
            for column in zip(*map(edit.read_by, layers)):
                if len({operand.facts.rank for operand in column} - {None}) > 1:
                    raise Irregular


def in_any_round(column: Sequence[Facts]) -> Facts:
    """Unlike a join, it keeps that two columns have the same dtype in each round."""
    first = joined = column[0]
    for facts in column[1:]:
        joined = joined.join(facts)
    if joined.items:
        items = zip(*(facts.items for facts in column))
        return replace(joined, items=tuple(map(in_any_round, items)))
    if joined.origin is None and first.variable and first.origin is not None:
        origins = tuple(facts.origin for facts in column)
        tables = {facts.variable and facts.variable.table for facts in column}
        if len(tables) == 1 and None not in origins:
            return replace(joined, variable=Variable(origins, first.variable.table))
    return joined
