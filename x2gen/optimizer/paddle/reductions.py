"""torch passes a loss's reduction as a number. Where it had a name, pass that."""

from __future__ import annotations

from x2gen.ir import types
from x2gen.ir.graph import IF, Const, Exit, Member, Operand, Value, const, producer
from x2gen.ir.program import Program
from x2gen.ir.schema import REDUCTION_NUMBER, REDUCTIONS, made_schema
from x2gen.optimizer.simplify import simplify

_CHECKED = made_schema("x2gen::reduction_name", "reduction", plain=True)


def name_reductions(program: Program) -> None:
    for function in program.functions():
        losses = [
            layer
            for layer in function.body.walk()
            if isinstance(number := layer.named.get("reduction"), Value)
            and number.type == types.INT
            and _had_name(number)
        ]
        for layer in losses:
            place = list(layer.named).index("reduction")
            layer.args[place] = _named(layer.args[place])
        if losses:
            simplify(function)


def _had_name(number: Operand) -> bool:
    if not isinstance(number, Value):
        return isinstance(number, Const) and number.value in range(len(REDUCTIONS))
    branch = producer(number, IF)
    if branch and all(block.exit is Exit.YIELD for block in branch.blocks):
        place = branch.outputs.index(number)
        sources = (block.results[place] for block in branch.blocks)
        return len(number.uses) == 1 and branch.library and all(map(_had_name, sources))
    return len(number.uses) == 1 and bool(producer(number, REDUCTION_NUMBER.name))


def _named(number: Operand) -> Operand:
    if isinstance(number, Const):
        return const(REDUCTIONS[number.value])
    assert isinstance(number, Value) and number.producer
    layer, number.type, number.name = number.producer, types.STR, "reduction"
    for block in layer.blocks:
        place = layer.outputs.index(number)
        block.results[place] = _named(block.results[place])
    if layer.blocks:
        return number
    name, layer.schema = layer.args[0], _CHECKED
    return name if isinstance(name, Member) and name.target in REDUCTIONS else number
