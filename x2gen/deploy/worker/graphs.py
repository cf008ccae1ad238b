"""Save a model as a static graph."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import paddle
from paddle.static.pir_io import pir_prune_with_input

from x2gen.deploy.inputs import Inputs
from x2gen.deploy.messages import Capture
from x2gen.deploy.worker import adapters
from x2gen.deploy.worker.conditions import Guard
from x2gen.deploy.worker.control import carrying
from x2gen.deploy.worker.flat import Flat
from x2gen.deploy.worker.line_map import LineMap, Stacks
from x2gen.deploy.worker.loops import safe_loops
from x2gen.deploy.worker.numbers import exact_numbers
from x2gen.deploy.worker.pooling import even_pooling
from x2gen.deploy.worker.rewriting import rewrite
from x2gen.deploy.worker.sizes import python_numbers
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
    guard = adapters.guard = Guard(line_map.current)
    flat.calling.guarded = partial(_guarded, guard, job.checks_shapes)
    with ExitStack() as patches:
        for patch in (
            mock.patch.dict(os.environ, TRANSLATOR_DISABLE_NEW_ERROR="1"),
            exact_numbers(),
            python_numbers(),
            even_pooling(),
            safe_loops(),
            carrying(guard),
            line_map.reported(say),
        ):
            patches.enter_context(patch)
        static = paddle.jit.to_static(flat, input_spec=[specs], full_graph=True)
        graph = static.forward.concrete_program
    # `jit.save` finds only the tensors that a layer holds, and so no default.
    for index, tensor in enumerate(_constants(graph)):
        flat._buffers[f"constant_{index}"] = tensor
    stacks, options = survey(graph, specs)
    paddle.jit.save(static, job.prefix, **options)
    return line_map.first_lines(stacks)


def _constants(graph: Any) -> list[paddle.Tensor]:
    return graph.parameters[0] if paddle.framework.use_pir_api() else graph.parameters


def _guarded(
    guard: Guard, checks_shapes: bool, inputs: list[Any], outputs: list[Any]
) -> list[Any]:
    outputs = [guard.tied(outputs[0]), *outputs[1:]]
    program = paddle.static.default_main_program()
    if checks_shapes and (used := _inputs_of(_pruned(program, outputs))):
        first = Guard(guard.line)
        fed = [x for x in inputs if x.name in used]
        paddle.pir.set_insertion_point_after(inputs[-1].get_defining_op())
        first.check_shapes(fed)
        paddle.pir.set_insertion_point_to_block_end(program.global_block())
        outputs[-1] = first.tied(outputs[-1])
    return outputs


def _inputs_of(program: Any) -> list[str]:
    operators = program.global_block().ops
    return [op.attrs()["name"] for op in operators if op.name() == "pd_op.data"]


def survey(graph: Any, specs: list[Any]) -> tuple[Stacks, dict[str, Any]]:
    # A block does not keep its program alive.
    program = _pruned(graph.main_program, graph.outputs)
    # `jit.save` raises unless it is told which inputs no output depends on.
    options = {"input_spec": [specs], "input_names_after_prune": _inputs_of(program)}
    return list(_stacks(program.global_block())), options


def _stacks(block: Any) -> Iterator[tuple[str, list[str]]]:
    for op in block.ops:
        if op.has_attr("op_callstack"):
            yield op.name().removeprefix("pd_op."), op.callstack
        for inner in op.blocks():
            yield from _stacks(inner)


def _pruned(whole: Any, outputs: Any) -> Any:
    """A copy with only what the outputs need, which is what gets saved."""
    copies = paddle.pir.IrMapping()
    program = whole.clone(copies)
    outputs = map(copies.look_up, paddle.utils.flatten(outputs))
    pir_prune_with_input(program, [], list(outputs))
    return program
