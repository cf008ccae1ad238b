"""The value of a layer, where constants or static types already decide it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from x2gen.emitters.registry import record_named
from x2gen.ir import types
from x2gen.ir.graph import UNDEFINED, Const, Layer, Member, Operand, Value, const
from x2gen.ir.types import Type

# A longer list or string is left to be built at run time.
MAX_FOLDED_LENGTH = 10_000


def evaluate(layer: Layer, args: list[Operand]) -> Operand | None:
    """What the layer's one output equals when it is given `args`, if that is known."""
    kernel = layer.kernel
    record = record_named(kernel, layer.schema.plain)
    if record.constant:
        return record.constant
    if kernel == "prim::CallFunction":
        body = layer.callees[0].body
        is_constant = not body.layers and isinstance(body.results[0], Const)
        return body.results[0] if is_constant else None
    if kernel in _ON_TYPES:
        return _ON_TYPES[kernel](layer, *args)
    if kernel in ("aten::__and__", "aten::__or__") and layer.output.type == types.BOOL:
        decisive = const(kernel == "aten::__or__")
        if decisive in args:
            return decisive
    if record.neutral is not None and layer.output.type == types.INT == args[0].type:
        if args[1] == const(record.neutral):
            return args[0]
    if record.computes:
        if all(isinstance(arg, Const) and arg is not UNDEFINED for arg in args):
            values = [arg.value for arg in args if type(arg) is Const]
            return _compute(record.computes, values, layer.output.type)
    return None


def _compute(
    function: Callable[..., Any], values: list[Any], type_: Type
) -> Const | None:
    if any(isinstance(value, float) and math.isnan(value) for value in values):
        return None
    if any(isinstance(value, str) and not value.isascii() for value in values):
        return None  # TorchScript counts bytes
    try:
        result = function(*values)
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return None  # it happens at run time, if the line is reached
    if result is None or isinstance(result, list):
        return None
    if type_ == types.FLOAT:
        result = float(result)
    if isinstance(result, int) and not -(2**63) <= result < 2**63:
        return None
    if isinstance(result, str) and len(result) > MAX_FOLDED_LENGTH:
        return None
    return const(result) if type_.kind in _LOOSE else Const(result, type_)


_LOOSE = ("union", "any", "number")


def _is_none(operand: Operand) -> bool | None:
    if isinstance(operand, Const):
        return None if operand is UNDEFINED else operand.value is None
    return None if operand.type.kind in ("union", "any") else operand.type == types.NONE


def _identical(layer: Layer, a: Operand, b: Operand) -> Operand | None:
    if a is b and a.type == types.TENSOR:
        return const(layer.kernel == "aten::__is__")
    absent = {_is_none(a), _is_none(b)}
    if True not in absent or None in absent:
        return None
    return const((len(absent) == 1) == (layer.kernel == "aten::__is__"))


def _is_instance(layer: Layer, operand: Operand) -> Operand | None:
    if operand is UNDEFINED or operand.type.kind in ("any", "number"):
        return None
    cases = operand.type.args if operand.type.kind == "union" else (operand.type,)
    answers = {any(_fits(case, wanted) for wanted in layer.types) for case in cases}
    return const(answers.pop()) if len(answers) == 1 else None


def _fits(actual: Type, wanted: Type) -> bool:
    if wanted.kind == "union":
        return any(_fits(actual, case) for case in wanted.args)
    bare = not wanted.args and not wanted.name
    return actual == wanted or (bare and wanted.kind in ("any", actual.kind))


def _cast(layer: Layer, operand: Operand) -> Operand | None:
    if isinstance(operand, Value | Member) and operand.type.kind in ("union", "any"):
        return None
    return operand


_ON_TYPES: dict[str, Callable[..., Operand | None]] = {
    "aten::__is__": _identical,
    "aten::__isnot__": _identical,
    "prim::isinstance": _is_instance,
    "prim::unchecked_cast": _cast,
    "aten::_unwrap_optional": lambda layer, x: x if _is_none(x) is False else None,
}
