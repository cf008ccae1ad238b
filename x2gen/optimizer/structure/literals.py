"""A literal in which the instances of a class differ, or that is a size, becomes an attribute."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from x2gen.emitters.members import Members
from x2gen.emitters.namespace import LAYER_NAMES, Namespace
from x2gen.ir.code import Slot
from x2gen.ir.graph import Block, Layer, Member
from x2gen.ir.program import LayerClass, Module
from x2gen.ir.sizes import varies
from x2gen.ir.types import type_of
from x2gen.optimizer.structure.setting_names import setting_name


@dataclass
class Place:
    """A literal in the code of a class, and its value in each instance that gets there."""

    slot: Slot
    values: dict[Module, Any]
    parts: list[Layer | Block]  # that hold it, in the same order
    name: str = ""

    @property
    def wanted(self) -> str:
        slots = [self.slot, *map(Slot, list(self.values.values())[1:])]
        return self.name or (setting_name(self.parts, slots) if self.parts else "")


def read_from_attributes(
    shared: LayerClass, places: list[Place], members: Members
) -> None:
    """Places whose literals differ in the same way read the same attribute."""
    alike: dict[frozenset[tuple[Module, str]], list[Place]] = {}
    for place in sorted(places, key=lambda place: -len(place.values)):
        column = frozenset((m, repr(value)) for m, value in place.values.items())
        if len({text for _, text in column}) > 1 or varies(place.slot.content):
            if len(column) < len(shared.instances):
                column = next((known for known in alike if column <= known), column)
            alike.setdefault(column, []).append(place)
    first = shared.instances[0]
    names = [
        name for m in shared.instances for p in members.names(m).items() for name in p
    ]
    methods = map(members.method, first.methods.values())
    namespace = Namespace([*LAYER_NAMES, *names, *methods])
    for found in alike.values():
        wanted = filter(None, (place.name or place.wanted for place in found))
        name = namespace.take(next(wanted, "constant"))
        shared.settings.append(name)
        for module in shared.instances:
            module.attributes[name] = found[0].values.get(module)
        for slot in (place.slot for place in found):
            slot.content = Member((name,), type_of(slot.content), slot.content)
