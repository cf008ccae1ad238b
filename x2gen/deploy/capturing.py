"""Make the static graph that every format starts from, and what it must compute."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from x2gen.deploy.inputs import sizes
from x2gen.deploy.messages import (
    Called,
    CallPackage,
    Capture,
    Captured,
    FindLostWrite,
    Loading,
    LostWrite,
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

_PADDLE = "paddlepaddle~=3.3.1"  # an export reaches into its static graphs
_MOST_CALLS = 12  # at one size


@dataclass
class Graph(Captured):
    """Saved under `prefix`, in a scratch folder."""

    package: Package
    prefix: Path
    tolerance: Tolerance
    loading: Loading
    is_step: bool
    unstable: dict[int, bool] = field(default_factory=dict)  # of the calls tried so
    set_aside: Sequence[int] = ()  # the calls whose results are not judged

    def run(self, kind: type[RunGraph], python: str, *more: Any) -> Ended:
        job = kind(self.package.path, str(self.prefix), self.calls, self.outputs, *more)
        return self.package.run(job, python)

    def sizes(self, call: dict[str, Array]) -> str:
        return sizes({name: call[name] for name in self.inputs.tensors})

    def findings(self, results: list[list[Array]]) -> Iterator[Finding]:
        rows = enumerate(zip(self.calls, results, self.expected, strict=True))
        for call, got, want in (row for n, row in rows if n not in self.set_aside):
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

    def set_aside_unstable(self, results: list[list[Array]]) -> bool:
        """The calls that `results` get wrong, if none of them can tell anything.

        That is so where dygraph fails the check too, once its weights are off in their
        last bits.
        """
        is_given = (self.tolerance.rtol, self.tolerance.atol) != (None, None)
        if self.is_random or self.state or is_given:
            return False
        wrong = [n for n, got in enumerate(results) if self._is_wrong(n, got)]
        if all(map(self._is_unstable, wrong)):
            self.set_aside = wrong
        return bool(self.set_aside)

    def unchecked(self) -> Tensors | None:
        """A call at whose sizes all inputs are set aside."""
        others = (c for n, c in enumerate(self.calls) if n not in self.set_aside)
        checked = set(map(self.sizes, others))
        return next((c for c in self.calls if self.sizes(c) not in checked), None)

    def draw_like(self, call: Tensors) -> bool:
        """Adds a call with other values, if there can be one."""
        alike = sum(self.sizes(each) == self.sizes(call) for each in self.calls)
        if self.inputs.real or alike >= _MOST_CALLS:
            return False
        shapes = {name: array.data.shape for name, array in call.items()}
        other = self.inputs.drawn(shapes, 100 + len(self.calls))
        if results := self._called(other, nudge=0):
            self.calls, self.expected = [*self.calls, other], [*self.expected, results]
        return bool(results)

    def _is_unstable(self, index: int) -> bool:
        call = self.calls[index]
        first = next(n for n, c in enumerate(self.calls) if are_identical(c, call))
        if first not in self.unstable:
            # Only one of the two ways may tip a near tie.
            nudged = (list(self._called(call, way).values()) for way in (1, -1))
            self.unstable[first] = any(r and self._is_wrong(first, r) for r in nudged)
        return self.unstable[first]

    def _called(self, call: Tensors, nudge: int) -> Tensors:
        job = CallPackage(self.package.path, self.inputs, call, self.loading, nudge)
        return next((said.results for said in self.package.run(job).said(Called)), {})

    def _is_wrong(self, index: int, got: list[Array]) -> bool:
        alone = replace(
            self, calls=[self.calls[index]], expected=[self.expected[index]]
        )
        return any(found.problem for found in alone.findings([got]))


def capture(package: Package, job: Capture, given: Tolerance) -> Graph:
    ended = package.run(job)
    require_tools(ended, package.python, shlex.join([_PADDLE, *job.tools]))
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
