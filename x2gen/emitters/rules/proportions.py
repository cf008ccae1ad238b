"""Size variables, and the equations between them.

A size is proportional to a product of powers of variables. The converted model satisfies
every equation, so only the powers need solving. One equation too many costs an argument,
and never builds a wrong model.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

Powers = dict[int, int]  # of each variable. The negative variables are arguments
_variables = count()


@dataclass(frozen=True, slots=True)
class Size:
    value: int | None  # in the converted model; None if the input decides
    powers: Powers = field(default_factory=dict)
    is_measured: bool = False  # the code reads it from a tensor, and so follows it

    @staticmethod
    def new(value: int | None = None) -> Size:
        """Broadcasting treats 1 apart, so that is never a variable."""
        return Size(value, {} if value in (0, 1) else {next(_variables): 1})

    def __mul__(self, other: Size) -> Size:
        value = self.value and other.value and self.value * other.value
        return Size(value, _combined(self.powers, other.powers, 1))

    def __floordiv__(self, other: Size) -> Size:
        """For a division without remainder."""
        value = self.value // other.value if self.value and other.value else None
        return Size(value, _combined(self.powers, other.powers, -1))


ONE = Size(1)


def product(sizes: Iterable[Size]) -> Size:
    total = ONE
    for size in sizes:
        total *= size
    return total


def _combined(a: Powers, b: Powers, times: int) -> Powers:
    found = dict(a)
    for variable, power in b.items():
        found[variable] = found.get(variable, 0) + power * times
        if not found[variable]:
            del found[variable]
    return found


class Equations:
    """Solved by elimination, as they come."""

    def __init__(self, solved: dict[int, Powers] | None = None) -> None:
        self.solved = dict(solved or {})

    def powers(self, size: Size) -> Powers:
        """In the variables that are still free."""
        return self._resolved(size.powers)

    def _resolved(self, powers: Powers) -> Powers:
        if self.solved.keys().isdisjoint(powers):
            return powers
        found: Powers = {}
        for variable, power in powers.items():
            known = {variable: 1}
            if variable in self.solved:
                known = self.solved[variable] = self._resolved(self.solved[variable])
            found = (
                known if power == 1 and not found else _combined(found, known, power)
            )
        return found

    def is_open(self, size: Size) -> bool:
        """Whether the arguments so far leave it undecided."""
        return any(variable >= 0 for variable in self.powers(size))

    def are_tied(self, a: Size, b: Size) -> bool:
        return self.powers(a) == self.powers(b)

    def are_same(self, a: Size, b: Size) -> bool:
        found = self.powers(a)
        may_match = a.value == b.value or (bool(found) and None in (a.value, b.value))
        return may_match and found == self.powers(b)

    def tie(self, a: Size, b: Size) -> None:
        """From now on they change in proportion."""
        rest = _combined(self.powers(a), self.powers(b), -1)
        simple = [v for v, power in rest.items() if abs(power) == 1 and v >= 0]
        if simple:
            sign = rest.pop(last := max(simple))
            self.solved[last] = _combined({}, rest, -sign)
        else:
            self.solved.update({variable: {} for variable in rest})

    def pin(self, size: Size) -> None:
        self.tie(size, ONE)
