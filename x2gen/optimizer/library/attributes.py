"""Bind the attributes that nothing sets: to members of `self`, or to constants."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from x2gen.ir import edit
from x2gen.ir.graph import TRAINING, Function, Layer, Member, Operand, const
from x2gen.ir.literals import literal
from x2gen.ir.program import Module, Program
from x2gen.ir.types import BOOL, NONE, TENSOR
from x2gen.ir.weights import Weight
from x2gen.optimizer.phase import Condition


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


def _reads_parameter(layer: Layer) -> bool:
    holder = layer.args[0] if layer.kernel == "prim::GetAttr" else None
    module = getattr(holder, "target", None)
    weight = module.weights.get(layer.name) if isinstance(module, Module) else None
    return bool(weight and weight.is_parameter and not _is_set(module, layer.name))


def _is_set(module: Any, name: str) -> bool:
    layers = (layer for m in module.methods.values() for layer in m.body.walk())
    return any(l.kernel == "prim::SetAttr" and l.name == name for l in layers)


BOUND = Condition("parameters are members of `self`", _reads_parameter)
