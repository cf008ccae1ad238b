"""Find the operator whose formula the code spells out."""

from __future__ import annotations

import math
from collections.abc import Container
from typing import Any

from x2gen.ir.graph import Const, Layer, Operand, const, producer
from x2gen.parser.exported.builder import aten_schema

_X = "x"
_CUBIC = ("add", _X, ("mul", ("pow", _X, 3), 0.044715), 1)
_GATE = ("add", ("tanh", ("mul", _CUBIC, math.sqrt(2 / math.pi))), 1, 1)
_GELU = ("mul", ("mul", _X, 0.5), _GATE)


def restore_gelu(layer: Layer, near: Container[Layer]) -> None:
    """If its steps are all `near`. Not in half precision, where each of them rounds."""

    def fits(operand: Operand, formula: Any) -> bool:
        if formula is _X:
            return operand is x
        if not isinstance(formula, tuple):
            return isinstance(operand, Const) and operand.value == formula
        step = producer(operand, f"aten::{formula[0]}")
        return bool(step and step in near and all(map(fits, step.args, formula[1:])))

    if half := producer(layer.args[0], "aten::mul"):
        x = half.args[0]
        if x.facts.dtype == "float32" and fits(layer.output, _GELU):
            layer.schema, layer.args = aten_schema("gelu"), [x, const("tanh")]
