"""Save a model as a static graph."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import paddle
from paddle.static.pir_io import pir_prune_with_input

from ...verify.worker import packages
from . import Job, Say
from .flat import Flat
from .loops import safe_loops
from .origins import Origins
from .rewriting import rewrite


def load_adapted(origins: Origins, scratch: Path) -> paddle.nn.Layer:
    """Afresh, too: a model that has been called may hold caches that fit one size."""
    scratch.mkdir()
    for name in ("_ops", "model"):
        source, copy = Path(origins.folder, f"{name}.py"), scratch / f"{name}.py"
        if source.is_file():
            lines = rewrite(source, copy, f"{packages.NAME}.{name}")
            origins.copied = {(str(copy), new): old for new, old in lines.items()}
    return packages.import_package(origins.folder, str(scratch)).load().eval()


def save(flat: Flat, origins: Origins, job: Job, say: Say) -> None:
    flat.model = load_adapted(origins, Path(f"{job['prefix']}.code"))
    # Without `stop_gradient`, a mask that comes from an input cannot be expanded.
    specs = [
        paddle.static.InputSpec(list(shape), dtype, name, stop_gradient=True)
        for name, shape, dtype, _ in job["inputs"]
    ]
    plain_errors = mock.patch.dict(os.environ, TRANSLATOR_DISABLE_NEW_ERROR="1")
    with plain_errors, safe_loops(), origins.reported(say):
        static = paddle.jit.to_static(flat, input_spec=[specs], full_graph=True)
        graph = static.forward.concrete_program
    stacks: Iterator[tuple[str, list[str]]]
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
    say({"operators": origins.first_lines(stacks)})
    paddle.jit.save(static, job["prefix"], **options)


def _stacks(block: Any) -> Iterator[tuple[str, list[str]]]:
    for op in block.ops:
        if op.has_attr("op_callstack"):
            yield op.name().removeprefix("pd_op."), op.callstack
        for inner in op.blocks():
            yield from _stacks(inner)


def _pruned(graph: Any) -> Any:
    """A copy with only what the outputs need, which is what gets saved."""
    copies = paddle.pir.IrMapping()
    program = graph.main_program.clone(copies)
    outputs = map(copies.look_up, paddle.utils.flatten(graph.outputs))
    pir_prune_with_input(program, [], list(outputs))
    return program
