"""The result of a verification, as data and as text."""

from __future__ import annotations

import math
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from x2gen.errors import ConversionError, first_line
from x2gen.harness.values import mapped
from x2gen.writer.reports import write_verdict

VERIFIED, MISMATCHED, NOT_VERIFIED = "verified", "mismatched", "not verified"
RANDOM = "the model draws random numbers"
_MAX_LISTED = 10


@dataclass
class Divergence:
    """`kind` is "jump", "drift", "detour", "failure" where the package raised or died,
    "weight" where only a stored tensor differs, or "gradient"."""

    kind: str
    module: str = ""  # its path in PyTorch; empty for the root
    line: int | None = None  # in model.py
    code: str = ""
    built_line: int | None = None  # where a ready-made layer is constructed
    built_code: str = ""
    source: str = ""  # the original file and line, and its text if that was saved
    error: float | None = None  # relative to the largest element, as is the next
    input_error: float | None = None
    shapes: str = ""  # set if they differ

    def lines(self) -> Iterator[str]:
        place = self.module or "the root module"
        place += ", in a weight" * (self.kind == "weight")
        if self.kind == "failure":
            yield "It fails at:"
        else:
            yield f"First divergence: {place}"
        if self.kind == "detour":
            yield (
                "  A detour: every value agrees up to here, but the package leaves out "
                "a step or takes one more. Check the loops and conditions nearby."
            )
        elif self.kind == "jump":
            size = self.shapes or f"is off by {self.error:.2g} of its largest value"
            within = f"within {self.input_error:.1g}"
            yield f"  A jump: its inputs agree ({within}), and its output {size}."
        elif self.kind == "gradient":
            yield "  In backward: the gradients are right up to here, and not after it."
        elif self.kind == "drift":
            yield (
                f"  Rounding drift, in no single step: the error has grown to "
                f"{self.error:.2g} here, from {self.input_error:.2g} in its inputs."
            )
        if self.line:
            yield f"  model.py:{self.line}  {self.code}"
        if self.built_line:
            yield f"  built at model.py:{self.built_line}  {self.built_code}"
        if self.source:
            origin = "PyTorch goes on at" if self.kind == "detour" else "converted from"
            yield f"  {origin} {self.source}"


@dataclass
class Report:
    verdict: str
    reason: str = ""
    inputs: list[str] = field(default_factory=list)  # one for each call
    absolute_error: float | None = None
    relative_error: float | None = None  # to the largest element of its tensor
    divergence: Divergence | None = None
    unreached: list[str] = field(default_factory=list)
    random: list[str] = field(default_factory=list)  # the operators that drew numbers
    stateful: bool = False
    notes: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    gradient_error: float | None = None  # as a share of the longest gradient

    @property
    def ok(self) -> bool:
        return self.verdict == VERIFIED

    @property
    def is_random(self) -> bool:
        """Whether only its random numbers kept the model from being verified."""
        return self.verdict == NOT_VERIFIED and self.reason.startswith(RANDOM)

    @property
    def summary(self) -> str:
        if self.reason:
            return self.reason
        text = (
            f"the package matches PyTorch within {self.absolute_error:.1g} "
            f"({self.relative_error:.1g} of the largest value)"
        )
        if self.gradient_error is not None:
            text += (
                f", and its gradients within {self.gradient_error:.1g} of the longest"
            )
        return text

    @contextmanager
    def aside(self, work: str) -> Iterator[None]:
        """For work that explains or excuses a difference. If it fails, that stands."""
        try:
            yield
        except Exception as error:
            if os.environ.get("X2GEN_DEBUG"):
                traceback.print_exception(error)
            cause = first_line(error)
            self.notes.append(f"{work} failed ({type(error).__name__}: {cause}).")

    def as_json(self) -> dict[str, Any]:
        """JSON has no infinity, so an error without a size is null."""

        def finite(value: Any) -> Any:
            return None if isinstance(value, float) and math.isinf(value) else value

        return {"ok": self.ok} | mapped(asdict(self), finite)

    def record(self, package: Path) -> None:
        try:
            self.notes += (
                f"{kept}." for kept in write_verdict(package, self.as_json())
            )
        except ConversionError as error:
            self.notes.append(f"the verdict was not stored: {error}.")

    def __str__(self) -> str:
        lines = [f"{self.verdict.capitalize()}: {self.summary}"]
        lines += [f"  on {call}" for call in self.inputs]
        if self.divergence:
            lines += self.divergence.lines()
        if self.unreached:
            lines.append("The inputs never reached:")
            lines += [f"  {item}" for item in self.unreached[:_MAX_LISTED]]
        if more := self.unreached[_MAX_LISTED:]:
            lines.append(f"  and {len(more)} more, which verification.json lists")
        return "\n".join(lines + [f"Note: {note}" for note in self.notes])
