"""`x2gen export`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from x2gen.commands.terminal import Progress, Reply
from x2gen.deploy.capturing import Graph
from x2gen.deploy.flow import Request, export
from x2gen.deploy.formats import Made
from x2gen.deploy.inputs import sizes


def export_package(request: Request, progress: Progress) -> Reply:
    format_, graph, made = export(request, progress)
    data = _as_json(format_, graph, made)
    return Reply("\n".join(_lines(data, graph.is_random)), data)


def _as_json(format_: str, graph: Graph, made: Made) -> dict[str, Any]:
    tensors = graph.inputs.tensors
    unused = [name for name in tensors if name not in made.inputs]
    notes = [f"No output depends on {name}, so it is no input" for name in unused]
    if graph.is_training:
        notes += ["The package loads in training mode, and was exported in eval mode"]
    return {
        "format": format_,
        "files": sorted(map(str, made.files)),
        "inputs": {n: str(replace(tensors[n], bounds=None)) for n in made.inputs},
        "outputs": dict(zip(made.outputs, graph.expected[0])),
        "ran_in": made.ran_in or None,
        "ran_on": list(dict.fromkeys(map(sizes, graph.calls))) if made.ran_in else [],
        "relative_error": None if graph.is_random else made.error,
        "onednn": made.onednn,
        "notes": made.notes + notes,
    }


def _lines(data: dict[str, Any], is_random: bool) -> Iterator[str]:
    yield f"Wrote {' and '.join(data['files'])}"
    yield from (f"  input   {name}: {spec}" for name, spec in data["inputs"].items())
    yield from (f"  output  {name}: {at}" for name, at in data["outputs"].items())
    ran = f"{data['ran_in']}, at {' and at '.join(data['ran_on'])}"
    if data["ran_in"] and is_random:
        yield f"Ran in {ran}. It draws random numbers, so values were not compared."
    elif data["ran_in"]:
        error = data["relative_error"]
        yield f"Matches dygraph in {ran} (largest relative error {error:.1e})."
    yield from (f"{note}." for note in data["notes"])
