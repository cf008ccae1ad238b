"""Turn a half-precision model into a float32 one, when the user asks for that."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from x2gen.ir import dtypes, edit
from x2gen.ir.graph import Const, Member, Operand, const
from x2gen.ir.program import Program, held_tensors
from x2gen.ir.types import DTYPE
from x2gen.ir.weights import Weight

_HALF_CODES = [code for code, name in dtypes.BY_CODE.items() if name in dtypes.HALVES]
_FLOAT32 = const(dtypes.CODES["float32"])


def convert_to_float32(program: Program) -> None:
    if not program.as_float32:
        return
    for module in program.root.walk():
        for weight in held_tensors([module.weights, module.attributes]):
            _widen(weight)
    for function in program.functions():
        edit.map_operands(function.body, _with_current_facts)
        for layer in function.body.walk():
            if layer.weight:
                _widen(layer.weight)
            for index, (argument, arg) in enumerate(
                zip(layer.schema.arguments, layer.args)
            ):
                is_half = isinstance(arg, Const) and arg.value in _HALF_CODES
                if is_half and DTYPE in argument.type.walk():
                    layer.args[index] = _FLOAT32
    program.note(
        "Half-precision weights and casts became float32, so pass float32 inputs."
    )


def _widen(weight: Weight) -> None:
    if weight.dtype in dtypes.HALVES:
        weight.data, weight.dtype = weight.values.astype(np.float32), "float32"


def _with_current_facts(operand: Operand) -> Operand:
    if isinstance(operand, Member) and isinstance(operand.target, Weight):
        return replace(operand, facts=operand.target.facts)
    return operand
