"""The weights of quantised layers, which PyTorch keeps in C++ objects."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np


# Constants are compared by their `repr`, which here tells objects apart.
@dataclass(eq=False, repr=False)
class Packed:
    """`weight` holds whole multiples of each output's `scale`, or else floats."""

    weight: np.ndarray
    scale: np.ndarray | None = None
    bias: np.ndarray | None = None
    geometry: dict[str, Any] = field(default_factory=dict)  # of a convolution


@dataclass(eq=False, repr=False)
class PackedCell:
    """The two linear layers of a recurrent cell."""

    from_input: Packed
    from_hidden: Packed
    reduce_range: bool
