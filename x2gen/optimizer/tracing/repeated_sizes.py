"""Read each size of a tensor once: a trace reads it anew for every use."""

from __future__ import annotations

from x2gen.analysis import effects
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import edit
from x2gen.ir.graph import Function, Layer, Operand, Value
from x2gen.ir.program import Program


def merge_repeated_sizes(program: Program) -> None:
    functions = program.functions()
    if not any(effects.reshapes(layer) for f in functions for layer in f.body.walk()):
        for function in functions:
            if function.is_traced:
                _merge(function)


def _merge(function: Function) -> None:
    first: dict[tuple[Operand, ...], Value] = {}
    outermost = set(function.body.layers)

    def rule(layer: Layer) -> Operand | None:
        if not record_of(layer).has(Tag.MEASURES) or len(layer.args) != 2:
            return None
        known = first.get(tuple(layer.args))
        if known is None and layer in outermost:
            first[tuple(layer.args)] = layer.output
        return known

    edit.rewrite(function.body, rule)
