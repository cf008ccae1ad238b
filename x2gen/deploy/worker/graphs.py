"""Save a model as a static graph."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import paddle
from paddle.static.pir_io import pir_prune_with_input

from x2gen.deploy.inputs import NEW, Inputs, unique
from x2gen.deploy.messages import Capture, CaptureForOnnx, Tensors
from x2gen.deploy.worker import adapters
from x2gen.deploy.worker.attributes import Place
from x2gen.deploy.worker.branches import unlike_arms
from x2gen.deploy.worker.caches import fill
from x2gen.deploy.worker.conditions import Guard
from x2gen.deploy.worker.control import carrying
from x2gen.deploy.worker.dygraph import EagerCall, State
from x2gen.deploy.worker.flat import Flat
from x2gen.deploy.worker.hoisting import hoist_constants
from x2gen.deploy.worker.layout import StateLayout
from x2gen.deploy.worker.line_map import LineMap, Stacks
from x2gen.deploy.worker.loops import safe_loops
from x2gen.deploy.worker.memory import Memory
from x2gen.deploy.worker.numbers import exact_numbers
from x2gen.deploy.worker.pooling import even_pooling
from x2gen.deploy.worker.resizing import centred_resizing
from x2gen.deploy.worker.rewriting import rewrite
from x2gen.deploy.worker.scalars import store_in_graph
from x2gen.deploy.worker.sequences import free_zips
from x2gen.deploy.worker.sizes import python_numbers, scalar
from x2gen.deploy.worker.writes import written_weights
from x2gen.harness.wire import Located, Say
from x2gen.harness.worker import packages

# Gives a graph's operators, and the options that `jit.save` needs for it.
Survey = Callable[[Any, list[Any]], tuple[Stacks, dict[str, Any]]]


class GraphMaker:
    """It makes graphs from an adapted copy of the package's code."""

    def __init__(
        self,
        job: Capture,
        flat: Flat,
        inputs: Inputs,
        say: Say,
        survey: Survey,
        cached: State,
    ) -> None:
        self.job, self.flat, self.inputs = job, flat, inputs
        self.say, self.survey, self.cached = say, survey, cached
        self.line_map = LineMap()
        self.assigned: set[str] = set()  # the names of attributes
        scratch = Path(f"{job.prefix}.code")
        scratch.mkdir(exist_ok=True)
        for name in ("_ops", "model"):
            source, copy = Path(job.package, f"{name}.py"), scratch / f"{name}.py"
            if source.is_file():
                lines = rewrite(source, copy, f"{packages.NAME}.{name}", self.assigned)
                self.line_map.copied = {(str(copy), n): old for n, old in lines.items()}
        say(Located(self.line_map.copied))
        self.package = packages.import_package(job.package, str(scratch))
        helpers: Any = sys.modules.get(f"{packages.NAME}._ops")
        if helpers:
            helpers.store_in_graph = store_in_graph
        if helpers and job.signature.is_step:
            helpers.may_meet_onednn = paddle.jit.not_to_static(lambda: False)

    @property
    def taken(self) -> list[str]:
        return [*self.inputs.tensors, *self.flat.names.values()]

    def load(self) -> paddle.nn.Layer:
        """Afresh: a model that has been called may hold caches that fit one size."""
        model = fill(self.package.load(**self.job.loading).eval(), self.cached)
        for weight in model.parameters():  # helpers leave out what only gradients need
            weight.stop_gradient = True
        return model

    def build(self, layout: StateLayout, first: EagerCall) -> Built:
        model, guard = self.load(), Guard(self.line_map.current)
        memory = adapters.memory = Memory(model, layout, guard, self.cached.keys())
        built = Built(self, layout, memory, list(first.results))
        # Without `stop_gradient`, a mask that comes from an input cannot be expanded.
        built.specs = [
            paddle.static.InputSpec(list(s.shape), s.dtype, name, stop_gradient=True)
            for name, s in (self.inputs.tensors | layout.specs).items()
        ]
        built.layer = _Root(model, partial(built.run, model, first)).eval()
        with ExitStack() as patches:
            for patch in (
                mock.patch.dict(os.environ, TRANSLATOR_DISABLE_NEW_ERROR="1"),
                # No gradient is taken, and a write to the result must reach the tensor.
                mock.patch.object(paddle.pir.Value, "detach", _itself),
                exact_numbers(),
                python_numbers(),
                even_pooling(),
                centred_resizing(),
                safe_loops(),
                memory.watching(self.assigned),
                carrying(memory),
                unlike_arms(self.line_map.current),
                free_zips(guard),
                self.line_map.reported(self.say),
            ):
                patches.enter_context(patch)
            try:
                paddle.jit.to_static(built.layer, [built.specs], full_graph=True)
                built.graph = built.layer.forward.concrete_program
            except Exception as error:  # it may come from state that was not known
                built.error = error
        return built


