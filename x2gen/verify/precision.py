"""Follow, for each of PyTorch's tensors, the coarsest float type that went into it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from x2gen.harness.values import leaves
from x2gen.ir import dtypes


def coarsest(names: Iterable[str]) -> str:
    """Of dtypes by name. Wider ones count as float32."""
    return min(set(names).intersection(dtypes.HALVES), default="float32")


class Precisions(TorchDispatchMode):
    """Sees every operator that runs within it. It goes by memory, for writes' sake."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.known: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        self.seen = {"float32"}
        self.of_numbers = "float32"  # what left the tensors may come back anywhere

    def of(self, tensor: torch.Tensor) -> str:
        own = dtypes.name_of(tensor.dtype)
        return coarsest([own, self.known.get(_memory(tensor), own), self.of_numbers])

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), keywords: Any = None
    ) -> Any:
        result = operator(*args, **keywords or {})
        made = _tensors(result)
        precision = coarsest(map(self.of, made + _tensors([args, keywords])))
        self.seen.add(precision)
        self.known.update(dict.fromkeys(map(_memory, made), precision))
        if isinstance(result, float | complex):
            self.of_numbers = coarsest([precision, self.of_numbers])
        return result


def _tensors(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def _memory(tensor: torch.Tensor) -> Any:
    """All sparse tensors count as one."""
    return tensor.untyped_storage() if tensor.layout == torch.strided else torch.sparse
