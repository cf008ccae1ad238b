"""Give one class to the instances whose code differs only in literals, or in a few
statements."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any

from x2gen.emitters.members import Members
from x2gen.ir.code import Code
from x2gen.ir.graph import ENTER, EXIT, Block, Function, Layer, Value
from x2gen.ir.program import LayerClass, Module, Program, Record, held_tensors
from x2gen.ir.types import Type
from x2gen.ir.weights import Weight
from x2gen.optimizer.structure.literals import Place, read_from_attributes
from x2gen.optimizer.structure.variants.choosing import Variants, covers
from x2gen.optimizer.structure.variants.facts import spell_alike
from x2gen.optimizer.structure.variants.trees import Unlike

_NAMED = Value | Function | Type | Layer  # any other content of a slot is a literal


def share_classes(program: Program) -> None:
    members = Members(program)
    modules = [m for m in _children_first(program.root) if members.has_class(m)]
    merger = Variants(program, members, _nesting_types(modules))
    alike: dict[object, list[Module]] = defaultdict(list)
    for module in sorted(modules, key=lambda module: -len(members.names(module))):
        alike[_outline(module, members)].append(module)
    classes: list[LayerClass] = []
    places: dict[Module, list[Place]] = {}  # by the instance whose code is written
    for kin in sorted(alike.values(), key=lambda kin: max(map(_height, kin))):
        for module in kin:
            with suppress(Unlike):
                merger.merge_calls(module)
        variants = _variants(kin, members)
        if variants[1:] and not (program.problems or program.allows_missing):
            unmerged = [m for m in kin if merger.merged.isdisjoint(m.methods.values())]
            spell_alike(program, members, unmerged, lambda m: _Shape(m, members).key)
            variants = _variants(kin, members)
        for group in merger.grouped(variants):
            instances = [module for variant in group for module in variant]
            with suppress(Unlike):
                if group[1:]:
                    places[instances[0]], group = merger.merge(instances), [instances]
            classes += map(LayerClass, group)
    merger.finish()
    position = {module: index for index, module in enumerate(modules)}
    classes.sort(key=lambda shared: min(map(position.__getitem__, shared.instances)))
    program.classes = _in_order(classes, members)
    for shared in program.classes:
        first = shared.instances[0]
        absent = {key: None for module in shared.instances for key in module.attributes}
        for module in shared.instances:
            module.attributes = absent | module.attributes
        found = places[first] if first in places else _places(shared, members)
        read_from_attributes(shared, found, members)


def _variants(kin: list[Module], members: Members) -> list[list[Module]]:
    """The first of each has all the children and attributes that any has."""
    variants: list[list[Module]] = []
    shapes = {module: _Shape(module, members) for module in kin} if kin[1:] else {}
    for module in kin:
        for variant in variants:
            first = variant[0]
            if shapes[first].key == shapes[module].key and covers(
                first, module, members
            ):
                variant.append(module)
                break
        else:
            variants.append([module])
    return variants


def _nesting_types(modules: list[Module]) -> set[str]:
    """Those whose one class might have to build itself."""
    inside: dict[str, set[str]] = {module.type.name: set() for module in modules}
    for module in modules:
        held = (inner.type.name for inner in list(module.walk())[1:])
        inside[module.type.name].update(inside.keys() & held)
    for through, further in inside.items():
        for reached in inside.values():
            reached |= further if through in reached else set()
    return {name for name, reached in inside.items() if name in reached}


def _children_first(module: Module) -> Iterator[Module]:
    for child in module.children.values():
        yield from _children_first(child)
    yield module


def _outline(module: Module, members: Members) -> object:
    """What instances must have in common, their code and members aside."""
    # Constructors refer to held tensors by name, so these cannot be passed in.
    keys_of = {weight: key for key, weight in reversed(module.weights.items())}
    holders = [
        (key, _spelled(value, keys_of))
        for key, value in module.attributes.items()
        if any(held_tensors(value))
    ]
    container = members.container(module)
    keys = list(module.children) if container and not module.is_list else None
    is_chain = members.inherits_forward(module)
    return repr((module.type.name, not module.path, holders, container, keys, is_chain))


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
    """An instance's code without its literals."""

    def __init__(self, module: Module, members: Members) -> None:
        self.key: list[object] = []
        self.parts: list[Layer | Block] = []  # these line up where the keys are equal
        self.numbers: dict[Value, int] = {}
        for method in module.methods.values():
            if not members.is_ready_made(method):
                params = method.params[1:]
                takes_keywords = method.defaults or method.keyword_only
                names = [param.name for param in params] if takes_keywords else []
                types = [param.type for param in params]
                self.key += [method.name, names, types, repr(method.defaults)]
                self.block(method.body)

    def block(self, block: Block) -> None:
        self.add_all(block.params)
        for layer in block.layers:
            if layer.code.trees:
                self.parts.append(layer)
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
        self.key += map(_form, code.trees)
        self.add_all([slot.content for slot in code.slots])

    def add_all(self, contents: list[Any]) -> None:
        for item in contents:
            if isinstance(item, Value):
                self.key.append(self.numbers.setdefault(item, len(self.key)))
            elif isinstance(item, Layer):
                self.key.append(str(item.schema))
            else:
                self.key.append(item if isinstance(item, _NAMED) else None)


def _form(tree: Any) -> object:
    """As `ast.dump`, which takes four times as long."""
    if type(tree) is list:
        return [_form(item) for item in tree]
    if isinstance(tree, ast.AST):
        return type(tree), [_form(getattr(tree, name, None)) for name in tree._fields]
    return tree


def _places(shared: LayerClass, members: Members) -> list[Place]:
    """A call may be harmless in one instance and write in another, so it gets the worst."""
    places = []
    for parts in zip(*(_Shape(module, members).parts for module in shared.instances)):
        parts[0].code.effect = max(part.code.effect for part in parts)
        for slots in zip(*(part.code.slots for part in parts)):
            if not isinstance(slots[0].content, _NAMED):
                values = {m: slot.content for m, slot in zip(shared.instances, slots)}
                places.append(Place(slots[0], values, list(parts)))
    return places


def _in_order(groups: list[LayerClass], members: Members) -> list[LayerClass]:
    """A class that would have to build itself is split by how deep it nests."""
    while True:
        group_of = {module: group for group in groups for module in group.instances}
        needs = {group: _needed(group, group_of, members) for group in groups}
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


def _needed(
    group: LayerClass, group_of: dict[Module, LayerClass], members: Members
) -> list[LayerClass]:
    """One child of its own class, as an hourglass has, is given to its constructor."""
    needed = []
    for module in group.instances:
        built = list(_built(module, group_of))
        own = [c for c in module.children.values() if group_of.get(c) is group]
        if len(own) == 1 and not members.container(module):
            built.remove(group)
        needed += built
    return needed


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
