"""Capture each method of a live module, in each mode and form of call."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from x2gen.capture import nests, running
from x2gen.capture.conditions import Axis
from x2gen.capture.examples import Example, Live, filled
from x2gen.capture.failures import describe
from x2gen.capture.freeing import Freeing
from x2gen.capture.idle_layers import note_idle_layers
from x2gen.capture.modes import freeze_as_trained
from x2gen.capture.signatures import Arguments, Parameters
from x2gen.capture.sizes import note_sizes
from x2gen.errors import ConversionError
from x2gen.ir.graph import TRAINING
from x2gen.ir.program import Program
from x2gen.parser.borrowing import Loan, keeping_random_state
from x2gen.parser.exported.live import read_recorded
from x2gen.parser.exported.recordings import Case, CaseGraph, RecordedMethod


class ExportFailure(ConversionError):
    """The module runs, but export cannot hold it."""


def capture(source: Live, loops: list[str] | None = None) -> Program:
    """`loops` gains the place of each loop that went by a size, and was unrolled."""
    loops = [] if loops is None else loops
    module = source.module
    with keeping_random_state(), Loan(shares_parameters=True) as loan:
        loan.borrow(module)
        methods = [_Method(module, *item, loops) for item in source.methods.items()]
        if any(map(torch.nn.parameter.is_lazy, module.parameters())):
            _initialise(module, methods, loan)
        program = read_recorded(module, [method.record() for method in methods])
        freeze_as_trained(module, program)
        note_sizes(module, program)
        note_idle_layers(module, program)
    return program


def _initialise(module: Any, methods: list[_Method], loan: Loan) -> None:
    """A lazy layer gets its weights in its first call."""
    modes = [(part, part.training) for part in module.modules()]
    for part, _ in modes:
        part.training = False
    with loan.guarding(), torch.no_grad():
        for method in methods:
            method.call(nests.copied(method.parameters.calls[0]))
    for part, training in modes:
        part.training = training


def _without_idle_mode(graphs: list[CaseGraph]) -> list[CaseGraph]:
    """Where each graph serves both modes, it need be read only once."""
    evaluated = [graph for graph in graphs if not graph.case[TRAINING]]
    if {id(g.exported) for g in graphs} != {id(g.exported) for g in evaluated}:
        return graphs
    for graph in evaluated:
        del graph.case[TRAINING]
    return evaluated


class _Method:
    def __init__(
        self, module: Any, name: str, example: Example, loops: list[str]
    ) -> None:
        self.module, self.name, self.example = module, name, example
        self.loops = loops
        self.parameters = Parameters(example.signature(module, name), example)
        self.fullest = nests.copied(self.parameters.fullest)
        leaves = pytree.tree_leaves(nests.plain(self.fullest))
        self.leaves = [n for n, leaf in enumerate(leaves) if torch.is_tensor(leaf)]
        for leaf in leaves:
            if not isinstance(leaf, torch.Tensor | int | float | str | None):
                raise ConversionError(
                    f"the example for {name}() holds a {type(leaf).__name__}: pass "
                    "tensors, numbers and strings, in tuples, lists, dicts or dataclasses"
                )

    def call(self, arguments: Arguments) -> Any:
        args, keywords = self.parameters.split(arguments)
        return self.example.bound_to(self.module, self.name)(*args, **keywords)

    def record(self) -> RecordedMethod:
        parameters = self.parameters
        method = RecordedMethod(
            self.name,
            nests.plain(self.fullest),
            parameters.defaults,
            len(parameters.keywords),
            parameters.spread,
        )
        variants = [(k, nests.copied(call)) for k, call in parameters.variants()]
        for absent, call in variants:
            self._record_modes(method, absent, call)
        if not method.failures:
            method.recordings = _without_idle_mode(method.recordings)
        for name, filler in self.example.fillers.items():
            method.fillers[name] = self._filler(filler, method, variants)
        return method

    def _record_modes(
        self, method: RecordedMethod, absent: dict[str, bool], call: Arguments
    ) -> None:
        # Numbers are free unless Python code goes by them.
        numbers = [] if self.example.function else self.parameters.numbers
        options = [self._freeing(self.call, call, numbers=numbers)] if numbers else []
        options.append(self._freeing(self.call, call))
        for training in (False, True):
            case: Case = {TRAINING: training}
            case.update(absent.items())
            if options[1:]:
                try:
                    method.recordings += self._recorded(options[0], case, call)
                    continue
                except ConversionError:
                    del options[0]
            try:
                method.recordings += self._recorded(options[0], case, call)
            except ConversionError as error:
                if not method.recordings:
                    raise
                method.failures.append((case, str(error)))

    def _recorded(
        self, freeing: Freeing, case: Case, call: Arguments
    ) -> list[CaseGraph]:
        place, training = f"{type(self.module).__name__}.{self.name}", case[TRAINING]
        try:
            expected = freeing.behaviour(training)
        except Exception as error:  # the module's own code
            cause = f"{place} fails on the example: {describe(error)}"
            raise ConversionError(cause) from error
        absent = {name: case[name] for name in self.parameters.optional}
        try:
            probes = () if training else self._probes(absent)
            return self._graphs(freeing, case, call, expected, probes)
        except Exception as error:
            cause = f"{place} cannot be captured: {describe(error)}"
            raise ExportFailure(cause) from error

    def _probes(self, absent: dict[str, bool]) -> Iterator[list[Any]]:
        """The graph's inputs for each probe that leaves out the same arguments."""
        for probe in self.example.probes:
            call = filled(probe, self.example.fillers)
            if all((call[name] is None) == flag for name, flag in absent.items()):
                yield [
                    tensor
                    for name, fullest in self.fullest.items()
                    for tensor in nests.tensors(call[name]) or nests.tensors(fullest)
                ]

    def _graphs(
        self,
        freeing: Freeing,
        case: Case,
        call: Arguments,
        expected: running.Behaviour,
        probes: Iterable[list[Any]] = (),
    ) -> list[CaseGraph]:
        graphs = freeing.capture(case.get(TRAINING, False), expected)
        freeing.check_lengths(graphs)
        self.loops += filter(None, [freeing.loop])
        for inputs in probes:
            freeing.check_at(graphs, inputs)
        return [
            CaseGraph(
                case
                | {
                    (self.leaves[n], axis): is_one
                    for (n, axis), is_one in made.ones.items()
                },
                made.program,
                nests.plain(call),
                made.result,
                made.conditions.texts(self.leaves),
                expected.calls,
                list(freeing.numbers),
                made.conditions.is_loose,
            )
            for made in graphs
        ]

    def _filler(
        self,
        filler: Callable[..., Any],
        method: RecordedMethod,
        variants: list[tuple[dict[str, bool], Arguments]],
    ) -> list[CaseGraph]:
        names = list(inspect.signature(filler).parameters)
        cases: dict[Any, Arguments] = {}
        for absent, call in variants:
            if any(absent.items() <= r.case.items() for r in method.recordings):
                case = {name: absent[name] for name in names if name in absent}
                cases.setdefault(tuple(case.items()), {k: call[k] for k in names})
        found = []
        for key, call in cases.items():
            freeing = self._freeing(
                lambda given: filler(**given), call, torch.nn.Module()
            )
            expected = freeing.behaviour(False)
            found += self._graphs(freeing, dict(key), call, expected)
        return found

    def _freeing(
        self,
        function: Callable[[Arguments], Any],
        call: Arguments,
        module: Any = None,
        numbers: Sequence[str] = (),
    ) -> Freeing:
        """Every graph takes every tensor, so that a size has one symbol in all."""
        inputs: list[Any] = []
        free: set[Axis] = set()
        starts = {}
        optional: set[int] = set()
        for name, fullest in self.fullest.items():
            starts[name], own = len(inputs), nests.tensors(call.get(name))
            inputs += own or nests.tensors(fullest)
            if name in self.parameters.optional:
                optional.update(range(starts[name], len(inputs)))
            if own:
                for n, axes in enumerate(self._free_axes(name, call[name])):
                    free |= {(starts[name] + n, axis % own[n].dim()) for axis in axes}

        for name in numbers:
            dtype = torch.float64 if isinstance(call[name], float) else torch.int64
            inputs.append(torch.tensor(call[name], dtype=dtype))

        def run(tensors: list[Any]) -> Any:
            given = {
                k: nests.with_tensors(v, tensors[starts[k] :]) for k, v in call.items()
            }
            boxes = tensors[len(tensors) - len(numbers) :]
            return function(given | {k: box.item() for k, box in zip(numbers, boxes)})

        module = self.module if module is None else module
        return Freeing(module, run, inputs, free, optional, numbers)

    def _free_axes(self, name: str, value: Any) -> list[Any]:
        if name not in (self.example.shapes or {}):
            return [range(tensor.dim()) for tensor in nests.tensors(value)]
        leaves, spec = pytree.tree_flatten(nests.plain(value))
        axes = spec.flatten_up_to((self.example.shapes or {})[name])
        return [own for own, leaf in zip(axes, leaves) if torch.is_tensor(leaf)]
