"""The report as one HTML page that needs no other file, and no script."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from dataclasses import dataclass

from x2gen.verify.divergence import Alignment
from x2gen.verify.report import Report
from x2gen.verify.session import Session
from x2gen.writer.rendering import render

_LOWEST, _HIGHEST = -9, 1  # the powers of ten that the plot spans
_MAX_POINTS = 1500


@dataclass
class Point:
    """`x` and `y` run from 0 to 1."""

    x: float
    y: float
    label: str
    is_culprit: bool


@dataclass
class Row:
    path: str
    name: str
    depth: int
    class_name: str
    error: float | None


@dataclass
class Listing:
    title: str
    script: str
    lines: list[tuple[int, str]]


def render_page(report: Report, session: Session, alignment: Alignment | None) -> str:
    found = report.divergence
    return render(
        "report.html",
        name=session.name,
        report=report,
        points=_points(alignment, report) if alignment else [],
        ticks=[(f"1e{p}", _height(10.0**p)) for p in range(_LOWEST + 1, _HIGHEST, 2)],
        rows=list(_rows(session, alignment)),
        height=_height,
        listings=list(_listings(session, alignment, report)),
        culprit=found.module if found and found.kind != "failure" else None,
        marked=(found.line, found.built_line) if found else (),
    )


def _height(error: float) -> float:
    power = math.log10(error) if error else _LOWEST
    return (min(max(power, _LOWEST), _HIGHEST) - _LOWEST) / (_HIGHEST - _LOWEST)


def _points(alignment: Alignment, report: Report) -> list[Point]:
    scaffolding = alignment.scaffolding()
    steps = [s for n, s in enumerate(alignment.steps) if n not in scaffolding]
    points = [
        Point(
            index / max(len(steps) - 1, 1),
            _height(step.error),
            f"{step.path or 'root'}, model.py:{step.line}: {step.error:.2g}",
            bool(report.divergence) and step is alignment.blamed,
        )
        for index, step in enumerate(steps)
    ]
    stride = 1 + len(points) // _MAX_POINTS
    return [p for n, p in enumerate(points) if p.is_culprit or n % stride == 0]


def _rows(session: Session, alignment: Alignment | None) -> Iterator[Row]:
    layers, steps = (alignment.layers, alignment.steps) if alignment else ({}, [])
    for module in session.program.root.walk():
        path = ".".join(module.path)
        outputs = layers[path].outputs if path in layers else []
        error = max((steps[n].error for n in outputs if n < len(steps)), default=None)
        name = module.path[-1] if module.path else "model"
        yield Row(path, name, len(module.path), module.class_name, error)


def _listings(
    session: Session, alignment: Alignment | None, report: Report
) -> Iterator[Listing]:
    """Each class and function, beside the original code of one that it stands for."""
    reference, numbered = session.reference, list(enumerate(session.package.code, 1))
    try:
        definitions = ast.parse("\n".join(session.package.code)).body
    except (SyntaxError, ValueError):
        yield Listing("model.py", reference.script_code(""), numbered)
        return
    modules = list(session.program.root.walk())[::-1]
    paths = {module.class_name: ".".join(module.path) for module in modules}
    layers = alignment.layers if alignment else {}
    suspect = report.divergence.module if report.divergence else ""
    # The last one wins: the first instance, or the nearest that holds the divergence.
    holders = [p for p in layers if f"{suspect}.".startswith(f"{p}.")]
    paths |= {layers[path].class_name: path for path in [*reversed(layers), *holders]}
    for node in reversed(definitions):
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            path = paths.get(node.name)
            script = (
                reference.function_code(node.name)
                if path is None
                else reference.script_code(path)
            )
            title = f"{node.name} ({path})" if path else node.name
            yield Listing(title, script, numbered[node.lineno - 1 : node.end_lineno])
