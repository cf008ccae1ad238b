"""The checks on which generated code rests."""

from __future__ import annotations

from x2gen.emitters.expression import name, ops
from x2gen.emitters.registry import emit, helper
from x2gen.emitters.rules.effects import ACTS
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer, Operand
from x2gen.ir.types import Facts


def _checked(layer: Layer) -> list[tuple[Operand, Facts]]:
    code, shape = layer.attrs["dtype"], layer.attrs["shape"]
    return [(layer.args[0], Facts(dtypes.BY_CODE.get(code, code), len(shape)))]


helper("x2gen::check_input", demands=_checked, effects=ACTS)
emit("x2gen::input_check", lambda: ops.InputCheck(), plain=True, effects=ACTS)
emit("x2gen::check", lambda args: args[0](*args[1:]), plain=True, effects=ACTS)
helper("x2gen::require_dygraph x2gen::require_axes_in_order", effects=ACTS)
emit(
    "x2gen::require", lambda condition, text: ops.require(condition, text), effects=ACTS
)
emit(
    "_assert_scalar",
    lambda x: ops.require(x),
    plain=True,
    ignores="assert_msg",
    effects=ACTS,
)
emit(
    "_assert_async",
    lambda x: ops.require(name("bool")(x)),
    ignores="assert_msg",
    effects=ACTS,
)
