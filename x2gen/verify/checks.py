"""What the user asks of a verification."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from x2gen.harness.process import Worker


@dataclass(frozen=True)
class Checks:
    specs: Sequence[str] = ()
    inputs: Any = None  # the arguments themselves, or a path to a file of them
    python: str | None = None
    device: str = "cpu"
    rtol: float | None = None
    atol: float | None = None
    page: Path | None = None
    gradients: bool = False
    worker: Worker | None = None  # for a `Replay`, if one has been started already

    @property
    def files(self) -> list[Path]:
        return [self.inputs] if isinstance(self.inputs, Path) else []

    @property
    def has_tolerances(self) -> bool:
        return (self.rtol, self.atol) != (None, None)
