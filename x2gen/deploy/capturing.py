"""Make the static graph that every format starts from, and what it must compute."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from x2gen.deploy.inputs import Inputs
from x2gen.deploy.package import Package
from x2gen.errors import ConversionError
from x2gen.verify.comparison import Finding, Tolerance, compare
from x2gen.verify.process import Ended
from x2gen.verify.worker.wire import Array

_FAILED_STAGES = {
    "dygraph": "the model does not run in dygraph on these inputs, so check their "
    "shapes, dtypes and ranges",
    "resized": "the model runs at {sizes} and at no other size that was tried, so "
    "write numbers for the dimensions that are not free",
    "static": "the model cannot be made static",
    "legacy": "the model cannot be made static in the older format of Paddle Lite",
}


@dataclass
class Graph:
    """Saved under `prefix`, in a scratch folder."""

    package: Package
    prefix: Path
    inputs: Inputs
    calls: list[dict[str, Array]]
    expected: list[list[Array]]  # what dygraph gives for each call
    places: list[str]  # where each output is in dygraph's result
    operators: dict[str, int]  # the first line of model.py that makes each
    is_random: bool
    tolerance: Tolerance

    def run(self, task: str, python: str | None = None, **job: Any) -> Ended:
        job = {"prefix": str(self.prefix), "calls": self.calls, **job}
        return self.package.run(task, job, python)

    def findings(self, results: list[list[Array]]) -> Iterator[Finding]:
        for call, got, want in zip(self.calls, results, self.expected, strict=True):
            if len(got) != len(want):
                yield Finding(f"there are {len(got)} outputs, and not {len(want)}")
            for place, ours, theirs in zip(self.places, got, want):
                if self.is_random and str(ours) == str(theirs):
                    continue
                for found in compare(ours, theirs, self.tolerance, place):
                    text = found.problem.replace("PyTorch's", "dygraph's")
                    yield replace(found, problem=text and f"at {sizes(call)}, {text}")
        if self.is_random and _bytes(results[0]) == _bytes(results[-1]):
            yield Finding("it repeats its result, where dygraph draws random numbers")

    def lost_write(self) -> int | None:
        """The line of model.py whose write the graph does not see, if there is one."""
        said = self.run("views", arguments=self.inputs.arguments).said("line")
        return said[0] if said else None


def sizes(call: dict[str, Array]) -> str:
    shapes = ("x".join(map(str, array.data.shape)) or "[]" for array in call.values())
    return " ".join(f"{name}={shape}" for name, shape in zip(call, shapes))


def _bytes(arrays: list[Array]) -> list[bytes]:
    return [array.data.tobytes() for array in arrays]


def capture(
    package: Package,
    inputs: Inputs,
    prefix: Path,
    tolerance: Tolerance,
    is_legacy: bool,
) -> Graph:
    """`is_legacy` asks for a .pdmodel file, which is all that Paddle Lite reads."""
    tensors = inputs.tensors.items()
    job = {
        "prefix": str(prefix),
        "arguments": inputs.arguments,
        "inputs": [(name, s.shape, s.dtype, s.bounds) for name, s in tensors],
        "first_shapes": inputs.shapes([2]),
        "second_shapes": inputs.shapes([1, 3]),
        "is_legacy": is_legacy,
    }
    ended = package.run("capture", job)
    calls = [dict(zip(inputs.tensors, given)) for given, _ in ended.said("call")]
    if fault := package.fault(ended):
        stage = _FAILED_STAGES[["dygraph", *ended.said("stage")][-1]]
        raise ConversionError(
            f"{stage.format(sizes=calls and sizes(calls[0]))}: {fault}"
        )
    _refuse_state(package, ended)
    places, others = ended.said("places")
    if not places:
        raise ConversionError("the model returns no tensor and no number")
    if places != others:
        raise ConversionError(
            f"the model gives {len(places)} tensors at {sizes(calls[0])} and "
            f"{len(others)} at {sizes(calls[1])}, where a static graph always gives "
            "the same ones: write numbers for the dimensions that decide that"
        )
    expected = [outputs for _, outputs in ended.said("call")]
    # The first call comes again, since a runtime may keep what the second left.
    return Graph(
        package,
        prefix,
        inputs,
        [*calls, calls[0]],
        [*expected, expected[0]],
        places,
        ended.said("operators")[0],
        ended.said("is_random")[0],
        tolerance,
    )


def _refuse_state(package: Package, ended: Ended) -> None:
    for changed in ended.said("state"):
        names = ", ".join(".".join(filter(None, key)) for key in changed[:5])
        line = package.line_that_sets([name for _, name in changed])
        raise ConversionError(
            f"the model cannot be made static: each call changes {names}, and an "
            "exported model keeps nothing between calls. Make forward take that state "
            f"as an argument and return it{package.at(line)}"
        )
