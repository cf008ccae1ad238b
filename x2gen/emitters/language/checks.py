"""The checks on which generated code rests."""

from __future__ import annotations

from x2gen.emitters.expression import name, ops
from x2gen.emitters.registry import declare, emit, helper
from x2gen.emitters.rules.effects import ACTS
from x2gen.emitters.rules.proportions import Size
from x2gen.emitters.rules.sizing import INPUT, Dims, Sizing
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


def _checked_sizes(call: Sizing) -> None:
    shape = call.take("shape")
    wanted = [Size.new() if size is None else call.as_size(size) for size in shape]
    given = call.take(0)
    if isinstance(given, Dims):
        wanted = list(map(call.equal, wanted, call.whole(0, len(wanted)).sizes))
    for size in wanted:
        call.mark(INPUT, size)
    call.checked = Dims(tuple(wanted), is_given=True)


declare("x2gen::check_input", sizes=_checked_sizes)
