"""What a recogniser is shown of a torch.nn module, to say which layer it becomes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from x2gen.ir import dtypes
from x2gen.ir.graph import Layer
from x2gen.ir.program import Module, Setting, Stock
from x2gen.ir.types import UNKNOWN, Facts
from x2gen.ir.weights import Weight

BATCH_COUNT = "num_batches_tracked"
STATISTICS = {"running_mean": 0, "running_var": 1, BATCH_COUNT: 0}  # at the start


def fresh_statistic(module: Module, key: str) -> int | None:
    """What a normalisation's buffer starts as, unless all of that layer is constant."""
    scale = module.weights.get("weight")
    return None if scale and not scale.is_parameter else STATISTICS.get(key)


@dataclass
class Usage:
    """A module whose `forward` is one operator on its input, weights and constants."""

    module: Module
    layer: Layer  # the operator as it runs in eval mode, or as it was traced
    training: Layer | None = None  # as it runs in training mode; None in a trace
    facts: Facts = UNKNOWN  # of the input, at every call
    shared: frozenset[str] = frozenset()  # the members that other code uses too
    padding: Layer | None = None  # the `pad` that a convolution's input went through

    @property
    def attrs(self) -> dict[str, Any]:
        return self.layer.attrs

    @property
    def takes_floats(self) -> bool:
        """Paddle raises on other dtypes, so an unknown one is never silently wrong."""
        return self.facts.dtype in (None, *dtypes.REAL)

    def weight(self, argument: str) -> Weight | None:
        member = self.layer.parameters.get(argument)
        return member.target if member else None

    def presence(self, argument: str) -> Setting:
        """How Paddle's layers are told to do without a weight or a bias."""
        return Setting(
            f"{argument}_attr", None if self.weight(argument) else False, None
        )

    def is_batch(self, axes: int) -> bool:
        return self.facts.dtype in dtypes.REAL and self.facts.rank == axes + 2


Recogniser = Callable[[Usage], "Stock | None"]


@dataclass(frozen=True)
class StockLayer:
    """`recognise` must account for every attr of the operator.

    It sees only modules whose weights are the operator's, in float32, each under the
    name of its argument.
    """

    classes: frozenset[str]
    recognise: Recogniser
