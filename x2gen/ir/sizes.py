"""Sizes that follow from arguments of the root class."""

from __future__ import annotations

from dataclasses import dataclass, field
from fractions import Fraction
from math import prod
from typing import Any


@dataclass(frozen=True, order=True)
class SizeArgument:
    place: int  # in the root's signature
    name: str
    default: int
    # One that the root computes and hands down is no argument of the root itself.
    formula: Resizable | None = field(default=None, compare=False)


class Resizable(int):
    """A number, and the product of powers of arguments to which it is proportional.

    It stands wherever the plain number stood. Its `repr` tells it from that number, so
    that code which differs in it is not taken for the same.
    """

    powers: tuple[tuple[SizeArgument, int], ...]
    role: str  # a name for it, or empty

    def __new__(
        cls,
        value: int,
        powers: tuple[tuple[SizeArgument, int], ...] = (),
        role: str = "",
    ) -> Resizable:
        made = super().__new__(cls, value)
        made.powers, made.role = powers, role
        return made

    @classmethod
    def of(cls, argument: SizeArgument) -> Resizable:
        return cls(argument.default, ((argument, 1),))

    @property
    def quotient(self) -> tuple[list[int | SizeArgument], list[int | SizeArgument]]:
        """The factors of its numerator, and those of its denominator."""
        rest = int(self) / prod(
            (Fraction(a.default) ** n for a, n in self.powers), start=Fraction(1)
        )
        above: list[Any] = [a for a, n in self.powers for _ in range(n)]
        below: list[Any] = [a for a, n in self.powers for _ in range(-n)]
        above = [rest.numerator, *above] if rest.numerator > 1 or not above else above
        return above, [rest.denominator, *below] if rest.denominator > 1 else below

    def __str__(self) -> str:
        return str(int(self))

    def __repr__(self) -> str:
        factors = (f" {argument.name}^{power}" for argument, power in self.powers)
        return f"{self}{''.join(factors)}"


def varies(value: Any) -> bool:
    return isinstance(value, Resizable) and bool(value.powers)
