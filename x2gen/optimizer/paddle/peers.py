"""A layer is treated as in the other instances of its class, so that they share code."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from operator import attrgetter

from x2gen.ir.graph import Const, Function, Layer
from x2gen.ir.program import Module


def peers(
    functions: Iterable[Function],
    is_wanted: Callable[[Layer], object],
    likeness: Callable[[Layer], Hashable] = id,
    kind: Callable[[Layer], Hashable] = attrgetter("kernel"),
) -> list[list[tuple[Function, Layer]]]:
    """The wanted layers, grouped by their place among those of a kind in a class.

    Like ones have one place.
    """
    alike: dict[object, list[tuple[Function, Layer]]] = defaultdict(list)
    for function in functions:
        owner = function.owner
        is_shared = isinstance(owner, Module) and not owner.stock
        shared = (owner.type.name, function.name) if is_shared else function
        places: dict[Hashable, dict[Hashable, int]] = defaultdict(dict)
        for layer in filter(is_wanted, function.body.walk()):
            seen = places[own := kind(layer)]
            place = seen.setdefault(likeness(layer), len(seen))
            alike[shared, own, place].append((function, layer))
    return list(alike.values())


def by_line(layer: Layer) -> Hashable:
    """The same for each round of a loop that was unrolled, and should roll up again."""
    constants = (arg for arg in layer.args if isinstance(arg, Const))
    return layer if layer.library else (layer.source, *constants)
