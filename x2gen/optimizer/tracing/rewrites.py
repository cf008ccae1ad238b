"""Apply the operators' own short rewrites, now that dtypes and ranks are known."""

from __future__ import annotations

from x2gen.emitters.registry import record_named
from x2gen.ir import edit
from x2gen.ir.graph import Layer, Operand
from x2gen.ir.program import Program
from x2gen.optimizer.phase import Condition
from x2gen.optimizer.simplify import simplify


def apply_rewrites(program: Program) -> None:
    for function in program.functions():
        # Folding a settled branch can bring another rewrite into reach.
        while any(map(_equivalent, function.body.walk())):
            edit.rewrite(function.body, _equivalent)
            simplify(function)


def _equivalent(layer: Layer) -> Operand | None:
    rule = record_named(layer.kernel, layer.schema.plain).rewrite
    return rule(layer) if rule and layer.outputs else None


REWRITTEN = Condition("no short rewrite applies", _equivalent, lasts=False)
