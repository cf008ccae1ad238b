"""The root's hooks, which `model(x)` runs although no graph calls them."""

from __future__ import annotations

from x2gen.ir.graph import (
    Block,
    Exit,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    const,
    prim,
)
from x2gen.ir.program import Module
from x2gen.ir.types import NONE, Type


def call_with_hooks(
    module: Module, before: list[Function], after: list[Function]
) -> Function:
    """Build `__call__`: the pre-hooks, `forward`, then the hooks."""
    forward = module.methods["forward"]
    params = [Value(param.type, param.name) for param in forward.params]
    this = Member((), module.type, module)
    args: list[Operand] = list(params[1:])
    packed_type = Type("tuple", tuple(arg.type for arg in args))
    layers: list[Layer] = []

    def add(
        kernel: str, operands: list[Operand], type_: Type, **fields: object
    ) -> Value:
        layers.append(prim(kernel, operands, Value(type_), **fields))
        return layers[-1].output

    def run(hook: Function, *rest: Operand) -> Value:
        packed = add("prim::TupleConstruct", list(args), packed_type)
        operands = [this, packed, *rest]
        return add("prim::CallFunction", operands, hook.returns, callees=[hook])

    for hook in before:
        changed = run(hook)
        if changed.type == packed_type:
            args = [
                add("prim::TupleIndex", [changed, const(index)], type_)
                for index, type_ in enumerate(packed_type.args)
            ]
        elif changed.type != NONE:
            args = [changed]
    call = {"name": "forward", "callees": [forward]}
    result = add("prim::CallMethod", [this, *args], forward.returns, **call)
    for hook in after:
        changed = run(hook, result)
        result = result if changed.type == NONE else changed
    body = Block(params, layers, [result], Exit.RETURN)
    return Function(
        "__call__", body, result.type, module, dict(forward.defaults), is_entry=True
    )
