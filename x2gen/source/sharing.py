"""Group the instances of a source class whose code differs only in constants."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

from x2gen.ir.program import Module, Record, held_tensors
from x2gen.ir.weights import Weight
from x2gen.source.lowering import Draft
from x2gen.source.members import Members
from x2gen.source.trees import (
    Local,
    effect_of,
    local_of,
    sole_target,
)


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


def applied_child(statement: ast.stmt) -> tuple[str, ast.expr] | None:
    """The name and the argument in `y = self.child(x)`."""
    call = statement.value if isinstance(statement, ast.Assign) else None
    if not (isinstance(call, ast.Call) and sole_target(statement)):
        return None
    child = call.func
    if not isinstance(child, ast.Attribute) or getattr(child.value, "id", "") != "self":
        return None
    is_plain = len(call.args) == 1 and not call.keywords and local_of(call.args[0])
    return (child.attr, call.args[0]) if is_plain else None


def hole_value(node: ast.AST, parent: ast.AST) -> Iterator[Any]:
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
            applied = applied_child(node)
            target, source = sole_target(node), applied and local_of(applied[1])
            if applied and applied[0] in self.absent and target and source:
                self.numbers[target] = self.numbers[source]
                return
            if not applied:
                self.effects.append(effect_of(node))
        if name := local_of(node):
            self.parts.append(self.numbers.setdefault(name, len(self.parts) + 10**6))
            return
        for value in hole_value(node, parent):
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
