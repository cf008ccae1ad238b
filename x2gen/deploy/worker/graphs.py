"""Save a model as a static graph, and trace that graph back to model.py."""

from __future__ import annotations

import os
import re
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import paddle
from paddle.jit.dy2static import origin_info, program_translator
from paddle.static.pir_io import pir_prune_with_input

from ...verify.worker import packages
from . import Job, Say
from .flat import Flat

# Paddle's messages end with its own source line, and may begin with a C++ stack.
_NOISE = re.compile(r"(?s)^.*Error Message Summary:\s*-*|\(at [^()]*:\d+\)")


def save(flat: Flat, job: Job, say: Say) -> None:
    model = str(Path(job["package"], "model.py"))
    # A model that has been called may hold caches, which fit one size only.
    flat.model = packages.import_package(job["package"]).load().eval()
    specs = [
        paddle.static.InputSpec(list(shape), dtype, name)
        for name, shape, dtype, _ in job["inputs"]
    ]

    def reporting(*args: Any) -> Any:
        """`to_static` runs rewritten copies, and a crash names lines of those."""
        before = origin_info.global_origin_info_map.keys() | set()
        found = origin_info.create_and_update_origin_info_map(*args)
        say({"origins": _origins(found.keys() - before, model)})
        return found

    with (
        mock.patch.dict(os.environ, TRANSLATOR_DISABLE_NEW_ERROR="1"),
        mock.patch.object(
            program_translator, "create_and_update_origin_info_map", reporting
        ),
    ):
        static = paddle.jit.to_static(flat, input_spec=[specs], full_graph=True)
        graph = static.forward.concrete_program
    if job["is_legacy"]:
        # Paddle Lite crashes without the outputs that `clip_extra` removes.
        options: dict[str, Any] = {"clip_extra": False}
        operators = (op for block in graph.main_program.blocks for op in block.ops)
        stacks = ((op.type, op.attr("op_callstack")) for op in operators)
    else:
        program = _pruned(graph)
        block = program.global_block()
        stacks = _stacks(block)
        # `jit.save` raises unless it is told which inputs no output depends on.
        used = [op.attrs()["name"] for op in block.ops if op.name() == "pd_op.data"]
        options = {"input_spec": [specs], "input_names_after_prune": used}
    say({"operators": _first_lines(stacks, model)})
    paddle.jit.save(static, job["prefix"], **options)


def failure(error: Exception, folder: str) -> dict[str, Any]:
    """The error in a line, and the last line of model.py that it passed."""
    traceback.print_exception(error)
    model = str(Path(folder, "model.py"))
    frames = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
    lines = list(_origins(frames, model).values())
    found = packages.failure(error, folder)
    text = " ".join(_NOISE.sub("", str(error)).split())[:400]
    line = lines[-1] if lines else found["line"]
    return {"error": f"{type(error).__name__}: {text}", "line": line}


def _origins(places: Any, model: str) -> dict[tuple[str, int], int]:
    known = origin_info.global_origin_info_map
    return {
        place: known[place].location.lineno
        for place in places
        if place in known and known[place].location.filepath == model
    }


def _stacks(block: Any) -> Iterator[tuple[str, list[str]]]:
    for op in block.ops:
        if op.has_attr("op_callstack"):
            yield op.name().removeprefix("pd_op."), op.callstack
        for inner in op.blocks():
            yield from _stacks(inner)


def _first_lines(stacks: Iterator[tuple[str, list[str]]], model: str) -> dict[str, int]:
    """Where each kind of operator first comes from."""
    lines: dict[str, int] = {}
    pattern = re.compile(re.escape(model) + r'", line (\d+)')
    for name, stack in stacks:
        if name not in lines and (found := pattern.findall("".join(stack))):
            lines[name] = int(found[-1])
    return lines


def _pruned(graph: Any) -> Any:
    """A copy with only what the outputs need, which is what gets saved."""
    copies = paddle.pir.IrMapping()
    program = graph.main_program.clone(copies)
    outputs = map(copies.look_up, paddle.utils.flatten(graph.outputs))
    pir_prune_with_input(program, [], list(outputs))
    return program
