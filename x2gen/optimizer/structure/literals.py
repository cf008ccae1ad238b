"""A literal in which the instances of a class differ, or that is a size, becomes an attribute."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain
from typing import Any

from x2gen.emitters.members import Members
from x2gen.emitters.namespace import LAYER_NAMES, Namespace
from x2gen.ir.code import Slot
from x2gen.ir.graph import Block, Layer, Member
from x2gen.ir.program import LayerClass
from x2gen.ir.sizes import varies
from x2gen.ir.types import type_of
from x2gen.optimizer.structure.setting_names import setting_name, source_name

_SHAPES = ("shape", "size", "split_sizes")


@dataclass(eq=False)
class Place:
    """A literal in the code of a class, and its value in each instance that gets there."""

    slot: Slot
    values: dict[Any, Any]
    parts: list[Layer | Block]  # that hold it, in the same order
    name: str = ""

    @property
    def wanted(self) -> str:
        slots = [self.slot, *map(Slot, list(self.values.values())[1:])]
        return self.name or (setting_name(self.parts, slots) if self.parts else "")


def differing(places: list[Place], with_sizes: bool = False) -> list[list[Place]]:
    """Those whose literals differ, grouped by how they do."""
    alike: dict[frozenset[tuple[Any, str]], list[Place]] = {}
    most = max((len(place.values) for place in places), default=0)
    for place in sorted(places, key=lambda place: -len(place.values)):
        column = frozenset((m, repr(value)) for m, value in place.values.items())
        is_size = with_sizes and varies(place.slot.content)
        if is_size or len({text for _, text in column}) > 1:
            if len(column) < most:
                column = next((known for known in alike if column <= known), column)
            alike.setdefault(column, []).append(place)
    return list(alike.values())


def read_from_attributes(
    shared: LayerClass, places: list[Place], members: Members
) -> None:
    """Places whose literals differ in the same way read the same attribute."""
    first = shared.instances[0]
    names = [
        name for m in shared.instances for p in members.names(m).items() for name in p
    ]
    methods = map(members.method, first.methods.values())
    namespace = Namespace([*LAYER_NAMES, *names, *methods])
    lists = _itemised(places)
    places = [place for place in places if place not in lists]
    for found in differing([*places, *chain(*lists.values())], with_sizes=True):
        wanted = filter(None, (place.name or place.wanted for place in found))
        name = namespace.take(source_name(found[0].values) or next(wanted, "constant"))
        shared.settings.append(name)
        for module in shared.instances:
            module.attributes[name] = found[0].values.get(module)
        for slot in (place.slot for place in found):
            slot.content = Member((name,), type_of(slot.content), slot.content)
    for place, items in lists.items():
        place.slot.content = [item.slot.content for item in items]


def _itemised(places: list[Place]) -> dict[Place, list[Place]]:
    """A shape such as `[-1, width, 8]` stays in sight, with a name for what differs."""
    found = {}
    for place in places:
        lists = list(place.values.values())
        if any(type(own) is not list or {*map(type, own)} != {int} for own in lists):
            continue
        is_alike = len({*map(len, lists)}) == 1 and len({*map(repr, lists)}) > 1
        if is_alike and place.wanted in _SHAPES:
            columns = (dict(zip(place.values, column)) for column in zip(*lists))
            slots = map(Slot, place.slot.content)
            found[place] = [Place(s, c, [], "size") for s, c in zip(slots, columns)]
    return found
