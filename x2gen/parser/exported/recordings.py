"""What capturing a live module gives the parser."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

# The captured module is this child of the one that was exported.
HOLDER = "captured"
COMPUTED = Ellipsis

# `training`; the name of an optional argument, for whether it is left out; or the number
# of a leaf of the arguments and one of its axes, for whether that size is 1.
Flag = str | tuple[int, int]
Case = dict[Flag, bool]


@dataclass(eq=False)
class CaseGraph:
    """One graph. It takes each tensor of its method's `arguments`."""

    case: Case
    exported: Any
    arguments: dict[str, Any]
    result: Any  # with `COMPUTED` in place of each output of the graph
    conditions: list[str]  # on the free sizes, as export writes them
    calls: Counter[str]  # of each module, by its name
    numbers: list[str]  # the arguments that it takes last, each in a tensor
    is_loose: bool  # sizes that the graph takes to be equal may differ


@dataclass
class RecordedMethod:
    name: str
    arguments: dict[str, Any]  # an example of each, where it is not left out
    defaults: dict[str, Any]
    keyword_only: int
    spread: list[str]  # the arguments that are items of `*inputs`
    recordings: list[CaseGraph] = field(default_factory=list)
    failures: list[tuple[Case, str]] = field(default_factory=list)
    # The graphs that give an argument where it is None.
    fillers: dict[str, list[CaseGraph]] = field(default_factory=dict)
