"""Give one class to the instances whose code differs only in literals, or in children
that some lack."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

from x2gen.emitters.expression import choose, is_none
from x2gen.emitters.members import Members
from x2gen.emitters.namespace import LAYER_NAMES, Namespace
from x2gen.ir.code import Code, Slot
from x2gen.ir.graph import ENTER, EXIT, Block, Function, Layer, Member, Value
from x2gen.ir.program import LayerClass, Module, Program, Record, held_tensors
from x2gen.ir.types import Type, type_of
from x2gen.ir.weights import Weight
from x2gen.optimizer.structure.setting_names import setting_name

_NONE: frozenset[str] = frozenset()
_NAMED = Value | Function | Type | Layer  # any other content of a slot is a literal


def share_classes(program: Program) -> None:
    members = Members(program)
    shape_of = cache(lambda module, absent: _Shape(module, members, absent))

    def serves(first: Module, other: Module) -> bool:
        names, fewer = members.names(first), members.names(other)
        absent = frozenset(names.values()).difference(fewer.values())
        return fewer.items() <= names.items() and (
            shape_of(first, absent).key == shape_of(other, _NONE).key
        )

    modules = [m for m in _children_first(program.root) if members.has_class(m)]
    alike: dict[object, list[LayerClass]] = defaultdict(list)
    for module in sorted(modules, key=lambda module: -len(module.children)):
        known = alike[_outline(module, members)]
        if shared := next((c for c in known if serves(c.instances[0], module)), None):
            shared.instances.append(module)
        else:
            known.append(LayerClass([module]))
    position = {module: index for index, module in enumerate(modules)}
    classes = [shared for known in alike.values() for shared in known]
    classes.sort(key=lambda shared: min(map(position.__getitem__, shared.instances)))
    program.classes = _in_order(classes)
    for shared in program.classes:
        if len(shared.instances) > 1:
            shapes = [shape_of(module, _NONE) for module in shared.instances]
            _read_literals_from_attributes(shared, shapes, members)
            _allow_for_other_children(shapes)


def _children_first(module: Module) -> Iterator[Module]:
    for child in module.children.values():
        yield from _children_first(child)
    yield module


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


class _Shape:
    """An instance's code without its literals, as if the `absent` children were idle."""

    def __init__(
        self, module: Module, members: Members, absent: frozenset[str]
    ) -> None:
        self.absent = absent
        self.key: list[object] = []
        self.parts: list[Layer | Block] = []  # these line up where the keys are equal
        self.applied: dict[str, list[Code]] = defaultdict(list)  # each `self.child(x)`
        self.numbers: dict[Value, int] = {}
        for method in module.methods.values():
            if not members.is_ready_made(method):
                params = method.params[1:]
                names = [] if method.is_traced else [param.name for param in params]
                types = [param.type for param in params]
                self.key += [method.name, names, types, repr(method.defaults)]
                self.block(method.body)

    def block(self, block: Block) -> None:
        self.add_all(block.params)
        for layer in block.layers:
            child = _applied_child(layer.code)
            if child:
                self.applied[child].append(layer.code)
            elif layer.code.trees:
                self.parts.append(layer)
            if child in self.absent:
                result, given = (slot.content for slot in layer.code.slots)
                self.numbers[result] = self.numbers[given]
            else:
                self.add(layer.code)
            if layer.blocks or layer.kernel in (ENTER, EXIT):
                self.key.append(layer.kernel)
                self.add_all(layer.outputs)
                for inner in layer.blocks:
                    self.block(inner)
        self.parts.append(block)
        self.key.append(block.exit)
        self.add(block.code)

    def add(self, code: Code) -> None:
        self.key += map(ast.dump, code.trees)
        self.add_all([slot.content for slot in code.slots])

    def add_all(self, contents: list[Any]) -> None:
        for item in contents:
            if isinstance(item, Value):
                self.key.append(self.numbers.setdefault(item, len(self.key)))
            elif isinstance(item, Layer):
                self.key.append(str(item.schema))
            else:
                self.key.append(item if isinstance(item, _NAMED) else None)


def _applied_child(code: Code) -> str:
    """The child's name in `y = self.child(x)`."""
    match code.trees:
        case [ast.Assign([Slot()], ast.Call(callee, [Slot(content=Value())], []))]:
            if (
                isinstance(callee, ast.Attribute)
                and getattr(callee.value, "id", "") == "self"
            ):
                return callee.attr
    return ""


def _read_literals_from_attributes(
    shared: LayerClass, shapes: list[_Shape], members: Members
) -> None:
    """Places whose literals differ in the same way read the same attribute."""
    places = defaultdict(list)
    for parts in zip(*(shape.parts for shape in shapes)):
        parts[0].code.effect = max(part.code.effect for part in parts)
        for slots in zip(*(part.code.slots for part in parts)):
            if not isinstance(slots[0].content, _NAMED):
                column = tuple(repr(slot.content) for slot in slots)
                if len(set(column)) > 1:
                    places[column].append((parts, slots))
    first = shared.instances[0]
    names, methods = members.names(first), map(members.method, first.methods.values())
    namespace = Namespace([*LAYER_NAMES, *names, *names.values(), *methods])
    for found in places.values():
        wanted = filter(None, (setting_name(*place) for place in found))
        name = namespace.take(next(wanted, "constant"))
        shared.settings.append(name)
        for module, slot in zip(shared.instances, found[0][1]):
            module.attributes[name] = slot.content
        for _, (slot, *_) in found:
            slot.content = Member((name,), type_of(slot.content), slot.content)


def _allow_for_other_children(shapes: list[_Shape]) -> None:
    """A child may be harmless in one instance, write in another, and lack in a third."""
    for child, codes in shapes[0].applied.items():
        calls = [shape.applied[child] for shape in shapes]
        effect = max(code.effect for found in calls for code in found)
        for code in codes:
            code.effect, call = effect, code.trees[0].value
            if not all(calls):
                code.trees[0].value = choose(
                    is_none(call.func), call.args[0], call
                ).node


def _in_order(groups: list[LayerClass]) -> list[LayerClass]:
    """A class that would have to build itself is split by how deep it nests."""
    while True:
        group_of = {module: group for group in groups for module in group.instances}
        needs = {
            group: [g for m in group.instances for g in _built(m, group_of)]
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
        ordered: dict[LayerClass, None] = {}
        for group in groups:
            _after_needs(group, needs, ordered)
        return list(ordered)


def _after_needs(
    group: LayerClass,
    needs: dict[LayerClass, list[LayerClass]],
    ordered: dict[LayerClass, None],
) -> None:
    if group not in ordered:
        for needed in needs[group]:
            _after_needs(needed, needs, ordered)
        ordered[group] = None


def _built(module: Module, group_of: dict[Module, LayerClass]) -> Iterator[LayerClass]:
    for child in module.children.values():
        yield from [group_of[child]] if child in group_of else _built(child, group_of)


def _height(module: Module) -> int:
    return 1 + max(map(_height, module.children.values()), default=0)


def _by_height(group: LayerClass) -> list[LayerClass]:
    parts: dict[object, list[Module]] = defaultdict(list)
    for module in group.instances:
        parts[(_height(module), *module.children)].append(module)
    return [LayerClass(instances) for instances in parts.values()]
