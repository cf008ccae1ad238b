"""How an operator that only quantised models have is lowered."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class InFloats:
    """It is `operator` on the real values, rounded to the scale that it is given.

    `arguments` are that operator's after the first, as `name` or `name=own name`. One
    that the quantised operator lacks is in `added`, or else None.
    """

    operator: str
    arguments: str = ""
    added: dict[str, Any] = field(default_factory=dict)
    relu: bool = False
    with_number: str = ""  # the step for a number `b`, which picks a scale itself


@dataclass(frozen=True)
class WithWeights:
    """Its packed weights become a ready-made layer. All but "static" take floats."""

    kind: Literal["static", "dynamic", "cell", "sequence", "embedding"]
    name: str  # of the layer, or of the ordinary operator that runs its layers
    relu: bool = False
    axes: int = 0  # of a convolution
