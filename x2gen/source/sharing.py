"""Group the instances of a source class whose code differs only in constants."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

from x2gen.emitters.expression import Expr, choose, is_none
from x2gen.ir.program import Module, Record, Weight, held_tensors
from x2gen.source.lowering import Draft
from x2gen.source.members import Members
from x2gen.source.trees import (
    Body,
    Local,
    children,
    effect_of,
    local_of,
    map_children,
    mark,
    sole_target,
    statements,
    transform,
)

_OPERAND_ROLES = {
    ast.Mult: "scale",
    ast.Div: "divisor",
    ast.Add: "offset",
    ast.Pow: "power",
}
_ARGUMENT_ROLES = {
    "reshape": "size",
    "transpose": "axes",
    "pad": "padding",
    "split": "sections",
}


@dataclass(eq=False)
class Instance:
    module: Module
    drafts: list[Draft]
    holes: list[Any] = field(default_factory=list)  # its constants, in order
    effects: list[Any] = field(default_factory=list)  # of its statements, in order


@dataclass(eq=False)
class Group:
    """The first instance has every child that any has; its code stands for all."""

    instances: list[Instance]
    keys: dict[frozenset[str], object] = field(default_factory=dict)

    @property
    def first(self) -> Instance:
        return self.instances[0]


def group_instances(instances: list[Instance], members: Members) -> list[Group]:
    """The groups, each after those whose instances it builds."""
    by_class: dict[object, list[Group]] = defaultdict(list)
    for instance in sorted(instances, key=lambda i: -len(i.module.children)):
        skeleton = _Skeleton(instance, frozenset())
        instance.holes, instance.effects = skeleton.holes, skeleton.effects
        known = by_class[_outline(instance.module, members)]
        group = next(
            (g for g in known if _admits(g, instance, skeleton.key, members)), None
        )
        if group:
            group.instances.append(instance)
        else:
            known.append(Group([instance], {frozenset(): skeleton.key}))
    position = {instance: index for index, instance in enumerate(instances)}
    groups = [group for known in by_class.values() for group in known]
    groups.sort(key=lambda group: min(map(position.__getitem__, group.instances)))
    return _in_order(groups)


def _outline(module: Module, members: Members) -> object:
    """What instances must have in common, their code and children aside."""
    weights = [(name, w.is_parameter) for name, w in module.weights.items()]
    # Constructors refer to held tensors by name, so these cannot be passed in.
    keys_of = {weight: key for key, weight in reversed(module.weights.items())}
    holders = [
        (key, _spelled(value, keys_of)) if any(held_tensors(value)) else key
        for key, value in module.attributes.items()
    ]
    container = members.container(module)
    keys = list(module.children) if container and not module.is_numbered else None
    is_chain = members.inherits_forward(module)
    return repr(
        (module.type.name, not module.path, weights, holders, container, keys, is_chain)
    )


def _spelled(value: Any, keys: dict[Weight, str]) -> object:
    """An attribute's value, with each tensor's name in its place."""
    if isinstance(value, Weight):
        return [Weight, keys[value]]
    if isinstance(value, Record):
        return [value.type, _spelled(value.fields, keys)]
    if isinstance(value, list | tuple | dict):
        items = value.items() if isinstance(value, dict) else value
        return [type(value), *(_spelled(item, keys) for item in items)]
    return value


def _admits(group: Group, instance: Instance, key: object, members: Members) -> bool:
    first, module = group.first.module, instance.module
    absent: frozenset[str] = frozenset()
    if not members.container(module):
        names = members.names(first)
        if not members.names(module).items() <= names.items():
            return False
        absent = frozenset(
            names[c] for c in first.children.keys() - module.children.keys()
        )
    if absent not in group.keys:
        group.keys[absent] = _Skeleton(group.first, absent).key
    return group.keys[absent] == key


def _applied_child(statement: ast.stmt) -> tuple[str, ast.expr] | None:
    """The name and the argument in `y = self.child(x)`."""
    call = statement.value if isinstance(statement, ast.Assign) else None
    if not (isinstance(call, ast.Call) and sole_target(statement)):
        return None
    child = call.func
    if not isinstance(child, ast.Attribute) or getattr(child.value, "id", "") != "self":
        return None
    is_plain = len(call.args) == 1 and not call.keywords and local_of(call.args[0])
    return (child.attr, call.args[0]) if is_plain else None


def _hole_value(node: ast.AST, parent: ast.AST) -> Iterator[Any]:
    """The constant that `node` is, if an attribute could stand in its place."""
    if isinstance(parent, ast.JoinedStr):
        return
    if type(node) is ast.Constant and node.value is not None and node.value is not ...:
        yield node.value
    # A list anywhere else could be written, so each call needs a new one.
    elif type(node) is ast.List and isinstance(parent, ast.Call | ast.keyword):
        if all(type(item) is ast.Constant for item in node.elts):
            yield [item.value for item in node.elts]  # type: ignore[attr-defined]


class _Skeleton:
    """An instance's code without its constants, as if the `absent` children were idle."""

    def __init__(self, instance: Instance, absent: frozenset[str]) -> None:
        self.absent = absent
        self.holes: list[Any] = []
        self.effects: list[Any] = []
        self.parts: list[object] = []
        for draft in instance.drafts:
            function = draft.function
            self.numbers: dict[Local, int] = {p: n for n, p in enumerate(draft.params)}
            types = [param.type for param in function.params[1:]]
            names = [] if function.is_traced else [p.hint for p in draft.params]
            self.parts += [function.name, names, types, repr(function.defaults)]
            for statement in draft.body:
                self.visit(statement, statement)
        self.key = self.parts

    def visit(self, node: ast.AST, parent: ast.AST) -> None:
        if isinstance(node, ast.stmt):
            applied = _applied_child(node)
            target, source = sole_target(node), applied and local_of(applied[1])
            if applied and applied[0] in self.absent and target and source:
                self.numbers[target] = self.numbers[source]
                return
            if not applied:
                self.effects.append(effect_of(node))
        if name := local_of(node):
            self.parts.append(self.numbers.setdefault(name, len(self.parts) + 10**6))
            return
        for value in _hole_value(node, parent):
            self.holes.append(value)
            self.parts.append(...)
            return
        self.parts.append(type(node))
        for field_name in node._fields:
            value = getattr(node, field_name, None)
            for item in value if type(value) is list else [value]:
                if isinstance(item, ast.AST):
                    self.visit(item, node)
                else:
                    self.parts.append(item)
            self.parts.append(field_name)


