"""Note the floats that constants and attributes decide, as in `norm(x, self.eps / 2)`.

Their size tells whether Paddle's operators keep them beside half precision.
"""

from __future__ import annotations

from contextlib import suppress

from x2gen.emitters.aten.operands import saved_number
from x2gen.emitters.registry import record_of
from x2gen.ir.graph import Layer
from x2gen.ir.program import Program
from x2gen.ir.types import Facts


def note_saved_floats(program: Program) -> None:
    for function, sites in reversed(program.call_sites().items()):
        for place, param in enumerate(function.params, -len(function.params)):
            if param.type.kind == "float" and not function.is_entry:
                calls = [c for _, c in sites if len(c.args) == len(function.params)]
                given = {saved_number(call.args[place]) for call in calls}
                if len(given) == 1 and len(calls) == len(sites):
                    param.facts = Facts(saved=given.pop())
        for layer in function.body.walk():
            if len(layer.outputs) == 1 and layer.output.type.kind == "float":
                _note_result(layer)


def _note_result(layer: Layer) -> None:
    computes, given = record_of(layer).computes, [*map(saved_number, layer.args)]
    if computes and {*map(type, given)} <= {int, float}:
        with suppress(ArithmeticError, ValueError):
            layer.output.facts = Facts(saved=computes(*given))
