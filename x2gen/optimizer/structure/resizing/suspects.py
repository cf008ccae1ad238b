"""Pin the sizes from which the source may have computed a number in the code.

A file holds `0.125`, and not `head_size ** -0.5`. So a number is compared with the sizes
around it. One that is neither round nor explained by a size may come from any of them.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

from x2gen.emitters.rules.proportions import Size, product
from x2gen.emitters.rules.sizing import SizeFacts
from x2gen.ir.program import Module

_GELU = 0.044715  # which comes with a half
_WELL_KNOWN = (
    *(math.pi * factor for factor in (1, 2, 0.5, 1 / 180)),
    *(math.sqrt(square) for square in (2, math.pi, 2 / math.pi, 2 * math.pi)),
    *(math.log(2 * math.pi) * factor for factor in (1, 0.5)),
    *(math.e, math.log(2), math.log(10), math.log(10000), 1 / 3, 2 / 3),
)


def pin_suspects(root: Module, found: SizeFacts, depths: dict[Module, Size]) -> None:
    numbers: dict[Module, set[tuple[float, bool]]] = defaultdict(set)
    for module, value in found.constants:
        if 1e-30 < abs(value) < 1e18 and abs(value) != 1:
            numbers[module].add((abs(value), type(value) is float))
    tensors = found.tensors_by_module()
    for module, values in numbers.items():
        if any(_close(value, _GELU) for value, _ in values):
            values -= {(0.5, True)}
        around = [size for dims in tensors.get(module, ()) for size in dims.sizes]
        around += _weight_sizes(_with_weights(root, module), found)
        around += (size for held, size in depths.items() if _are_nested(held, module))
        by_value = defaultdict(list)
        for size in around:
            by_value[size.value or 1].append(size)
        by_value.pop(1, None)
        suspects = (_suspects(*number, list(by_value)) for number in sorted(values))
        for suspect in dict.fromkeys(size for sizes in suspects for size in sizes):
            found.pinned += by_value[suspect]


def _with_weights(root: Module, module: Module) -> Module:
    """A module without weights was told its sizes by the one that built it."""
    while module.path and not any(inner.weights for inner in module.walk()):
        module = root.descend(module.path[:-1])
    return module


def _weight_sizes(module: Module, found: SizeFacts) -> Iterator[Size]:
    for weight in (w for inner in module.walk() for w in inner.weights.values()):
        sizes = found.of_weight(weight).sizes
        yield from (*sizes, product(sizes[1:]))  # with its fan-in


def _are_nested(a: Module, b: Module) -> bool:
    return all(x == y for x, y in zip(a.path, b.path))


def _close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-6)


def _suspects(number: float, is_float: bool, sizes: list[int]) -> list[int]:
    large = max(number, 1 / number)
    roots = [n for n in sizes if is_float and _close(large * large, n)]
    if roots and large > 2:
        return roots
    is_power_of_ten = _close(large, 10 ** round(math.log10(large)))
    if is_power_of_ten and number < 1e-3:  # an epsilon
        return []
    near = [large, large * large] if is_float and not is_power_of_ten else [large]
    near += [n * factor for n in near if n >= 8 for factor in (2, 0.5)]
    near += [large + step for step in (1, -1) if large >= 15]
    is_known = any(_close(large, max(n, 1 / n)) for n in _WELL_KNOWN)
    if is_known or _has_few_digits(number):
        return [n for n in sizes if any(_close(n, other) for other in near)]
    return sizes


def _has_few_digits(number: float) -> bool:
    """As a person types it, or its inverse; also after rounding to float32."""
    return number % 1 == 0 or any(
        math.isclose(n, float(f"{n:.5g}"), rel_tol=1e-7) for n in (number, 1 / number)
    )