def varying_constants(group: Group) -> dict[int, str]:
    """The holes that differ between instances, each with a name for its role."""
    columns = zip(*(instance.holes for instance in group.instances))
    varying = {i for i, column in enumerate(columns) if len({*map(repr, column)}) > 1}
    roles: list[str] = []

    def visit(node: ast.AST, parent: ast.AST, role: str) -> None:
        if any(True for _ in _hole_value(node, parent)):
            roles.append(role)
            return
        for child in _ordered_children(node):
            visit(child, node, _role(node, role))

    for draft in group.first.drafts if varying else ():
        for statement in draft.body:
            visit(statement, statement, "constant")
    return {index: roles[index] for index in sorted(varying)}


def _ordered_children(node: ast.AST) -> list[ast.AST]:
    values = (getattr(node, name, None) for name in node._fields)
    items = (
        item for value in values for item in (value if type(value) is list else [value])
    )
    return [item for item in items if isinstance(item, ast.AST)]


def _role(node: ast.AST, outer: str) -> str:
    if isinstance(node, ast.keyword):
        return node.arg or outer
    if isinstance(node, ast.BinOp):
        return _OPERAND_ROLES.get(type(node.op), "size")
    if isinstance(node, ast.Call):
        called = getattr(node.func, "attr", "") or getattr(node.func, "id", "")
        return _ARGUMENT_ROLES.get(called, f"{called}_arg" if called else outer)
    return "index" if isinstance(node, ast.Subscript) else outer


def shared_drafts(
    group: Group, attributes: dict[int, Expr], members: Members
) -> list[Draft]:
    """The code of the class: holes filled by attributes, missing children skipped."""
    first = group.first
    if len(group.instances) == 1:
        return first.drafts
    names = members.names(first.module)
    optional = {
        names[child]
        for instance in group.instances
        for child in first.module.children.keys() - instance.module.children.keys()
        if child in names
    }
    _take_strongest_effects(group)
    numbers = iter(range(len(first.holes)))

    def visit(node: Any, parent: ast.AST) -> Any:
        if any(True for _ in _hole_value(node, parent)):
            index = next(numbers)
            return attributes[index].node if index in attributes else node
        copies = {id(child): [] for child in children(node)}  # type: ignore[var-annotated]
        for child in _ordered_children(node):
            copies[id(child)].append(visit(child, node))
        return map_children(node, lambda child: copies[id(child)].pop(0))

    return [
        Draft(d.function, d.params, _guarded([visit(s, s) for s in d.body], optional))
        for d in first.drafts
    ]


def _take_strongest_effects(group: Group) -> None:
    """A child may be harmless in one instance and write in another."""
    strongest = map(max, zip(*(instance.effects for instance in group.instances)))
    applied: dict[str, Any] = {}
    for instance in group.instances:
        for statement in statements([s for d in instance.drafts for s in d.body]):
            if call := _applied_child(statement):
                applied[call[0]] = max(effect_of(statement), applied.get(call[0], 0))
    for statement in statements([s for d in group.first.drafts for s in d.body]):
        call = _applied_child(statement)
        mark(statement, effect=applied[call[0]] if call else next(strongest))


def _guarded(body: Body, optional: set[str]) -> Body:
    def guard(node: Any) -> Any:
        applied = _applied_child(node) if isinstance(node, ast.stmt) else None
        if applied and applied[0] in optional:
            node.value = choose(
                is_none(Expr(node.value.func)), applied[1], node.value
            ).node
        return node

    return [transform(statement, guard) for statement in body] if optional else body


def _in_order(groups: list[Group]) -> list[Group]:
    """A class that would have to build itself is split by how deep it nests."""
    while True:
        group_of = {i.module: group for group in groups for i in group.instances}
        needs = {
            group: list(
                dict.fromkeys(
                    g for i in group.instances for g in _built(i.module, group_of)
                )
            )
            for group in groups
        }
        try:
            TopologicalSorter(needs).prepare()
        except CycleError as error:
            cycle = error.args[1]
            groups = [
                part for g in groups for part in (_by_height(g) if g in cycle else [g])
            ]
            continue
        ordered: dict[Group, None] = {}
        for group in groups:
            _after_needs(group, needs, ordered)
        return list(ordered)


def _after_needs(
    group: Group, needs: dict[Group, list[Group]], ordered: dict[Group, None]
) -> None:
    if group not in ordered:
        for needed in needs[group]:
            _after_needs(needed, needs, ordered)
        ordered[group] = None


def _built(module: Module, group_of: dict[Module, Group]) -> Iterator[Group]:
    for child in module.children.values():
        yield from [group_of[child]] if child in group_of else _built(child, group_of)


def _height(module: Module) -> int:
    return 1 + max(map(_height, module.children.values()), default=0)


def _by_height(group: Group) -> list[Group]:
    parts: dict[object, list[Instance]] = defaultdict(list)
    for instance in group.instances:
        parts[(_height(instance.module), *instance.module.children)].append(instance)
    return [Group(instances) for instances in parts.values()]
