"""What a size rule is shown of one call, and what it can say about it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from x2gen.emitters.rules.proportions import ONE, Equations, Size
from x2gen.ir.graph import Layer, Member, function_of
from x2gen.ir.program import Module
from x2gen.ir.weights import Weight


@dataclass(frozen=True, slots=True)
class Dims:
    """The sizes of a tensor."""

    sizes: tuple[Size, ...]
    is_open: bool = False  # more axes may come before these, and none of them varies
    is_given: bool = False  # it holds the values of an input of the model

    def axis(self, index: int) -> int:
        """As a place in `sizes`."""
        if self.is_open and not -len(self.sizes) <= index < 0:
            raise Untraceable
        if not -len(self.sizes) <= index < len(self.sizes):
            raise Mismatch
        return index % len(self.sizes)

    def __getitem__(self, index: int) -> Size:
        return self.sizes[self.axis(index)]

    def spliced(self, index: int, *sizes: Size) -> Dims:
        """With `sizes` in place of one axis."""
        place = self.axis(index)
        return self.resized(*self.sizes[:place], *sizes, *self.sizes[place + 1 :])

    def resized(self, *sizes: Size) -> Dims:
        return Dims(sizes, self.is_open)


@dataclass(frozen=True, slots=True)
class Numeral:
    """A number in the code or in an attribute. With a `site`, it can be rewritten."""

    value: Any
    site: Hashable = None  # a layer, an argument's place and an item's; or an attribute
    is_attribute: bool = False
    # The layer that has it as an operand, or the name of the attribute that holds it.
    origin: Layer | str = field(default="", compare=False)


@dataclass(frozen=True, slots=True)
class UsedNumber:
    """One that the source may have computed from a size."""

    numeral: Numeral
    user: Layer | None = None
    argument: str = ""
    gives: Size | None = None  # a size that decides it, and that weights may fix
    cuts: Size | None = None  # the axis that it indexes or divides


@dataclass
class Unseen:
    """A value that is not followed. Once it is used, its `parts` must not vary."""

    parts: list[Any] = field(default_factory=list, compare=False)


# A `Dims`, `Size`, `Numeral` or `Unseen`; a tuple or a dict of these; None for nothing.
Sizes = Any


class Untraceable(Exception):
    """The rule cannot follow this call, so all its sizes are pinned."""


class Mismatch(Untraceable):
    """PyTorch would raise: an input of the model has another rank than was tried."""


@dataclass
class SizeFacts:
    """All that the code says about sizes."""

    equations: Equations = field(default_factory=Equations)
    pinned: list[Sizes] = field(default_factory=list)
    weights: dict[Weight, Dims] = field(default_factory=dict)
    numerals: dict[Hashable, Size] = field(default_factory=dict)  # by site
    holders: list[tuple[Size, Module]] = field(default_factory=list)  # of numerals
    read: set[Weight] = field(default_factory=set)  # by some code
    axes: dict[Weight, tuple[str, ...]] = field(default_factory=dict)  # their names
    sums: list[tuple[Size, list[Size]]] = field(default_factory=list)
    splits: list[list[Size]] = field(default_factory=list)  # the factors of one axis
    splitters: list[Module] = field(default_factory=list)  # where each is made
    values: dict[int, int] = field(default_factory=dict)  # that a free size must have
    picks: list[tuple[Size, int]] = field(default_factory=list)  # constant indices
    roles: list[tuple[str, Size]] = field(default_factory=list)
    numbers: list[UsedNumber] = field(default_factory=list)
    opaques: list[Size] = field(default_factory=list)
    divisors: dict[tuple[Module, int], Size] = field(default_factory=dict)
    indices: set[tuple[Module, int]] = field(default_factory=set)
    # The size by whose root a layer's operand or result is usually scaled.
    scaled: dict[Layer, Size] = field(default_factory=dict)
    # For an argument, whether its default gives the same; and the size that decides it.
    defaults: list[tuple[Layer, int, bool, Size]] = field(default_factory=list)
    calls: list[tuple[Module, list[Sizes], Sizes]] = field(default_factory=list)
    # The values of the sizes that the source reads into variables, and axes that have one.
    measured: set[int] = field(default_factory=set)
    measurable: list[Size] = field(default_factory=list)
    mismatches: int = 0
    doubts: int = 0  # reshapes that fit only if a free size is a multiple of a width

    def forked(self) -> SizeFacts:
        fields = {name: copy(value) for name, value in vars(self).items()}
        return replace(SizeFacts(**fields), equations=Equations(self.equations.solved))

    def of_weight(self, weight: Weight) -> Dims:
        if weight not in self.weights:
            self.weights[weight] = Dims(tuple(map(Size.new, weight.shape)))
        return self.weights[weight]

    def opaque(self, value: int | None = None) -> Size:
        """A size that no argument changes."""
        self.pinned.append(size := Size.new(value))
        self.opaques.append(size)
        return size

    @cached_property
    def projections(self) -> dict[int, list[tuple[Size, Size]]]:
        """The size that each matrix takes and the one that it gives, by the first."""
        found = defaultdict(list)
        for weight, names in self.axes.items():
            sizes = dict(zip(names, self.weights[weight].sizes))
            if (source := sizes.get("in_features")) and "out_features" in sizes:
                found[source.value or 0].append((source, sizes["out_features"]))
        return found

    def with_role(self, role: str) -> list[Size]:
        found = (size for name, size in self.roles if name == role)
        return [
            (
                size
                if size.value
                else replace(size, value=self.values.get(min(size.powers, default=-1)))
            )
            for size in found
        ]


INPUT, OUTPUT, VOCABULARY = "input", "output", "vocabulary"
HEADS, HEAD_SIZE, WIDTH, DEPTH = "heads", "head size", "width", "depth"
_Key = str | int  # an argument's name or place


class Sizing:
    """One call. The sizes in an argument that the rule does not ask for are pinned."""

    def __init__(
        self, layer: Layer, args: list[Sizes], module: Module, found: SizeFacts
    ) -> None:
        self.layer, self.args, self.module, self.found = layer, args, module, found
        self.asked: set[int] = set()
        self.checked: Dims | None = None  # what the first argument is from now on

    @property
    def is_in_method(self) -> bool:
        function = function_of(self.layer)
        return bool(function and isinstance(function.owner, Module))

    def place(self, key: _Key) -> int | None:
        if isinstance(key, int):
            return key if key < len(self.args) else None
        names = (argument.name for argument in self.layer.schema.arguments)
        return next((n for n, name in enumerate(names) if name == key), None)

    def has(self, key: _Key) -> bool:
        place = self.place(key)
        return place is not None and self.layer.args[place].type.kind != "none"

    def take(self, key: _Key) -> Sizes:
        if (place := self.place(key)) is None:
            raise Untraceable
        self.asked.add(place)
        return self.args[place]

    def setting(self, key: _Key, default: Any = None) -> Any:
        """An argument that must be constant, such as an axis."""
        if not self.has(key):
            return default

        def value(given: Sizes) -> Any:
            if isinstance(given, tuple):
                return list(map(value, given))
            if not isinstance(given, Numeral):
                raise Untraceable
            return given.value

        return value(self.args[self.place(key) or 0])

    def dims(self, key: _Key = 0, least: int = 0) -> Dims:
        """Of a tensor with at least that many axes."""
        return self.as_dims(self.take(key), least)

    def as_dims(self, given: Sizes, least: int = 0) -> Dims:
        if not isinstance(given, Dims):
            self.pin(given)
            given = Dims((), is_open=True)
        if (lack := least - len(given.sizes)) <= 0:
            return given
        if not given.is_open:
            raise Mismatch
        return given.resized(*(self.opaque() for _ in range(lack)), *given.sizes)

    def whole(self, key: _Key = 0, rank: int | None = None) -> Dims:
        """Of a tensor whose rank is known, or must be `rank`."""
        dims = self.dims(key, rank or 0)
        if rank is None and dims.is_open:
            raise Untraceable
        if rank is not None and len(dims.sizes) != rank:
            raise Mismatch
        return replace(dims, is_open=False)

    def weight(self, key: _Key, *names: str) -> Dims:
        """Also names its axes. The last name goes for all that remain."""
        dims, operand = self.whole(key), self.layer.args[self.place(key) or 0]
        if isinstance(operand, Member) and isinstance(operand.target, Weight):
            named = (*names, *names[-1:] * len(dims.sizes))[: len(dims.sizes)]
            self.found.axes.setdefault(operand.target, named)
        return dims

    def size(self, key: _Key) -> Size:
        return self.as_size(self.take(key))

    def sizes(self, key: _Key) -> list[Size]:
        if not isinstance(given := self.take(key), tuple):
            raise Untraceable
        return list(map(self.as_size, given))

    def as_size(self, given: Sizes) -> Size:
        """A literal becomes a variable: the emitter must pass it on as it is."""
        if isinstance(given, Size):
            return given
        if not (isinstance(given, Numeral) and type(given.value) is int):
            self.operand(given)
            return self.opaque()
        if given.value < 2:
            return Size(given.value)
        if given.site is None:
            return self.count(given.value, given)
        if given.site not in self.found.numerals:
            size = self.found.numerals[given.site] = Size.new(given.value)
            self.found.holders.append((size, self.module))
            self.note(given, gives=size)
        return self.found.numerals[given.site]

    def count(self, value: int | None, *given: Sizes, of: Size | None = None) -> Size:
        """A size that stays, and that the numbers `given` decide."""
        self.pin(size := Size.new(value))
        for number in given:
            self.note(number, gives=size, cuts=of)
        return size

    def operand(self, given: Sizes, argument: str = "") -> None:
        """A number that takes part in arithmetic."""
        if isinstance(given, tuple):
            for item in given:
                self.operand(item, argument)
        elif not (isinstance(given, Size) and given.is_measured):
            self.pin(given)
            self.note(given, argument=argument)

    def note(self, given: Sizes, **use: Any) -> None:
        for part in given.parts if isinstance(given, Unseen) else ():
            self.note(part, **use)
        if isinstance(given, Numeral) and type(given.value) in (int, float):
            self.found.numbers.append(UsedNumber(given, self.layer, **use))

    def opaque(self, value: int | None = None) -> Size:
        return self.found.opaque(value)

    def pin(self, *given: Sizes) -> None:
        self.found.pinned += given

    def tie(self, first: Size, *others: Size) -> None:
        """They are in proportion."""
        for other in others:
            self.found.equations.tie(first, other)

    def equal(self, *sizes: Size) -> Size:
        values = {size.value for size in sizes} - {None}
        if len(values) > 1:
            raise Mismatch
        self.tie(*sizes)
        value = next(iter(values), None)
        for size in sizes if value else ():
            if size.value is None and list(size.powers.values()) == [1]:
                self.found.values.setdefault(next(iter(size.powers)), value or 0)
        return Size(value, sizes[0].powers)

    def broadcast(self, *all_dims: Dims) -> Dims:
        if len(all_dims) == 1:
            return all_dims[0].resized(*all_dims[0].sizes)
        sizes = []
        for back in range(max(len(dims.sizes) for dims in all_dims), 0, -1):
            column = [d.sizes[-back] for d in all_dims if len(d.sizes) >= back]
            column = [size for size in column if size.value != 1]
            if any(d.is_open and len(d.sizes) < back for d in all_dims):
                column.append(self.opaque())
            sizes.append(self.equal(*column) if column else ONE)
        return Dims(tuple(sizes), any(dims.is_open for dims in all_dims))

    def split(self, *factors: Size) -> None:
        """One axis becomes these, so each must stay a whole number."""
        self.found.splits.append(list(factors))
        self.found.splitters.append(self.module)

    def pick(self, size: Size, index: Sizes) -> None:
        """One place of an axis."""
        self.pin(size, index)
        if isinstance(index, Numeral):
            # Code that counts up from 0 names the pieces one by one.
            if (self.module, index.value - 1) not in self.found.indices:
                self.note(index, cuts=size)
            self.found.indices.add((self.module, index.value))
        if isinstance(index, Numeral) and size.value:
            self.found.picks.append((size, index.value % size.value))

    def mark(self, role: str, size: Size) -> None:
        self.found.roles.append((role, size))


# The sizes of the result; for several results, a list.
SizeRule = Callable[[Sizing], Sizes]
