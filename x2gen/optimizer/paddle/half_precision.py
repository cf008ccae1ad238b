"""Tell the user of half precision, which Paddle has few CPU kernels for."""

from __future__ import annotations

from x2gen.ir import dtypes, edit
from x2gen.ir.program import Program


def note_half_precision(program: Program) -> None:
    operands = (o for f in program.functions() for o in edit.operands(f.body))
    if any(operand.facts.dtype in dtypes.HALVES for operand in operands):
        program.note(
            "Half-precision operators compute in float32 and cast back, since Paddle "
            "has few CPU kernels for them. `x2gen convert --dtype float32` avoids that."
        )
