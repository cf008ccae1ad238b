"""Drop what no layer has taken over, and what can never matter."""

from __future__ import annotations

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_named
from x2gen.ir import edit
from x2gen.ir.graph import Layer, Operand
from x2gen.ir.program import Program
from x2gen.optimizer.phase import Condition


def drop_idle_work(program: Program) -> None:
    """Such as dropout that is never on, and indices that nothing reads."""
    for function in program.functions():
        edit.rewrite(function.body, _shortened)


def _shortened(layer: Layer) -> Operand | None:
    record = record_named(layer.kernel, layer.schema.plain)
    if record.has(Tag.SHORT_FORM) and not any(v.uses for v in layer.outputs[1:]):
        del layer.outputs[1:]
    return layer.args[0] if _is_idle(layer) else None


def _is_idle(layer: Layer) -> bool:
    rule = record_named(layer.kernel, layer.schema.plain).is_idle
    return bool(rule and rule(layer))


NOTHING_IDLE = Condition("no layer is always off", _is_idle)
