"""Sets as bit masks. A long function has thousands of large sets that hardly differ."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Set
from typing import Any, TypeVar

Item = TypeVar("Item", bound=Hashable)


class Bits(Set[Item]):
    """`Bits()` is empty, and starts a family. Only sets of one family combine."""

    __slots__ = ("_items", "_mask", "_places")

    def __init__(self, kin: Bits[Item] | None = None, mask: int = 0) -> None:
        self._mask = mask
        self._items: list[Item] = [] if kin is None else kin._items
        self._places: dict[Item, int] = {} if kin is None else kin._places

    def only(self, items: Iterable[Item]) -> Bits[Item]:
        """The set of these items, in this one's family."""
        mask = 0
        for item in items:
            place = self._places.setdefault(item, len(self._items))
            if place == len(self._items):
                self._items.append(item)
            mask |= 1 << place
        return Bits(self, mask)

    def __or__(self, other: Any) -> Bits[Item]:
        if not (self._mask and other._mask):
            return self if self._mask else other
        return Bits(self, self._mask | other._mask)

    def __and__(self, other: Any) -> Bits[Item]:
        mask = self._mask & other._mask
        return self if mask == self._mask else Bits(self, mask)

    def __sub__(self, other: Any) -> Bits[Item]:
        mask = self._mask & ~other._mask
        return self if mask == self._mask else Bits(self, mask)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Bits):
            return self._mask == other._mask
        return super().__eq__(other)

    def __bool__(self) -> bool:
        return bool(self._mask)

    def __len__(self) -> int:
        return self._mask.bit_count()

    def __contains__(self, item: Any) -> bool:
        return item in self._places and bool(self._mask >> self._places[item] & 1)

    def __iter__(self) -> Iterator[Item]:
        mask = self._mask
        while mask:
            place = mask.bit_length() - 1
            mask ^= 1 << place
            yield self._items[place]
