"""Lists whose items know of their holder, so that a pass can edit them as any list."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import is_
from typing import Any


class Linked(list):
    """Tells its items when they enter and leave. A subclass says how."""

    __slots__ = ("holder",)
    holder: Any

    def link(self, items: Sequence[Any]) -> None:
        raise NotImplementedError

    def unlink(self, items: Sequence[Any]) -> None:
        raise NotImplementedError

    def __setitem__(self, place: Any, given: Any) -> None:
        if not isinstance(place, slice):
            place, given = slice(place, place + 1 or None), [given]
        given = list(given)
        self.unlink(self[place])
        super().__setitem__(place, given)
        self.link(given)

    def __delitem__(self, place: Any) -> None:
        self.unlink(self[place] if isinstance(place, slice) else [self[place]])
        super().__delitem__(place)

    def __iadd__(self, items: Iterable[Any]) -> Any:  # type: ignore[misc]
        self.extend(items)
        return self

    def append(self, item: Any) -> None:
        super().append(item)
        self.link((item,))

    def extend(self, items: Iterable[Any]) -> None:
        self[len(self) :] = items

    def insert(self, index: Any, item: Any) -> None:
        self[index:index] = [item]

    def pop(self, index: Any = -1) -> Any:
        item = self[index]
        del self[index]
        return item

    def remove(self, item: Any) -> None:
        del self[self.index(item)]

    def clear(self) -> None:
        del self[:]


class Children(Linked):
    """Layers of a block, or blocks of a layer. Each has one `parent`: the latest."""

    __slots__ = ()

    def link(self, items: Sequence[Any]) -> None:
        for item in items:
            item.parent = self.holder

    def unlink(self, items: Sequence[Any]) -> None:
        for item in items:
            if item.parent is self.holder:
                item.parent = None


class Reads(Linked):
    """Arguments of a layer, or results of a block. Values count their `readers`."""

    __slots__ = ()

    def link(self, items: Sequence[Any]) -> None:
        for item in items:
            if (readers := item.readers) is not None:
                readers[self.holder] = readers.get(self.holder, 0) + 1

    def unlink(self, items: Sequence[Any]) -> None:
        for item in items:
            if (readers := item.readers) is not None:
                readers[self.holder] -= 1
                if not readers[self.holder]:
                    del readers[self.holder]


class LinkedField:
    """Makes a `Linked` list of what is assigned. With no `__get__`, reading is free."""

    def __init__(self, name: str, kind: type[Linked]) -> None:
        self.name, self.kind = name, kind

    def __set__(self, holder: Any, items: Sequence[Any]) -> None:
        fields = holder.__dict__
        if old := fields.get(self.name):
            is_same = len(old) == len(items) and all(map(is_, old, items))
            if is_same and self.kind is Reads:  # children may have been lent out
                return
            old.unlink(old)
        new = fields[self.name] = self.kind(items)
        new.holder = holder
        if new:
            new.link(new)


class LinkedChild:
    """Makes the holder the `parent` of what is assigned."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __set__(self, holder: Any, child: Any) -> None:
        holder.__dict__[self.name], child.parent = child, holder
