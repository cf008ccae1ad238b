"""Find where the layers of a block repeat."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import accumulate

from x2gen.ir import edit
from x2gen.ir.graph import Block, Const, Layer, Member, Operand
from x2gen.ir.subscript import ASSIGN, SUBSCRIPT

Likeness = Callable[[Member], Hashable]  # equal for members that may take turns
_PLACES_TRIED = 4


@dataclass(frozen=True)
class Run:
    """`count` rounds of `period` layers."""

    start: int
    period: int
    count: int

    @property
    def stop(self) -> int:
        return self.start + self.period * self.count

    def rounds(self, layers: list[Layer]) -> list[list[Layer]]:
        starts = range(self.start, self.stop, self.period)
        return [layers[start : start + self.period] for start in starts]


def repeats(block: Block, likeness: Likeness) -> Iterator[list[Run]]:
    """For each stretch that repeats, the ways to cut it into rounds, best first.

    Earlier stretches come first, since a later loop may run over what they collect.
    """
    numbers: dict[Hashable, int] = {}
    keys = (_key(layer, likeness) for layer in block.layers)
    tokens = [numbers.setdefault(key, len(numbers)) for key in keys]
    stretches = sorted(_stretches(tokens), key=lambda s: (s[0].start, -len(s[0])))
    widths = _widths(block) if stretches else []
    for stretch, period in stretches:
        most, runs = len(stretch) // period, []
        for count in range(most, max(most - 3, 1), -1):  # the ends may be special
            starts = range(stretch.stop - count * period, stretch.start - 1, -1)
            best = sorted(starts, key=lambda start: widths[start + period])
            runs += [Run(start, period, count) for start in best[:_PLACES_TRIED]]
        yield runs


def _stretches(tokens: list[int]) -> Iterator[tuple[range, int]]:
    """With their periods. A round is found by a token that it has only once."""
    latest: dict[int, int] = {}
    searched: dict[int, int] = {}  # how far, for each period
    for place, token in enumerate(tokens):
        period = place - latest.get(token, place)
        latest[token] = start = stop = place
        if not period or place < searched.get(period, 0):
            continue
        while start > period and tokens[start - 1] == tokens[start - 1 - period]:
            start -= 1
        while stop < len(tokens) and tokens[stop] == tokens[stop - period]:
            stop += 1
        searched[period] = stop
        if stop - start >= period:
            yield range(start - period, stop), period


def _widths(block: Block) -> list[int]:
    """How many of the block's values a cut before each layer would cross."""
    last = {op: n for n, layer in enumerate(block.layers) for op in edit.read_by(layer)}
    changes = [0] * (len(block.layers) + 1)
    for place, layer in enumerate(block.layers):
        for value in layer.outputs:
            changes[place + 1] += 1
            changes[last.get(value, place) + 1] -= 1
    return list(accumulate(changes))


def _key(layer: Layer, likeness: Likeness) -> Hashable:
    """All that a layer does, but for which values and indices it reads."""

    def keys(operands: list[Operand], may_count: bool = False) -> Hashable:
        return tuple(_operand_key(op, likeness, may_count) for op in operands)

    is_lookup = layer.schema in (SUBSCRIPT, ASSIGN) or layer.kernel.endswith("item__")
    indices = len(layer.args) - (layer.schema is ASSIGN) if is_lookup else 0
    weight = layer.weight
    is_number = weight and weight.data.size == 1 and not weight.is_written
    return (
        (layer.kernel, layer.schema.overload, layer.name, layer.pattern, layer.types),
        (layer.signs_zero, layer.meets_empty, layer.must_alias, layer.form),
        (weight.facts, weight.data.tobytes()) if weight and is_number else weight,
        keys(layer.args[:indices], may_count=True),
        keys(layer.args[indices:]),
        tuple(output.type for output in layer.outputs),
        frozenset(_callee_keys(layer)),
        *(
            (
                block.exit,
                keys(block.results),
                *(_key(l, likeness) for l in block.layers),
            )
            for block in layer.blocks
        ),
    )


def _operand_key(operand: Operand, likeness: Likeness, may_count: bool) -> Hashable:
    if isinstance(operand, Const):
        return int if may_count and type(operand.value) is int else operand
    return likeness(operand) if isinstance(operand, Member) else None


def _callee_keys(call: Layer) -> Iterator[Hashable]:
    """Any layer is called alike, unless it takes keywords. Other methods are not."""
    for callee in call.callees:
        if call.kernel != "prim::CallMethod" or not hasattr(callee.owner, "children"):
            yield callee
        elif callee.name != "forward" or callee.keyword_only:
            yield callee.owner.type, bool(callee.owner.stock), *callee.owner.methods
