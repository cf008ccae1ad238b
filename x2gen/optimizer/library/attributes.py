"""Bind the attributes that nothing sets: to members of `self`, or to constants."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from x2gen.ir import edit
from x2gen.ir.graph import Function, Layer, Member, Operand, const
from x2gen.ir.literals import literal
from x2gen.ir.program import Module, Program
from x2gen.ir.types import BOOL, NONE, TENSOR
from x2gen.ir.weights import Weight

TRAINING = "training"


def bind_attributes(program: Program) -> None:
    functions = program.functions()
    rebound = set()
    for function in functions:
        for layer in function.body.walk():
            if layer.kernel == "prim::SetAttr":
                holder = layer.args[0]
                module = holder.target if isinstance(holder, Member) else None
                rebound.add((module, layer.name))
    for module in program.root.walk():
        for name, value in list(module.attributes.items()):
            # One that is set later stays an attribute: it may become None.
            if isinstance(value, Weight) and (module, name) not in rebound:
                module.weights[name] = module.attributes.pop(name)
    for function in functions:
        _bind(function, rebound)


def _bind(function: Function, rebound: set[tuple[Module | None, str]]) -> None:
    bound: edit.Substitution = {}

    def rule(layer: Layer) -> list[Layer] | None:
        holder = layer.args[0] if layer.kernel == "prim::GetAttr" else None
        if not isinstance(holder, Member) or not isinstance(holder.target, Module):
            return None
        if (holder.target, layer.name) in rebound:
            return None
        layers: list[Layer] = []
        bound[layer.output] = _attribute(holder, layer, layers)
        return layers

    edit.rewrite(function.body, rule)
    edit.substitute(function.body, bound)


def _attribute(holder: Member, layer: Layer, layers: list[Layer]) -> Operand:
    module, name, type_ = holder.target, layer.name, layer.output.type
    path = (*holder.path, name)
    if name == TRAINING:
        return Member(path, BOOL, None)
    if name in module.weights:
        return Member(path, TENSOR, module.weights[name], module.weights[name].facts)
    value = module.attributes[name]
    if type_ == NONE:
        return const(None)
    if module.is_library:  # settings of torch's own layers decide what they are
        return literal(value, type_, layers, partial(_own_weight, holder))
    return Member(path, type_, value)


def _own_weight(holder: Member, weight: Weight) -> Member | None:
    own = holder.target.member_for(weight, nested=False)
    return own and replace(own, path=holder.path + own.path)


def is_training_flag(operand: Operand) -> bool:
    return isinstance(operand, Member) and operand.path[-1:] == (TRAINING,)


def drop_unused_attributes(program: Program) -> None:
    """Constants that were folded away need no place in the class."""
    used: set[tuple[Module, str]] = set()
    for function in program.functions():
        if not isinstance(function.owner, Module):
            continue
        for operand in edit.operands(function.body):
            if isinstance(operand, Member) and operand.path:
                used.add((function.owner.descend(operand.path[:-1]), operand.path[-1]))
        for layer in function.body.walk():
            if layer.kernel in ("prim::GetAttr", "prim::SetAttr"):
                if isinstance(layer.args[0], Member):
                    if isinstance(layer.args[0].target, Module):
                        used.add((layer.args[0].target, layer.name))
    for module in program.root.walk():
        kept = module.attributes.items()
        module.attributes = {k: v for k, v in kept if (module, k) in used}
