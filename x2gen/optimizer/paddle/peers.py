"""A layer is treated as in the other instances of its class, so that they share code."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from x2gen.ir.graph import Function, Layer
from x2gen.ir.program import Module


def peers(
    functions: Iterable[Function], is_wanted: Callable[[Layer], object]
) -> list[list[tuple[Function, Layer]]]:
    """The wanted layers, grouped by their place in a class."""
    alike: dict[object, list[tuple[Function, Layer]]] = defaultdict(list)
    for function in functions:
        owner, counts = function.owner, Counter[str]()
        is_shared = isinstance(owner, Module) and not owner.stock
        place = (owner.type.name, function.name) if is_shared else function
        for layer in filter(is_wanted, function.body.walk()):
            counts[layer.kernel] += 1
            alike[place, layer.kernel, counts[layer.kernel]].append((function, layer))
    return list(alike.values())
