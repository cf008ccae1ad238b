"""Inference, as a pass of each phase that reads dtypes and ranks."""

from __future__ import annotations

from x2gen.analysis.types import infer_facts
from x2gen.emitters.registry import record_named
from x2gen.ir.graph import Layer
from x2gen.optimizer.phase import Condition, Pass


def _lacks_facts(layer: Layer) -> bool:
    rule = record_named(layer.kernel, layer.schema.plain).result
    if not rule or not layer.outputs or layer.output.type.kind != "tensor":
        return False
    return bool(rule.of_dtype(layer)) and not layer.output.facts.dtype


TYPED = Condition("dtypes are inferred", _lacks_facts, lasts=False)
INFER = Pass(infer_facts, ensures=(TYPED,))
