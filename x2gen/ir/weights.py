"""Stored tensors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from x2gen.ir.types import Facts

if TYPE_CHECKING:
    import numpy as np


@dataclass(eq=False)
class Weight:
    """A stored tensor; tied ones are one object. bfloat16 data is held as int16."""

    data: np.ndarray
    dtype: str
    is_parameter: bool = False
    trainable: bool = False
    overlaps: bool = False  # another weight views the same memory
    is_written: bool = False
    axes: tuple[str, ...] = ()  # their names, from the operator that reads it
    varying: list[int] | None = None  # its shape, if a size in it is an argument

    @property
    def shape(self) -> list[int]:
        return list(self.data.shape)

    @property
    def sizes(self) -> list[int]:
        """Its shape, as a constructor gives it."""
        return self.varying or self.shape

    @property
    def values(self) -> np.ndarray:
        """The data as numbers."""
        if self.dtype != "bfloat16":
            return self.data
        return (self.data.astype("int32") * (1 << 16)).view("float32")

    @property
    def facts(self) -> Facts:
        return Facts(self.dtype, self.data.ndim)