@paddle.jit.not_to_static
def _itself(x: Any) -> Any:
    return x


class _Root(paddle.nn.Layer):
    def __init__(self, model: paddle.nn.Layer, run: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.run = paddle.jit.not_to_static(lambda inputs: run(inputs))

    def forward(self, inputs: list[paddle.Tensor]) -> list[paddle.Tensor]:
        return self.run(inputs)


@dataclass
class Built:
    """A graph, and what building it showed."""

    builder: GraphMaker
    layout: StateLayout
    memory: Memory
    places: list[str]  # of the results
    specs: Any = None
    layer: Any = None
    graph: Any = None
    error: Exception | None = None
    written: dict[str, bool] = field(default_factory=dict)

    @property
    def state(self) -> set[Place]:
        names = [name for name, prepares in self.written.items() if not prepares]
        return self.memory.changed() | self.memory.holding(names)

    @property
    def prepared(self) -> set[Place]:
        """These are no state if each call leaves them the same."""
        return self.memory.holding(self.written)

    @property
    def outputs(self) -> list[str]:
        names: list[str] = []
        for place in self.places:
            own = self.builder.flat.names[place]
            names.append(unique(own, [*self.builder.inputs.tensors, *names]))
        return [*names, *(NEW + name for name in self.layout.specs)]

    def expected(self, step: EagerCall) -> Tensors:
        state = self.layout.outputs(step.state)
        return step.results | {name: state[name] for name in self.layout.specs}

    def run(
        self, model: paddle.nn.Layer, first: EagerCall, inputs: list[Any]
    ) -> list[Any]:
        count = len(self.builder.inputs.tensors)

        def call() -> list[Any]:
            found = self.builder.flat(model, inputs[:count])
            if list(found) != self.places:
                raise TypeError(f"the graph gives {list(found)}, and not {self.places}")
            return list(found.values())

        outputs = self.memory.run(call, dict(zip(self.layout.specs, inputs[count:])))
        program = paddle.static.default_main_program()
        self.written = written_weights(program)
        if self.written.keys() - self.memory.tensor_names():
            raise TypeError("it writes to a default or a global tensor")
        if self.memory.changed() - self.layout.held.keys():
            raise TypeError("it has more state")  # and may use it outside its block
        if self.builder.job.checks_shapes:
            hoist_constants(program.global_block())
            outputs = _with_shapes_checked(program, inputs, outputs)
        data = [array.data.tobytes() for array in self.expected(first).values()]
        outputs = [_copied(x, data[:n].count(data[n])) for n, x in enumerate(outputs)]
        is_onnx = isinstance(self.builder.job, CaptureForOnnx)
        return [scalar(x) if is_onnx and not x.ndim else x for x in outputs]

    def save(self) -> dict[str, int]:
        """Returns the first line of model.py that makes each operator."""
        found, is_newer = self.graph.parameters, paddle.framework.use_pir_api()
        # `jit.save` finds only the tensors that a layer holds, and so no default.
        for index, tensor in enumerate(found[0] if is_newer else found):
            self.layer._buffers[f"constant_{index}"] = tensor
        stacks, options = self.builder.survey(self.graph, self.specs)
        fetch, names = paddle._pir_ops.fetch, self.outputs
        with mock.patch.object(
            paddle._pir_ops, "fetch", lambda x, _, n: fetch(x, names[n], n)
        ):
            paddle.jit.save(self.layer, self.builder.job.prefix, **options)
        return self.builder.line_map.first_lines(stacks)


def _copied(tensor: paddle.Tensor, twins: int) -> paddle.Tensor:
    """`jit.save` takes a last `x + 1` for `x`; the predictor loses one of two twins."""
    for _ in range(1 + twins):
        tensor = paddle.assign(tensor)
    return tensor


def _with_shapes_checked(program: Any, inputs: list[Any], outputs: list[Any]) -> Any:
    """The check comes before all else, and keeps no input in use."""
    guard = Guard(lambda: None)
    if used := _inputs_of(_pruned(program, outputs)):
        paddle.pir.set_insertion_point_after(inputs[-1].get_defining_op())
        guard.check_shapes([x for x in inputs if x.name in used])
        paddle.pir.set_insertion_point_to_block_end(program.global_block())
    # That takes each out of oneDNN's layout too, in which no predictor would take it.
    return list(map(guard.tied, outputs))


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
