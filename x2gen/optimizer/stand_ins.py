"""Methods for ready-made layers that stand for more than one operator."""

from __future__ import annotations

from x2gen.ir.graph import Block, Exit, Function, Layer, Member, Operand, Value, prim
from x2gen.ir.program import Module
from x2gen.ir.schema import made_schema
from x2gen.ir.types import Facts, Type

READY_MADE = "x2gen::ready_made"


def stand_in(
    module: Module, params: list[Type], returns: Type, facts: Facts
) -> Function:
    """A `forward` that is never written out. It tells later passes what it gives."""
    values = [Value(type_) for type_ in (module.type, *params)]
    layer = Layer(
        made_schema(READY_MADE), [*values[1:]], [Value(returns)], declared=facts
    )
    body = Block(values, [layer], [layer.output], Exit.RETURN)
    return Function("forward", body, returns, module, scope=module.type.name)


def call_of(forward: Function, path: tuple[str, ...], args: list[Operand]) -> Layer:
    """A call of the layer that lies at `path` under `self`."""
    receiver = Member(path, forward.owner.type, forward.owner)
    output = Value(forward.returns)
    return prim(
        "prim::CallMethod",
        [receiver, *args],
        output,
        name="forward",
        callees=[forward],
    )
