"""Read each size of a tensor once: a trace reads it anew for every use."""

from __future__ import annotations

from collections import Counter, defaultdict

from x2gen.analysis import effects
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import edit
from x2gen.ir.graph import Block, Const, Function, Layer, Operand, Value
from x2gen.ir.program import Program


def merge_repeated_sizes(program: Program) -> None:
    functions = program.functions()
    if not any(effects.reshapes(layer) for f in functions for layer in f.body.walk()):
        for function in functions:
            if function.is_traced:
                _merge(function)


def _merge(function: Function) -> None:
    first: dict[tuple[Operand, ...], Value] = {}
    again = Counter[Operand]()
    outermost = set(function.body.layers)

    def rule(layer: Layer) -> Operand | None:
        if not record_of(layer).has(Tag.MEASURES) or len(layer.args) != 2:
            return None
        known = first.get(tuple(layer.args))
        if known is None and layer in outermost:
            first[tuple(layer.args)] = layer.output
        if known and known.producer and (line := str(layer.source)):
            again[layer.args[0]] += str(known.producer.source) == line
        return known

    edit.rewrite(function.body, rule)
    if looped := {tensor for tensor, count in again.items() if count > 1}:
        reads = [v.producer for args, v in first.items() if args[0] in looped]
        _read_early(function.body, [*filter(None, reads)])


def _read_early(body: Block, reads: list[Layer]) -> None:
    """One line read them in each round of a loop, whose first must stay like the rest."""
    inside, moved = set(body.layers), defaultdict(list)
    for read in reads:
        maker = getattr(read.args[0], "producer", None)
        if isinstance(read.args[1], Const) and (maker is None or maker in inside):
            moved[maker].append(read)
    early = {read for group in moved.values() for read in group}
    kept = [layer for layer in body.layers if layer not in early]
    body.layers = [
        *moved[None],
        *(x for old in kept for x in (old, *moved.get(old, ()))),
    ]
