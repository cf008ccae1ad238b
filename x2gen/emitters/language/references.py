"""The prims that name something of the program: a method, an attribute or a type."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import getitem, or_
from typing import Any

from x2gen.emitters.emitter import Unsupported
from x2gen.emitters.expression import (
    Arg,
    Expr,
    assign,
    code,
    is_constant,
    name,
    node,
    ops,
    paddle,
)
from x2gen.emitters.members import LAYER_DICT, Members
from x2gen.emitters.namespace import identifier
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules.effects import ACTS
from x2gen.ir.code import Slot
from x2gen.ir.graph import APPLY, Function, Layer, Member
from x2gen.ir.program import EnumMember, Module, Record
from x2gen.ir.schema import REQUIRED
from x2gen.ir.types import Type

PART = "x2gen::part"  # a child or weight of the layer that a loop is at


@dataclass
class Scope:
    function: Function
    members: Members


def refer(content: Any) -> Expr:
    """A variable, a function or a type, which gets its name later."""
    return Expr(Slot(content))


def constant(value: Any, type_name: Callable[[Type], Expr] = refer) -> Arg:
    """A stored value that holds no tensor or object."""
    if isinstance(value, EnumMember):
        return getattr(type_name(Type("enum", name=value.enum)), identifier(value.name))
    if isinstance(value, Record):
        fields = (constant(item, type_name) for item in value.fields.values())
        return type_name(value.type)(*fields)
    if isinstance(value, list | tuple):
        return type(value)(constant(item, type_name) for item in value)
    if isinstance(value, dict):
        return {key: constant(item, type_name) for key, item in value.items()}
    return value


def _attribute(holder: Arg, attribute: str) -> Expr:
    return Expr(ast.Attribute(node(holder), attribute))


def _call(target: Expr, layer: Layer, args: list[Arg]) -> Expr:
    """Leave out what is at its default, and name what follows such a gap."""
    callee = layer.callees[0]
    skipped = len(callee.params) - len(args)
    positional, keywords = [], {}
    by_name = False
    for index, arg in enumerate(args, skipped):
        default = callee.defaults.get(index, REQUIRED)
        by_name |= index >= len(callee.params) - callee.keyword_only
        if len(layer.callees) == 1 and is_constant(arg) and repr(arg) == repr(default):
            by_name = True
        elif by_name:
            keywords[identifier(callee.params[index].name)] = arg
        else:
            positional.append(arg)
    return target(*positional, **keywords)


def _call_function(scope: Scope, layer: Layer, *args: Arg) -> Expr:
    callee = refer(layer.callees[0])
    return callee.apply(*args) if layer.name == APPLY else _call(callee, layer, [*args])


def _call_method(scope: Scope, layer: Layer, receiver: Arg, *args: Arg) -> Expr:
    if not layer.callees:
        raise Unsupported(f"{layer.args[0].type} is a C++ class")
    callee, holder = layer.callees[0], layer.args[0]
    if callee.name == "__init__":
        return _call(refer(holder.type), layer, list(args))
    method = scope.members.method(callee)
    if method == "__call__" and not isinstance(callee.owner, Module):
        return _call(receiver, layer, list(args))
    is_self = isinstance(holder, Member) and not holder.path
    if isinstance(callee.owner, Module) and not is_self:
        if callee.owner.stock or method == "forward":
            return _call(receiver, layer, list(args))
    return _call(_attribute(receiver, method), layer, list(args))


def _get_attribute(scope: Scope, layer: Layer, holder: Arg) -> Expr:
    owner = layer.args[0]
    if isinstance(owner, Member) and isinstance(owner.target, Module):
        return scope.members.step(holder, owner.target, layer.name)
    return _attribute(holder, identifier(layer.name))


def _set_attribute(scope: Scope, layer: Layer, holder: Arg, value: Arg) -> ast.stmt:
    owner = getattr(layer.args[0], "target", None)
    weight = owner.weights.get(layer.name) if isinstance(owner, Module) else None
    if weight and weight.is_parameter:
        raise Unsupported("Paddle cannot bind a parameter's name to another tensor")
    return assign(_get_attribute(scope, layer, holder), value)


def _tuple(scope: Scope, layer: Layer, *items: Arg) -> Expr:
    type_ = layer.output.type
    return refer(type_)(*items) if type_.name else code(items)


def _tuple_item(scope: Scope, layer: Layer, items: Arg, index: Arg) -> Expr:
    fields = layer.args[0].type.fields
    # Callers may pass a plain tuple where the source declares a named one.
    is_given = scope.function.is_entry and layer.args[0] in scope.function.params
    if fields and is_constant(index) and not is_given:
        return _attribute(items, identifier(fields[index]))
    return code(items)[index]


def _raise(
    scope: Scope, layer: Layer, message: Arg, class_name: Arg = None
) -> ast.stmt:
    if class_name is None:  # an `assert`, or a file that kept no class
        return ast.Raise(name("AssertionError")(message).node, None)
    error = refer(Type("exception", name=class_name))
    return ast.Raise(
        (error if is_constant(message) and not message else error(message)).node, None
    )


def _python_type(type_: Type) -> Expr:
    if type_.kind == "none":
        return name("type")(None)
    if type_.kind in ("list", "dict", "tuple") and not type_.name:
        return name(type_.kind)
    return name("object") if type_.kind == "any" else refer(type_)


def _pattern(type_: Type) -> Arg:
    """A type as `ops.has_type` takes it."""
    inner = tuple(_pattern(arg) for arg in type_.args)
    if type_.kind == "union":
        return reduce(or_, inner)
    outer = _python_type(type_)
    if not inner or type_.name:
        return outer
    return outer[inner if inner[1:] else inner[0]]


def _is_instance(scope: Scope, layer: Layer, value: Arg) -> Expr:
    given = layer.args[0].type
    cases = given.args if given.kind == "union" else (given,)
    kinds = {type_.kind for type_ in layer.types}
    # Python takes a bool for an int, and does not look inside containers.
    unclear = any(
        case not in layer.types
        and (
            case.kind == "any"
            or (case.kind == "bool" and "int" in kinds)
            or (case.kind in kinds and case.args)
        )
        for case in cases
    )
    deep = "int" in kinds or any(type_.args for type_ in layer.types)
    if "union" in kinds or (unclear and deep):
        return ops.has_type(value, reduce(or_, (_pattern(t) for t in layer.types)))
    classes = tuple(_python_type(type_) for type_ in layer.types)
    return name("isinstance")(value, classes[0] if len(classes) == 1 else classes)


def _pick_module(scope: Scope, layer: Layer, container: Arg, key: Arg) -> Expr:
    module = getattr(layer.args[0], "target", None)
    if module and not scope.members.container(module):
        return code(
            {k: scope.members.step(container, module, k) for k in module.children}
        )[key]
    return container[key]


def _items_from(
    scope: Scope, layer: Layer, items: Arg, first: Arg, stop: Arg = None, step: int = 1
) -> Expr:
    held = getattr(layer.args[0], "target", None)
    if isinstance(held, Module) and scope.members.container(held) == LAYER_DICT:
        items = items.values()
    if not first and (stop, step) == (None, 1):
        return items
    items = name("list")(items) if isinstance(layer.args[0], Member) else items
    return items[first : stop : None if step == 1 else step]


def _part(scope: Scope, layer: Layer, item: Expr, key: Arg = None) -> Expr:
    return _attribute(item, layer.name) if layer.name else item[key]


NAMING: dict[str, Callable[..., Any]] = {
    "prim::CallFunction": _call_function,
    "prim::CallMethod": _call_method,
    "prim::CreateObject": lambda scope, layer: NotImplemented,
    "prim::GetAttr": _get_attribute,
    "prim::SetAttr": _set_attribute,
    "prim::TupleConstruct": _tuple,
    "prim::TupleIndex": _tuple_item,
    "prim::RaiseException": _raise,
    "prim::isinstance": _is_instance,
    "prim::ModuleContainerIndex": _pick_module,
    "x2gen::items_from": _items_from,
    PART: _part,
    "x2gen::no_grad": lambda scope, layer: paddle.no_grad(),
}

pure.declare(
    """prim::If prim::Loop prim::CallFunction prim::CallMethod prim::CreateObject
    prim::GetAttr prim::TupleConstruct prim::isinstance prim::ModuleContainerIndex
    x2gen::items_from x2gen::part x2gen::no_grad x2gen::with""",
    plain=True,
)
pure.declare("prim::TupleIndex", plain=True, computes=getitem)
declare(
    "prim::RaiseException prim::SetAttr prim::Enter prim::Exit",
    plain=True,
    effects=ACTS,
)
