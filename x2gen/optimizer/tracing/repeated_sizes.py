"""Read each size of a tensor once: a trace reads it anew for every use."""

from __future__ import annotations

from x2gen.ir import edit, effects
from x2gen.ir.graph import Function, Layer, Operand, Value
from x2gen.ir.program import Program


def merge_repeated_sizes(program: Program) -> None:
    functions = program.functions()
    kernels = {layer.kernel for f in functions for layer in f.body.walk()}
    if kernels.isdisjoint(effects.RESHAPES_IN_PLACE):
        for function in functions:
            if function.is_traced:
                _merge(function)


def _merge(function: Function) -> None:
    first: dict[tuple[Operand, ...], Value] = {}
    outermost = set(function.body.layers)

    def rule(layer: Layer) -> Operand | None:
        if layer.kernel != "aten::size" or len(layer.args) != 2:
            return None
        known = first.get(tuple(layer.args))
        if known is None and layer in outermost:
            first[tuple(layer.args)] = layer.output
        return known

    edit.rewrite(function.body, rule)
