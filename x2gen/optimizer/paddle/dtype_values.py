"""TorchScript passes a dtype as an integer. Where it is used as a dtype, make it one."""

from __future__ import annotations

from x2gen.ir import dtypes, edit, types
from x2gen.ir.graph import Block, Const, Layer, Operand, Value
from x2gen.ir.program import Program
from x2gen.ir.schema import Argument, kernels, made_schema
from x2gen.ir.types import DTYPE
from x2gen.optimizer.phase import Condition

_DECODE = made_schema("x2gen::dtype_from_code", "code", plain=True)
_TESTS = kernels("eq ne __contains__")


def type_dtype_values(program: Program) -> None:
    for function in program.functions():
        reads = [l.output for l in function.body.walk() if l.kernel == "prim::dtype"]
        named = set(reads)
        while stays := {
            v for v in named if not all(_takes(u, v, named) for u in v.uses)
        }:
            named -= stays
        for value in named:
            value.type = DTYPE
        edit.rewrite(function.body, _convert_arguments)


def _wants_dtype(argument: Argument) -> bool:
    return argument.type == DTYPE or argument.type.args[:1] == (DTYPE,)


def _takes(user: Layer | Block, value: Value, named: set[Value]) -> bool:
    if isinstance(user, Block):
        return False
    if user.kernel in _TESTS and user.schema.plain:
        return all(arg in named or _as_dtype(arg) for arg in user.args)
    arguments = dict(enumerate(user.schema.arguments))
    places = (index for index, arg in enumerate(user.args) if arg is value)
    return all(
        index in arguments and _wants_dtype(arguments[index]) for index in places
    )


def _as_dtype(operand: Operand) -> Const | None:
    if not isinstance(operand, Const):
        return None
    if isinstance(operand.value, list):
        names = [dtypes.BY_CODE.get(code) for code in operand.value]
        return Const(names, types.list_of(DTYPE)) if all(names) else None
    name = dtypes.BY_CODE.get(operand.value)
    return Const(name, DTYPE) if name else None


def _convert_arguments(layer: Layer) -> list[Layer] | None:
    if layer.kernel in _TESTS and any(arg.type == DTYPE for arg in layer.args):
        layer.args = [_as_dtype(arg) or arg for arg in layer.args]
        return None
    layers = []
    for index, (argument, arg) in enumerate(zip(layer.schema.arguments, layer.args)):
        if not _wants_dtype(argument) or arg.type in (DTYPE, types.NONE):
            continue
        if known := _as_dtype(arg):
            layer.args[index] = known
        else:
            optional = arg.type.kind == "union"
            decoded = Value(
                types.Type("union", (DTYPE, types.NONE)) if optional else DTYPE
            )
            layers.append(Layer(_DECODE, [arg], [decoded], source=layer.source))
            layer.args[index] = decoded
    return [*layers, layer] if layers else None


def _takes_code(layer: Layer) -> bool:
    pairs = zip(layer.schema.arguments, layer.args)
    return any(_wants_dtype(a) and types.INT in arg.type.walk() for a, arg in pairs)


NAMED_DTYPES = Condition("no dtype is passed as a number", _takes_code)
