"""Promote a tensor of unknown dtype once, where several operators would each do it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from x2gen.analysis import effects
from x2gen.analysis.types import infer_facts
from x2gen.emitters.aten.operands import WHOLE, dtype_pairs, meet_plainly
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import dtypes, edit
from x2gen.ir.graph import Block, Function, Layer, Operand, Value
from x2gen.ir.program import Module, Program
from x2gen.ir.schema import made_schema
from x2gen.ir.types import DTYPES, TENSOR, Facts, Variable

_FLOATING = made_schema("x2gen::floating", "self&")
_FLOAT32 = made_schema("aten::_cast_Float", "self&")


@dataclass
class _Run:
    """Layers that all promote `x`, with no effect between `start` and the last."""

    x: Value
    start: Layer
    layers: list[Layer]


def promote_once(program: Program) -> None:
    """Only if all instances of a class gain by it, so that they share code."""
    alike: dict[object, list[list[_Run]]] = defaultdict(list)
    for function in program.functions():
        runs = (run for block in function.body.blocks() for run in _runs(block))
        gains = [run for run in runs if run.layers[1:] or _give_float32(run.layers)]
        alike[_shared(function)].append(gains)
    chosen = [run for own in alike.values() if all(own) for runs in own for run in runs]
    for run in chosen:
        promoted = Value(TENSOR, _name(run))
        schema = _FLOAT32 if _give_float32(run.layers) else _FLOATING
        cast = Layer(schema, [run.x], [promoted], source=run.start.source)
        edit.splice([run.start], [cast, run.start])
        for layer in run.layers:
            layer.args = [promoted if arg is run.x else arg for arg in layer.args]
    if chosen:
        infer_facts(program)


def _name(run: _Run) -> str:
    if not (run.x.name and run.layers[1:]):
        return ""
    is_replaced = set(run.x.uses) == set(run.layers)
    return run.x.name if is_replaced else f"{run.x.name}_float"


def _shared(function: Function) -> object:
    owner = function.owner
    return (owner.type.name, function.name) if isinstance(owner, Module) else function


def _runs(block: Block) -> Iterable[_Run]:
    """They start early, since a cast in a trace's first round would hide its loop.

    A write between two layers would not reach the promoted copy, and so ends a run.
    """
    wanted = {layer: xs for layer in block.layers if (xs := [*_promoted_by(layer)])}
    runs: dict[tuple[Value, int], _Run] = {}
    made: dict[Value, int] = {}
    calm = 0
    for after, layer in enumerate(block.layers if wanted else (), 1):
        for x in wanted.get(layer, ()):
            start = max(calm, made.get(x, 0))
            run = runs.setdefault((x, start), _Run(x, block.layers[start], []))
            run.layers.append(layer)
        made.update(dict.fromkeys(layer.outputs, after))
        if effects.has_effect(layer) or effects.can_leave(layer):
            calm = after
    return runs.values()


def _promoted_by(layer: Layer) -> Iterator[Value]:
    """The operands that only need to be floats, for the layer to be a plain operator."""
    pair: list[Operand] = layer.args[:2]
    if all(arg.facts.dtype for arg in pair) or [a.type for a in pair] != [TENSOR] * 2:
        return
    if not record_of(layer).has(Tag.PROMOTES) or effects.acts(layer):
        return
    if meet_plainly(pair[0].facts, pair[1].facts, dtypes.FRACTIONAL):
        return
    for x, other in (pair, pair[::-1])[: len(set(pair))]:
        if type(x) is Value and not x.facts.dtype:
            met = {b for a, b in dtype_pairs(x.facts, other.facts) if a in WHOLE}
            is_enough = meet_plainly(_floating(x.facts), other.facts, dtypes.FRACTIONAL)
            if _give_float32([layer]) or (met == {"float32"} and is_enough):
                yield x


def _give_float32(layers: list[Layer]) -> bool:
    """A later layer may demand that, whatever the operands are."""
    return all(layer.output.facts.dtype == "float32" for layer in layers)


def _floating(facts: Facts) -> Facts:
    table = facts.variable.table if facts.variable else DTYPES
    floats = tuple("float32" if dtype in WHOLE else dtype for dtype in table)
    return replace(facts, variable=Variable(facts.origin, floats))
