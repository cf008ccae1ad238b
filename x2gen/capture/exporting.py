"""Run `torch.export` once."""

from __future__ import annotations

import io
import logging
import pickle
import random
import re
import sys
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import numpy as np
import sympy
import torch
from torch.fx.experimental import _config
from torch.utils import _pytree as pytree

from x2gen.capture import nests, statements
from x2gen.capture.bookkeeping import brief_notes, callers_paths
from x2gen.capture.conditions import Axis, Conditions
from x2gen.capture.decisions import Decisions
from x2gen.capture.flags import watching_flags
from x2gen.capture.functions import tracing_backwards
from x2gen.capture.names import watching
from x2gen.capture.numbers import free_numbers
from x2gen.capture.state import Respelling, Uncapturable, storing_buffers, weights
from x2gen.ir.source import is_inside_torch
from x2gen.parser.exported.examples import SYMBOLS, squeezed_sizes
from x2gen.parser.exported.modules import graphs
from x2gen.parser.exported.recordings import COMPUTED, HOLDER

_OWN_FRAME = re.compile(r' *File ".*x2gen[/\\]capture[/\\].*\n(?: {4}.*\n?)*')
# Calls the module, given the graph's inputs.
Runner = Callable[[list[Any]], Any]


@dataclass
class Export:
    program: Any
    result: Any  # with `COMPUTED` in place of each output of the graph
    conditions: Conditions
    reads_mode: bool  # the code may go another way in the other mode
    # Where the code asks whether a size is 1, the answer that this graph is for.
    ones: dict[Axis, bool] = field(default_factory=dict)

    @property
    def code(self) -> list[str]:
        modules = self.program.graph_module.modules()
        return [repr(self.result), *(getattr(m, "code", "") for m in modules)]


class _Holder(torch.nn.Module):
    """Export takes only `forward`, and only some kinds of argument and result."""

    def __init__(self, module: Any, run: Runner) -> None:
        super().__init__()
        self.add_module(HOLDER, module)
        self.run = run

    def forward(self, *inputs: Any) -> Any:
        return self.run(list(inputs))


def export(
    module: Any,
    run: Runner,
    inputs: list[Any],
    free: Collection[Axis],
    as_one: Collection[Axis] = (),
) -> Export:
    """Raises whatever the module or export does."""
    decisions, sizes, results = Decisions(), {}, []
    modes: list[bool] = []
    real = weights(module)
    for name, part in module.named_modules():
        if part._backward_hooks or part._backward_pre_hooks:
            raise Uncapturable(f"`{name or 'self'}` has a backward hook")

    def watched(fakes: list[Any]) -> tuple[Any, ...]:
        found = {(n, axis): fakes[n].shape[axis] for n, axis in sorted(free)}
        sizes.update({k: v for k, v in found.items() if isinstance(v, torch.SymInt)})
        made: list[Any] = []
        stand_ins = {id(real[name]): fake for name, fake in weights(module).items()}
        with tracing_backwards(), ExitStack() as stack:
            stack.enter_context(
                mock.patch("torch.compiler.is_exporting", _is_exporting)
            )
            if sizes:
                ones = [sizes[axis] for axis in as_one]
                stack.enter_context(decisions.watching(list(sizes.values()), ones))
            if sizes or not all(map(torch.Tensor.dim, fakes)):
                stack.enter_context(free_numbers(module))
            with (
                storing_buffers(module, made),
                Respelling(stand_ins) as respelling,
                _without_python_draws(),
                watching_flags() as reads,
            ):
                made.append(nests.plain(run(fakes)))
        modes.extend(reads)
        decisions.saw_sizes = respelling.saw_sizes
        leaves, spec = pytree.tree_flatten(made[0])
        results.append(spec.unflatten([_marked(leaf) for leaf in leaves]))
        return tuple(leaf for leaf in leaves if _marked(leaf) is COMPUTED)

    shapes = tuple(
        {axis: torch.export.Dim.AUTO for axis in range(x.dim()) if (n, axis) in free}
        for n, x in enumerate(inputs)
    )
    # Otherwise export takes a free size to be above 1, and checks that nowhere.
    with quietly(), _config.patch(backed_size_oblivious=True), torch.enable_grad():
        with brief_notes(), callers_paths(), watching() as names:
            program = torch.export.export(
                _Holder(module, watched),
                tuple(inputs),
                dynamic_shapes=(shapes,) if free else None,
                strict=False,
            )
        names.annotate(program)
        _forget_holder(program)
        _keep_ranks(program, decisions)
        decisions.saw_sizes |= any(
            isinstance(node.meta.get("val"), SYMBOLS)
            for graph in graphs(program)
            for node in graph.nodes
        )
        return Export(program, results[-1], Conditions(decisions, sizes), any(modes))


def _marked(leaf: Any) -> Any:
    if isinstance(leaf, (torch.Tensor, *SYMBOLS)):
        return COMPUTED
    if isinstance(leaf, np.generic):
        return leaf.item()
    if leaf is None or isinstance(leaf, int | float | str):
        return leaf
    raise Uncapturable(
        f"it returns a {type(leaf).__name__}, which Paddle code cannot build"
    )


def _forget_holder(program: Any) -> None:
    """The parser counts frames and modules, as it does in a file."""
    for node in (node for graph in graphs(program) for node in graph.nodes):
        if trace := node.meta.get("stack_trace"):
            node.meta["stack_trace"] = _OWN_FRAME.sub("", trace)
        if stack := node.meta.get("nn_module_stack"):
            node.meta["nn_module_stack"] = {
                key: (name.removeprefix(HOLDER).removeprefix("."), kind)
                for key, (name, kind) in stack.items()
                if name.startswith(HOLDER)
            } or {"": ("", "")}


def _keep_ranks(program: Any, decisions: Decisions) -> None:
    """Code that follows a `squeeze` has seen the rank that the example gave."""
    for node in program.graph.nodes:
        for size in squeezed_sizes(node):
            if size.node.hint is not None and any(u.op != "output" for u in node.users):
                test = sympy.Eq if size.node.hint == 1 else sympy.Ne
                decisions.validations[test(size.node.expr, 1)] = None


def _is_exporting() -> bool:
    """Such a loop would be unrolled, for the sake of formats that lack an operator."""
    caller = sys._getframe(1)
    if is_inside_torch(caller.f_code.co_filename):
        return True
    return not any(
        map(statements.loops_only_for_export, (caller, caller.f_back or caller))
    )


@contextmanager
def _without_python_draws() -> Iterator[None]:
    def states() -> bytes:
        return pickle.dumps((random.getstate(), np.random.get_state()))

    before = states()
    yield
    if states() != before:
        raise Uncapturable(
            "it draws from Python's or NumPy's random numbers: draw from torch's"
        )


@contextmanager
def quietly() -> Iterator[None]:
    """Export prints whole graphs when it fails, and the model runs many times."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(),
            redirect_stderr(io.StringIO()),
            redirect_stdout(io.StringIO()),
        ):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)
