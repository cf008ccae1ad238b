"""A layer is treated as in the other instances of its class, so that they share code."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from x2gen.ir.graph import Const, Function, Layer
from x2gen.ir.program import Module


def peers(
    functions: Iterable[Function],
    is_wanted: Callable[[Layer], object],
    likeness: Callable[[Layer], Hashable] = id,
) -> list[list[tuple[Function, Layer]]]:
    """The wanted layers, grouped by their place in a class. Like ones have one place."""
    alike: dict[object, list[tuple[Function, Layer]]] = defaultdict(list)
    for function in functions:
        owner = function.owner
        is_shared = isinstance(owner, Module) and not owner.stock
        shared = (owner.type.name, function.name) if is_shared else function
        places: dict[str, dict[Hashable, int]] = defaultdict(dict)
        for layer in filter(is_wanted, function.body.walk()):
            seen = places[layer.kernel]
            place = seen.setdefault(likeness(layer), len(seen))
            alike[shared, layer.kernel, place].append((function, layer))
    return list(alike.values())


def by_line(layer: Layer) -> Hashable:
    """The same for each round of a loop that was unrolled, and should roll up again."""
    constants = (arg for arg in layer.args if isinstance(arg, Const))
    return layer if layer.library else (layer.source, *constants)
