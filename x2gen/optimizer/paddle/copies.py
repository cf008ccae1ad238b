"""Drop the arithmetic that only copies, such as `x * 1.0`, where nothing can tell."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from x2gen.analysis.copying import Copying
from x2gen.emitters.registry import record_of
from x2gen.ir import edit
from x2gen.ir.graph import Function, Layer, Operand, Value
from x2gen.ir.program import Module, Program
from x2gen.optimizer.simplify import simplify


def drop_copies(program: Program) -> None:
    """One that another instance of the class needs stays, so that they share code."""
    alike: dict[object, list[Layer]] = defaultdict(list)
    for function in program.functions():
        for place, layer in _candidates(function):
            alike[place].append(layer)
    idle = [layers for layers in alike.values() if all(map(_copied, layers))]
    if not idle:
        return
    copying = Copying(program)
    dropped = {layer for layers in idle for layer in layers}

    def rule(layer: Layer) -> Operand | None:
        x = _copied(layer) if layer in dropped else None
        if not x or not copying.is_unseen(layer, x):
            return None
        if isinstance(x, Value) and x.producer and not x.name:
            x.name = layer.output.name
        return x

    for function in program.functions():
        if not dropped.isdisjoint(function.body.walk()):
            edit.rewrite(function.body, rule)
            simplify(function)


def _candidates(function: Function) -> Iterator[tuple[object, Layer]]:
    owner, counts = function.owner, Counter[str]()
    shared = (owner.type.name, function.name) if isinstance(owner, Module) else function
    for layer in function.body.walk():
        if record_of(layer).copies:
            counts[layer.kernel] += 1
            yield (shared, layer.kernel, counts[layer.kernel]), layer


def _copied(layer: Layer) -> Operand | None:
    rule = record_of(layer).copies
    return rule(layer) if rule else None
