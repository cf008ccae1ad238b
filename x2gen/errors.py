"""Refusals: what x2gen raises instead of writing something wrong."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass


class ConversionError(Exception):
    """x2gen refuses the input. The message gives the cause and the place."""


class UsageError(ValueError):
    """An option is wrong in itself, or does not fit the model."""


def first_line(error: BaseException) -> str:
    """As much of a library's error as fits into a message."""
    return str(error).strip().partition("\n")[0].rstrip()[:200]


@dataclass(frozen=True)
class Problem:
    """One operation that cannot be converted."""

    operator: str
    reason: str
    module: str
    source: str

    def __str__(self) -> str:
        place = f" ({self.source})" if self.source else ""
        return f"{self.operator}: {self.reason}{place}"


class UnsupportedError(ConversionError):
    """Every problem of a model at once, grouped by operator and reason."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        groups = defaultdict(list)
        for problem in self.problems:
            groups[problem.operator, problem.reason].append(problem)
        lines = ["the model cannot be converted:"]
        for (operator, reason), found in groups.items():
            first = found[0]
            count = f"{len(found)} uses, first" if len(found) > 1 else "1 use,"
            place = ", ".join(filter(None, [first.module, first.source]))
            lines.append(f"  {operator}: {reason} ({count} in {place})")
        super().__init__("\n".join(lines))
