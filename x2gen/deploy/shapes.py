"""The sizes at which an export is checked. The first option that dygraph takes counts."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from x2gen.harness.spec import TensorSpec, names_in, size_of

Shapes = dict[str, tuple[int, ...]]  # by input
# For a free axis that is not the first. The small ones would not suit an image.
_LENGTHS = (8, 16, 64, 512, 1024, 4096, 16000, 5, 3)
_SIDES = (64, 96, 128, 160, 224, 256, 32, 512)
_MAX_ELEMENTS = 2**24
_Axis = tuple[str, int]
_Naming = dict[_Axis, str]  # the sum of names that each free axis is


@dataclass
class NamedSizes:
    specs: dict[str, TensorSpec]

    def first(self, known: Shapes) -> list[Shapes]:
        """Those of examples or of real inputs are `known`."""
        naming = self._naming(lambda _, axis: "length" if axis else "batch")
        return _once(shapes | known for shapes in self._usual(naming, [2]))

    def other(self, first: Shapes) -> list[Shapes]:
        """Every free axis has another size."""
        namings = self._namings(first)[::-1]
        options = [
            *(s for naming in namings[:2] for s in self._usual(naming, [1, 3])),
            *self._changed(first, namings[:1], lambda size, _: 2 * size),
        ]
        return _once(
            shapes
            for shapes in options
            if all(shapes[n][axis] != first[n][axis] for n, axis in namings[0])
        )

    def uneven(self, first: Shapes) -> list[Shapes]:
        """Odd and unequal, or as near to that as the model lets them be."""
        changes: list[Callable[[int, int], int]] = [
            lambda size, n: size + 1 + size % 2 + 6 * n,
            lambda size, n: max(size - 1 - size % 2 - 2 * n, 1),
            lambda size, n: size + (n * (size // 2) if n else 1),
            lambda size, n: size + (n == 0),
        ]
        namings = self._namings(first)
        options = (
            s for change in changes for s in self._changed(first, namings, change)
        )
        return _once(shapes for shapes in options if shapes != first)

    def _naming(self, name: Callable[[str, int], str]) -> _Naming:
        """The user's names stand."""
        return {
            (slot, axis): spec.names and spec.names[axis] or name(slot, axis)
            for slot, spec in self.specs.items()
            for axis, size in enumerate(spec.shape)
            if size is None
        }

    def _namings(self, first: Shapes) -> list[_Naming]:
        """From the fewest ties to the most. Sizes that are equal may have to be."""
        lengths = {first[n][axis] for n, axis in self._naming(lambda *_: "") if axis}
        slots = list(first)
        sums = {a + b: f"={a}+={b}" for a, b in itertools.combinations(lengths, 2)}
        return [
            self._naming(
                lambda n, a: f"{slots.index(n)}:{a}" if a else f"{first[n][a]}.0"
            ),
            self._naming(lambda n, a: f"{first[n][a]}.{a}"),
            self._naming(lambda n, a: f"={first[n][a]}"),
            self._naming(lambda n, a: a and sums.get(first[n][a]) or f"={first[n][a]}"),
        ]

    def _usual(self, naming: _Naming, batches: list[int]) -> Iterator[Shapes]:
        """Last come those where a first axis is no batch."""
        is_image = any(None in spec.shape[3:] for spec in self.specs.values())
        usual = _SIDES if is_image else _LENGTHS
        leading = {text for (_, axis), text in naming.items() if not axis}
        names = [name for text in naming.values() for name in names_in(text)]
        for batch, length in [*itertools.product(batches, usual), *zip(usual, usual)]:
            shapes = self._sized(
                naming, {n: batch if n in leading else length for n in names}
            )
            if length < 100 or max(map(math.prod, shapes.values())) <= _MAX_ELEMENTS:
                yield shapes

    def _changed(
        self, first: Shapes, namings: list[_Naming], change: Callable[[int, int], int]
    ) -> Iterator[Shapes]:
        """`change` gets each name's size at first, and its number."""
        for naming in namings:
            sizes: dict[str, int] = {}
            for (slot, axis), text in sorted(naming.items(), key=lambda p: "+" in p[1]):
                for name in names_in(text):
                    sizes.setdefault(name, first[slot][axis] // len(text.split("+")))
            numbered = enumerate(sizes.items())
            yield self._sized(naming, {k: change(v, n) for n, (k, v) in numbered})

    def _sized(self, naming: _Naming, sizes: dict[str, int]) -> Shapes:
        return {
            slot: tuple(
                size_of(naming[slot, axis], sizes) if size is None else size
                for axis, size in enumerate(spec.shape)
            )
            for slot, spec in self.specs.items()
        }


def _once(options: Iterable[Shapes]) -> list[Shapes]:
    return list({tuple(shapes.values()): shapes for shapes in options}.values())
