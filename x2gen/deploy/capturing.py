"""Make the static graph that every format starts from, and what it must compute."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from x2gen.deploy.inputs import sizes
from x2gen.deploy.messages import (
    Capture,
    Captured,
    FindLostWrite,
    Loading,
    LostWrite,
    Nudged,
    NudgeWeights,
    RunGraph,
    Tensors,
)
from x2gen.errors import ConversionError
from x2gen.harness.comparison import Finding, Tolerance, are_identical, compare
from x2gen.harness.package import Package
from x2gen.harness.process import Ended
from x2gen.harness.values import Array
from x2gen.harness.wire import Started
from x2gen.ir import dtypes

_MOST_DRAWS = 8


@dataclass
class Graph(Captured):
    """Saved under `prefix`, in a scratch folder."""

    package: Package
    prefix: Path
    tolerance: Tolerance
    loading: Loading
    is_step: bool
    drawn_anew: int = 0  # how many inputs could tell nothing
    amplifies_rounding: bool = False  # at the last that were wrong

    def run(self, kind: type[RunGraph], python: str, *more: Any) -> Ended:
        job = kind(self.package.path, str(self.prefix), self.calls, self.outputs, *more)
        return self.package.run(job, python)

    def sizes(self, call: dict[str, Array]) -> str:
        return sizes({name: call[name] for name in self.inputs.tensors})

    def findings(self, results: list[list[Array]]) -> Iterator[Finding]:
        for call, got, want in zip(self.calls, results, self.expected, strict=True):
            if len(got) != len(want):
                yield Finding(f"there are {len(got)} outputs, and not {len(want)}")
            for place, ours, theirs in zip(want, got, want.values()):
                if self.is_random and str(ours) == str(theirs):
                    continue
                for found in compare(ours, theirs, self.tolerance, place):
                    text = found.problem.replace("PyTorch's", "dygraph's")
                    yield replace(
                        found, problem=text and f"at {self.sizes(call)}, {text}"
                    )
        if self.is_random and are_identical(results[0], results[-1]):
            yield Finding("it repeats its result, where dygraph draws random numbers")

    def lost_write(self) -> int | None:
        """The line of model.py whose write the graph does not see, if there is one."""
        call = {name: self.calls[0][name] for name in self.inputs.tensors}
        job = FindLostWrite(self.package.path, self.inputs, call, self.loading)
        return next((said.line for said in self.package.run(job).said(LostWrite)), None)

    def draw_anew(self, results: list[list[Array]]) -> bool:
        """Replace the first inputs that `results` get wrong, if they can tell nothing.

        That is so if dygraph fails the check there too, once its weights are off in their
        last bits.
        """
        self.amplifies_rounding = False
        is_given = (self.tolerance.rtol, self.tolerance.atol) != (None, None)
        if self.is_random or self.state or is_given:
            return False
        for call, got, want in zip(self.calls, results, self.expected):
            if self._is_wrong(call, got, want):
                break
        can_draw = not self.inputs.real and self.drawn_anew < _MOST_DRAWS
        shapes = {name: array.data.shape for name, array in call.items()}
        other = self.inputs.drawn(shapes, 100 + self.drawn_anew) if can_draw else {}
        job = NudgeWeights(self.package.path, self.inputs, call, self.loading, other)
        for said in self.package.run(job).said(Nudged):
            nudged = list(said.results.values())
            self.amplifies_rounding = self._is_wrong(call, nudged, want)
            if self.amplifies_rounding and can_draw:
                self.drawn_anew += 1
                for index, each in enumerate(self.calls):
                    if are_identical(each, call):
                        self.calls[index], self.expected[index] = other, said.expected
                return True
        return False

    def _is_wrong(self, call: Tensors, got: list[Array], want: Tensors) -> bool:
        alone = replace(self, calls=[call], expected=[want])
        return any(found.problem for found in alone.findings([got]))


def capture(package: Package, job: Capture, given: Tolerance) -> Graph:
    ended = package.run(job)
    require_tools(ended, package.python, " ".join(["paddlepaddle", *job.tools]))
    if fault := package.fault(ended):
        stage = ended.stage or f"{package.folder} cannot be loaded"
        raise ConversionError(f"{stage}: {fault}")
    (captured,) = ended.said(Captured)
    is_half = captured.dtype in dtypes.HALVES
    tolerance = replace(given, precision=captured.dtype if is_half else "float32")
    more: Any = package, Path(job.prefix), tolerance, job.loading, job.signature.is_step
    graph = Graph(*vars(captured).values(), *more)
    graph.initial |= job.signature.empty
    return graph


def require_tools(ended: Ended, python: str, requirements: str) -> None:
    if not ended.said(Started):
        raise ConversionError(
            f"{python} cannot load the tools for this format: {ended.failure}. Name "
            "another environment with --python, or install them:\n"
            f"  {shlex.quote(python)} -m pip install {requirements}"
        )
