"""`x2gen export`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from x2gen.commands.terminal import Progress, Reply
from x2gen.deploy.capturing import Graph
from x2gen.deploy.flow import Request, export
from x2gen.deploy.formats import Made
from x2gen.harness.values import Array, mapped


def export_package(request: Request, inputs: Path | None, progress: Progress) -> Reply:
    values = _read(inputs) if inputs else None
    exported = export(replace(request, values=values), progress)
    parts = [_as_json(exported.format, *part) for part in exported.parts]
    parts[-1]["notes"] += exported.kept
    lines = (
        line
        for data, (graph, _) in zip(parts, exported.parts)
        for line in _lines(data, graph.is_random)
    )
    return Reply("\n".join(lines), parts[-1] | {"other_parts": parts[:-1]})


def _read(file: Path) -> Any:
    """Only this needs torch."""
    import torch

    from x2gen.ir.dtypes import name_of
    from x2gen.verify.given import read_tensors

    def leaf(x: Any) -> Any:
        if not isinstance(x, torch.Tensor):
            return x
        data = x.float() if x.dtype == torch.bfloat16 else x
        return Array(data.numpy(force=True), name_of(x.dtype))

    return mapped(read_tensors(file), leaf)


def _as_json(format_: str, graph: Graph, made: Made) -> dict[str, Any]:
    tensors = graph.inputs.tensors | graph.state
    unused = [name for name in graph.inputs.tensors if name not in made.inputs]
    notes = [f"No output depends on {name}, so it is no input" for name in unused]
    notes += [
        f"The exported model fails where the branch in line {line} of model.py changes "
        "the rank or type of the state: start again from the initial state there"
        for line in graph.dead_ends
    ]
    notes += [
        f"The branch in line {line} of model.py is fixed: the exported model fails on an "
        "input that would take its other arm"
        for line in graph.fixed_lines
    ]
    notes += [
        f"Only the first call runs line {line} of model.py: the exported model fails on "
        "an input for which it would store another value than in the check"
        for line in graph.settled_lines
    ]
    if count := sum(graph.unstable.values()):
        notes += [
            f"The check set aside {count} of the inputs that it drew, since the "
            "model amplifies rounding there: dygraph cannot repeat its own result"
        ]
    if graph.is_training:
        notes += ["The package loads in training mode, and was exported in eval mode"]
    ran_on = dict.fromkeys(map(graph.sizes, graph.calls))
    return {
        "format": format_,
        "method": graph.inputs.method,
        "files": sorted(map(str, made.files)),
        "inputs": {n: str(replace(tensors[n], bounds=None)) for n in made.inputs},
        "outputs": dict(zip(made.outputs, graph.expected[0])),
        "state": [name for name in made.inputs if name in graph.initial],
        "ran_in": made.ran_in or None,
        "ran_on": list(ran_on) if made.ran_in else [],
        "relative_error": None if graph.is_random else made.error,
        "onednn": made.onednn,
        "keeps_memory": made.keeps_memory,
        "notes": made.notes + notes,
    }


def _lines(data: dict[str, Any], is_random: bool) -> Iterator[str]:
    yield f"Wrote {' and '.join(data['files'])}"
    yield from (f"  input   {name}: {spec}" for name, spec in data["inputs"].items())
    yield from (f"  output  {name}: {at}" for name, at in data["outputs"].items())
    if data["state"]:
        yield "The .npz file has the first state. Then pass each output new_NAME as NAME."
    calls = (text.split() for text in data["ran_on"])
    sizes = (" ".join([*call[:2], "..."] if call[3:] else call) for call in calls)
    ran = f"{data['ran_in']}, at {' and at '.join(dict.fromkeys(sizes))}"
    if data["ran_in"] and is_random:
        yield f"Ran in {ran}. It draws random numbers, so values were not compared."
    elif data["ran_in"]:
        error = data["relative_error"]
        yield f"Matches dygraph in {ran} (largest relative error {error:.1e})."
    yield from (f"{note}." for note in data["notes"])
