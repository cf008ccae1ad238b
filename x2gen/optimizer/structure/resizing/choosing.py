"""Choose the few sizes that become arguments. All others follow from them, or stay."""

from __future__ import annotations

from dataclasses import dataclass, field

from x2gen.emitters.rules.proportions import Size
from x2gen.emitters.rules.sizing import (
    HEAD_SIZE,
    HEADS,
    INPUT,
    OUTPUT,
    VOCABULARY,
    WIDTH,
    SizeFacts,
)
from x2gen.ir.program import Module

_MADE, _TAKEN = ("out_", "embedding_", "hidden_"), ("in_", "input_", "hidden_")
_FEW = 2
_MAIN_SHARE = 0.4  # of the layers that hold weights


@dataclass(eq=False)
class Candidate:
    """Sizes that are always equal."""

    size: Size
    role: str = WIDTH
    holders: list[Module] = field(default_factory=list)
    makers: list[Module] = field(default_factory=list)  # whose output it is
    takers: list[Module] = field(default_factory=list)
    # The other size of each of those layers.
    sources: list[Size] = field(default_factory=list)
    targets: list[Size] = field(default_factory=list)
    channels: int = 0  # how many more of its weights convolve than multiply
    is_given: bool = False  # an input of the model has it
    is_inner: bool = False  # between two layers that lead back to their first width

    @property
    def is_spatial(self) -> bool:
        return self.channels > 0

    @property
    def reach(self) -> int:
        return len(set(self.holders))


def candidates(root: Module, found: SizeFacts) -> list[Candidate]:
    """The sizes that may still vary, in the order in which the model holds them."""
    equations = found.equations
    known: dict[object, Candidate] = {}

    def key(size: Size) -> tuple[object, ...]:
        return size.value, *sorted(equations.powers(size).items())

    for module in root.walk():
        for weight in module.weights.values():
            names = found.axes.get(weight) or ("",) * weight.data.ndim
            sizes = found.of_weight(weight).sizes
            for place, (name, size) in enumerate(zip(names, sizes)):
                if weight in found.read and equations.is_open(size):
                    entry = known.setdefault(key(size), Candidate(size))
                    entry.holders.append(module)
                    if name.endswith(("_channels", "_features")) and sizes[1:]:
                        entry.channels += 1 if sizes[2:] else -1
                    other = [sizes[1 - place]] if place < 2 <= len(sizes) else []
                    if name.startswith(_MADE):
                        entry.makers.append(module)
                        entry.sources += other
                    if name.startswith(_TAKEN):
                        entry.takers.append(module)
                        entry.targets += other
    inputs, outputs, words = (
        {key(size) for size in found.with_role(role)}
        for role in (INPUT, OUTPUT, VOCABULARY)
    )
    for entry in known.values():
        entry.is_given = key(entry.size) in inputs
        if key(entry.size) in words:
            entry.role = VOCABULARY
        elif entry.is_given and entry.takers and not entry.makers:
            entry.role = INPUT
        elif key(entry.size) in outputs and entry.makers and not entry.takers:
            entry.role = OUTPUT
        elif entry.sources and entry.targets and not entry.is_given:
            ends = [*entry.sources, *entry.targets]
            entry.is_inner = all(equations.are_same(ends[0], end) for end in ends)
            entry.is_inner &= set(entry.makers).isdisjoint(entry.takers)
            entry.is_inner &= (
                set(entry.holders) == {*entry.makers, *entry.takers} or entry.is_spatial
            )
    for role in (HEADS, HEAD_SIZE):
        for size in filter(equations.is_open, found.with_role(role)):
            known.setdefault((role, key(size)), Candidate(size, role))
    _place_heads(list(known.values()), found)
    return list(known.values())


def _place_heads(entries: list[Candidate], found: SizeFacts) -> None:
    """They hold no weight, so they are where a reshape makes them."""
    for entry in (entry for entry in entries if not entry.holders):
        for factors, module in zip(found.splits, found.splitters):
            if any(found.equations.are_same(entry.size, size) for size in factors):
                entry.holders.append(module)


class Choice:
    def __init__(self, root: Module, found: SizeFacts) -> None:
        self.root, self.found = root, found
        self.chosen: list[Candidate] = []  # the nth is the variable -1 - n

    def with_role(self, entries: list[Candidate], role: str) -> list[Candidate]:
        is_open = self.found.equations.is_open
        return [e for e in entries if e.role == role and is_open(e.size)]

    def take(self, entry: Candidate) -> None:
        powers = self.found.equations.powers(entry.size)
        if any(variable >= 0 and abs(n) == 1 for variable, n in powers.items()):
            self.chosen.append(entry)
            variable = Size(entry.size.value, {-len(self.chosen): 1})
            self.found.equations.tie(entry.size, variable)

    def hold(self, size: Size) -> None:
        if self.found.equations.is_open(size):
            self.found.equations.pin(size)

    def take_few(self, entries: list[Candidate], role: str) -> None:
        """A count of heads is an argument or stays: it never changes unasked."""
        own = self.with_role(entries, role)
        for entry in own:
            if len(own) <= _FEW + (role in (INPUT, OUTPUT, VOCABULARY)):
                self.take(entry)
            self.hold(entry.size)

    def take_widths(self, entries: list[Candidate], named: list[Candidate]) -> None:
        """All of a few. Of many, those that the source's constructor takes, and one that
        runs through the model, with those inside its blocks."""
        own = self.with_role(entries, WIDTH)
        is_alone = len(own) == 1 and own[0].is_given
        own = [e for e in own if e.makers or e in named or is_alone]
        own.sort(
            key=lambda entry: (
                entry.is_inner,
                not entry.makers,
                -entry.reach,
                entry.size.value,
            )
        )
        powers, fixed = self.found.equations.powers, self.fixed_widths()
        free = {v for entry in own for v in powers(entry.size) if v >= 0}
        wanted = own
        is_spatial = any(entry.is_spatial for entry in own)
        if len(free) + len(fixed) > _FEW + (not is_spatial) or (is_spatial and fixed):
            layers = sum(bool(module.weights) for module in self.root.walk())
            inner = [entry for entry in own if entry.is_inner and not entry.is_spatial]
            inner = inner if len(inner) <= (_FEW if len(fixed) <= _FEW else 1) else []
            wanted = [e for e in own if e in named or e.is_given or e in inner]
            if own and own[0].reach >= max(_MAIN_SHARE * layers, 4):
                is_one_stage = (
                    sum(e.is_inner for e in own) <= _FEW and not own[0].is_spatial
                )
                wanted = [own[0], *wanted] if is_one_stage else wanted
        is_tied = self.found.equations.are_tied
        for entry in wanted:  # of a width and its double, the one that the source names
            namesakes = (e for e in named if e in own and is_tied(e.size, entry.size))
            self.take(entry if entry in named else next(namesakes, entry))

    def fixed_widths(self) -> set[int | None]:
        found = self.found
        axes = (zip(names, found.weights[w].sizes) for w, names in found.axes.items())
        made = (
            size for pairs in axes for name, size in pairs if name.startswith(_MADE)
        )
        return {size.value for size in made if not found.equations.powers(size)} - {1}
