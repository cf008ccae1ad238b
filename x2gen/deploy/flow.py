"""The steps of an export, in order."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from x2gen.deploy import destination
from x2gen.deploy.capturing import Graph, capture
from x2gen.deploy.formats import FORMATS, Made
from x2gen.deploy.inputs import declared_type, match_inputs
from x2gen.deploy.package import Package, require_tools
from x2gen.errors import ConversionError
from x2gen.ir import dtypes
from x2gen.verify.comparison import Tolerance
from x2gen.verify.process import find_python

_LITE_TOOLS = "--pre paddlelite 'numpy<2'  # on Python 3.10"


@dataclass(frozen=True)
class Request:
    package: Path
    prefix: str
    specs: Sequence[str]
    format: str | None = None
    python: str | None = None
    rtol: float | None = None
    atol: float | None = None


@dataclass
class Exported:
    format: str
    files: list[Path]
    graph: Graph
    made: Made


def export(request: Request, progress: Callable[[str], None]) -> Exported:
    """Nothing is written until the result has been checked."""
    format_ = request.format or destination.format_of(request.prefix)
    python, is_lite = find_python(request.python), format_ == "lite"
    if not (request.package / "__init__.py").is_file():
        raise ConversionError(
            f"{request.package} is not a package: export takes the folder that "
            "x2gen convert wrote"
        )
    # Paddle Lite's environment needs no Paddle.
    package = Package(request.package, sys.executable if is_lite else python)
    try:
        files = destination.targets(request.prefix, format_)
        progress("loading the package")
        if is_lite:
            require_tools(package.run("to_lite", {}, python), python, _LITE_TOOLS)
        with tempfile.TemporaryDirectory(prefix="x2gen-") as scratch:
            graph, notes = _graph(package, request, format_, Path(scratch), progress)
            progress("running the result")
            made = FORMATS[format_](graph, python)
            made.notes += notes
            files, kept = destination.put(made.files, files)
            made.notes += map(str, kept)
    except OSError as error:
        cause = error.strerror or error
        raise ConversionError(f"cannot write {request.prefix}: {cause}") from error
    return Exported(format_, files, graph, made)


def _graph(
    package: Package,
    request: Request,
    format_: str,
    scratch: Path,
    progress: Callable[[str], None],
) -> tuple[Graph, list[str]]:
    tools = ["paddle2onnx", "onnxruntime"] if format_ == "onnx" else []
    ended = package.run("signature", {"tools": ["paddle", *tools]})
    require_tools(ended, package.python, " ".join(["paddlepaddle", *tools]))
    if fault := package.fault(ended):
        raise ConversionError(f"{package.folder} cannot be loaded: {fault}")
    (arguments,), (dtype,) = ended.said("arguments"), ended.said("dtype")
    types = {name: declared_type(*type_) for name, type_, _ in arguments}
    optional = {name for name, _, has_default in arguments if has_default}
    inputs = match_inputs(request.specs, types, optional, dtype)
    precision = dtype if dtype in dtypes.HALVES else "float32"
    tolerance = Tolerance(precision, request.rtol, request.atol)
    progress("making a static graph")
    graph = capture(package, inputs, scratch / "graph", tolerance, format_ == "lite")
    notes = ["The package loads in training mode, and was exported in eval mode"]
    return graph, notes if ended.said("is_training")[0] else []
