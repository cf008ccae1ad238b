"""Stored data as operands."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from x2gen.ir import types
from x2gen.ir.graph import Const, Layer, Operand, Value, prim
from x2gen.ir.program import Record
from x2gen.ir.types import Type
from x2gen.ir.weights import Weight


def literal(
    value: Any,
    type_: Type,
    layers: list[Layer],
    named: Callable[[Weight], Operand | None] = lambda weight: None,
) -> Operand:
    """A constant. Tensors and containers get a layer, since they can be written."""
    if isinstance(value, Weight):
        return named(value) or tensor_constant(value, layers)
    if type_.kind == "union":
        present = [arg for arg in type_.args if arg != types.NONE]
        sole = value is not None and len(present) == 1
        type_ = present[0] if sole else types.type_of(value)
    inner = type_.args or (types.ANY,)
    if isinstance(value, list):
        kernel, parts = "prim::ListConstruct", [(item, inner[0]) for item in value]
    elif isinstance(value, dict):
        kernel = "prim::DictConstruct"
        parts = [p for k, v in value.items() for p in ((k, inner[0]), (v, inner[-1]))]
    elif isinstance(value, Record | tuple):
        items = value.fields.values() if isinstance(value, Record) else value
        kernel, parts = "prim::TupleConstruct", list(zip(items, inner))
    else:
        return Const(value, type_)
    output = Value(type_)
    args = [literal(item, item_type, layers, named) for item, item_type in parts]
    layers.append(prim(kernel, args, output))
    return output


def tensor_constant(weight: Weight, layers: list[Layer]) -> Value:
    output = Value(types.TENSOR, facts=weight.facts)
    layers.append(prim("prim::Constant", [], output, weight=weight))
    return output
