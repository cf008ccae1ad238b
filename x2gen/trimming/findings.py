"""What all the calls of the helpers have in common."""

from __future__ import annotations

import ast
from collections import defaultdict
from dataclasses import dataclass, field

from x2gen.trimming.cases import (
    Cases,
)


class SharedList(Exception):
    """A helper changes a list that other code holds too, and takes for unchanged."""


@dataclass
class Findings:
    truths: dict[ast.expr, set[bool]] = field(default_factory=lambda: defaultdict(set))
    # For each call, the places of the arguments that it gave back; else None.
    passes: dict[ast.Call, set[int | None]] = field(
        default_factory=lambda: defaultdict(set)
    )
    held: dict[ast.arg, Cases] = field(default_factory=lambda: defaultdict(frozenset))
    given: set[ast.arg] = field(default_factory=set)  # not always at their default
    run: set[ast.AST] = field(default_factory=set)
