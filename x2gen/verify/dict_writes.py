"""InputNeeds, without the keys that a model puts into its own dict argument."""

from __future__ import annotations

from typing import Any

from x2gen.ir.graph import Function, Layer
from x2gen.verify.demands import InputNeeds, _Known, _merged, _Walk
from x2gen.verify.given import arguments_of


def find_demands(method: Function) -> InputNeeds:
    walk = _WalkWithWrites()
    slots = [_Known(None, {(n,): t}) for n, t in arguments_of(method).items()]
    walk.call(method, [_Known(method.owner), *slots])
    # What it looks for and then writes, it computes if it is not given.
    for slot, key in walk.optional.intersection(walk.written):
        walk.demands.keys[slot] = [k for k in walk.demands.keys[slot] if k != key]
    return walk.demands


class _WalkWithWrites(_Walk):
    def __init__(self) -> None:
        super().__init__()
        self.written: dict[Any, _Known] = {}  # by the dict's slot and the key
        self.optional: set[Any] = set()  # those that are looked for before any read

    def layer(self, layer: Layer, args: list[_Known]) -> list[_Known]:
        key = args[1].constant if args[1:] else None
        if not (isinstance(key, str | int) and layer.args[0].type.kind == "dict"):
            return super().layer(layer, args)
        items = [(s, key) for s, type_ in args[0].slots.items() if type_.kind == "dict"]
        if items and layer.kernel == "aten::_set_item":
            for item in items:
                self.written[item] = _merged(
                    [self.written.get(item, _Known()), args[2]]
                )
            return []
        if layer.kernel == "aten::__contains__":
            self.optional |= {i for i in items if key not in self.demands.keys[i[0]]}
        elif stored := [self.written[item] for item in items if item in self.written]:
            return [_merged(stored)]
        return super().layer(layer, args)
