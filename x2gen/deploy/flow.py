"""The steps of an export, in order."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from x2gen.deploy import destination
from x2gen.deploy.capturing import Graph, capture, require_tools
from x2gen.deploy.formats import FORMATS, Made
from x2gen.deploy.messages import Capture, CaptureForLite, CaptureForOnnx, RunLite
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
    format: str | None = None
    python: str | None = None
    rtol: float | None = None
    atol: float | None = None


def export(
    request: Request, progress: Callable[[str], None]
) -> tuple[str, Graph, Made]:
    """Returns the format too. Nothing is written until the result has been checked."""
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
        progress("making a static graph")
        if is_lite:
            ended = package.run(RunLite(package.path, "", []), python)
            require_tools(ended, python, _LITE_TOOLS)
        with tempfile.TemporaryDirectory(prefix="x2gen-") as scratch:
            kind = _CAPTURES[format_]
            job = kind(package.path, str(Path(scratch, "graph")), request.specs)
            graph = capture(package, job, Tolerance("", request.rtol, request.atol))
            progress("running the result")
            made = FORMATS[format_](graph, python)
            made.files, kept = destination.put(made.files, files)
            made.notes += map(str, kept)
    except OSError as error:
        cause = error.strerror or error
        raise ConversionError(f"cannot write {request.prefix}: {cause}") from error
    return format_, graph, made
