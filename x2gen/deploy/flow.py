"""The steps of an export, in order."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from x2gen.deploy import destination
from x2gen.deploy.capturing import Graph, capture, require_tools
from x2gen.deploy.formats import FORMATS, Made
from x2gen.deploy.inputs import InputRequest
from x2gen.deploy.messages import Capture, CaptureForLite, CaptureForOnnx, RunLite
from x2gen.deploy.parts import parts_of
from x2gen.errors import ConversionError
from x2gen.harness.comparison import Tolerance
from x2gen.harness.package import Package
from x2gen.harness.process import find_python

_CAPTURES = {"inference": Capture, "onnx": CaptureForOnnx, "lite": CaptureForLite}
_LITE_TOOLS = "--pre paddlelite 'numpy<2'  # on Python 3.10"


@dataclass(frozen=True)
class Request:
    package: Path
    prefix: str
    specs: Sequence[str]
    values: Any = None  # real inputs, with Arrays
    method: str | None = None
    weights: Path | None = None
    sizes: Sequence[tuple[str, int]] = ()  # for the root class
    format: str | None = None
    python: str | None = None
    rtol: float | None = None
    atol: float | None = None


@dataclass
class Exported:
    format: str
    parts: list[tuple[Graph, Made]]
    kept: list[str]  # what became of the files that were in the way


def export(request: Request, progress: Callable[[str], None]) -> Exported:
    """Nothing is written until the whole result has been checked."""
    format_ = request.format or destination.format_of(request.prefix)
    python, is_lite = find_python(request.python), format_ == "lite"
    if not (request.package / "__init__.py").is_file():
        raise ConversionError(
            f"{request.package} is not a package: export takes the folder that "
            "x2gen convert wrote"
        )
    # Paddle Lite's environment needs no Paddle.
    package = Package(request.package, sys.executable if is_lite else python)
    asked = InputRequest(request.method or "", request.specs, request.values)
    loading: dict[str, Any] = dict(request.sizes)
    if request.weights:
        loading["weights"] = str(request.weights.absolute())
    tolerance = Tolerance("", request.rtol, request.atol)
    try:
        parts = parts_of(request.package, asked)
        places = [destination.targets(request.prefix, format_, end) for end in parts]
        if is_lite:
            ended = package.run(RunLite(package.path, "", [], []), python)
            require_tools(ended, python, _LITE_TOOLS)
        with tempfile.TemporaryDirectory(prefix="x2gen-") as scratch:
            results, files = [], []
            for index, signature in enumerate(parts.values()):
                progress("making a static graph")
                prefix = str(Path(scratch, f"graph{index}"))
                job = _CAPTURES[format_](package.path, prefix, signature, loading)
                graph = capture(package, job, tolerance)
                progress("running the result")
                made = FORMATS[format_](graph, python)
                initial = {
                    n: x.data for n, x in graph.initial.items() if n in made.inputs
                }
                files += [destination.saved_state(prefix, initial), *made.files]
                results.append((graph, made))
            kept = destination.put(files, [place for own in places for place in own])
        for (_, made), own in zip(results, places):
            made.files = [place for place in own if place.exists()]
    except OSError as error:
        cause = error.strerror or error
        raise ConversionError(f"cannot write {request.prefix}: {cause}") from error
    return Exported(format_, results, list(map(str, kept)))
