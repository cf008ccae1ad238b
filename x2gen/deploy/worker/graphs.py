"""Save a model as a static graph."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import paddle
from paddle.static.pir_io import pir_prune_with_input

from x2gen.deploy.inputs import Inputs
from x2gen.deploy.messages import Capture
from x2gen.deploy.worker.flat import Flat
from x2gen.deploy.worker.line_map import LineMap, Stacks
from x2gen.deploy.worker.loops import safe_loops
from x2gen.deploy.worker.numbers import exact_numbers
from x2gen.deploy.worker.rewriting import rewrite
from x2gen.harness.wire import Located, Say
from x2gen.harness.worker import packages

# Gives a graph's operators, and the options that `jit.save` needs for it.
Survey = Callable[[Any, list[Any]], tuple[Stacks, dict[str, Any]]]


def load_adapted(
    folder: str, scratch: Path, line_map: LineMap, say: Say
) -> paddle.nn.Layer:
    """Afresh, too: a model that has been called may hold caches that fit one size."""
    scratch.mkdir()
    for name in ("_ops", "model"):
        source, copy = Path(folder, f"{name}.py"), scratch / f"{name}.py"
        if source.is_file():
            lines = rewrite(source, copy, f"{packages.NAME}.{name}")
            line_map.copied = {(str(copy), new): old for new, old in lines.items()}
    say(Located(line_map.copied))
    model = packages.import_package(folder, str(scratch)).load().eval()
    for weight in model.parameters():  # helpers then leave out what only gradients need
        weight.stop_gradient = True
    return model


def save(
    flat: Flat, inputs: Inputs, job: Capture, say: Say, survey: Survey
) -> dict[str, int]:
    """Returns the first line of model.py that makes each operator."""
    line_map = LineMap()
    flat.model = load_adapted(job.package, Path(f"{job.prefix}.code"), line_map, say)
    # Without `stop_gradient`, a mask that comes from an input cannot be expanded.
    specs = [
        paddle.static.InputSpec(list(spec.shape), spec.dtype, name, stop_gradient=True)
        for name, spec in inputs.tensors.items()
    ]
    plain_errors = mock.patch.dict(os.environ, TRANSLATOR_DISABLE_NEW_ERROR="1")
    with plain_errors, exact_numbers(), safe_loops(), line_map.reported(say):
        static = paddle.jit.to_static(flat, input_spec=[specs], full_graph=True)
        graph = static.forward.concrete_program
    stacks, options = survey(graph, specs)
    paddle.jit.save(static, job.prefix, **options)
    return line_map.first_lines(stacks)


def survey(graph: Any, specs: list[Any]) -> tuple[Stacks, dict[str, Any]]:
    program = _pruned(graph)  # a block does not keep its program alive
    block = program.global_block()
    # `jit.save` raises unless it is told which inputs no output depends on.
    used = [op.attrs()["name"] for op in block.ops if op.name() == "pd_op.data"]
    options = {"input_spec": [specs], "input_names_after_prune": used}
    return list(_stacks(block)), options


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
