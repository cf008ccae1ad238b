"""A model and its package side by side: what is known of each, and how each is run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from x2gen.analysis import effects
from x2gen.capture.examples import Live
from x2gen.capture.specs import drawn_example
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.harness.comparison import Tolerance
from x2gen.harness.package import Package
from x2gen.harness.process import Ended, find_python
from x2gen.harness.values import Array
from x2gen.ir import dtypes
from x2gen.ir.graph import Function
from x2gen.ir.program import Program, held_tensors
from x2gen.ir.source import NOWHERE
from x2gen.ir.weights import Weight
from x2gen.parser.archive import Archive
from x2gen.parser.exported.detection import is_exported
from x2gen.parser.reading import read
from x2gen.parser.torchscript import read_program
from x2gen.verify.arguments import Clues
from x2gen.verify.checks import Checks
from x2gen.verify.demands import find_demands
from x2gen.verify.divergence import Alignment
from x2gen.verify.given import given_arguments
from x2gen.verify.messages import ModelCall, Recording, Replay, Rounded
from x2gen.verify.precision import Precisions, coarsest
from x2gen.verify.reference import Outcome, Reference, Rejected, as_arrays
from x2gen.verify.resizing import first_outcome, plan_example
from x2gen.verify.script_reference import ScriptReference
from x2gen.verify.synthesis import Plan, plan_calls
from x2gen.writer.manifest import read_manifest

# Paddle gets this long to start, and then this many times what PyTorch took.
_START_SECONDS, _SLOWDOWN = 120, 100
_TRACE_SECONDS = 3600  # for a call that PyTorch has not timed yet
Layers = dict[str, str] | None


class Session(ExitStack):
    """Leaving it gives a live module back."""

    def __init__(
        self,
        source: Path | Live,
        package: Path,
        checks: Checks,
        converted: Program | None,
    ) -> None:
        """`converted` is given where the package has only just been written from it."""
        super().__init__()
        archive = converted.archive if converted else None
        # A live module may have state that no graph shows.
        self.is_stateless = bool(converted and archive and not _writes(converted))
        self.package = Package(package, find_python(checks.python))
        self.checks = checks
        self.manifest = read_manifest(package)
        self.ties: Rounded | None = None
        self.early, self.sent = checks.worker, list[ModelCall]()
        if self.early:  # it loads the package while PyTorch runs
            self.early.send(self.job([]), _START_SECONDS)
            self.callback(self.early.close)  # Windows moves no file that is mapped
        self.reference: Reference
        self.finder: Reference | None = None  # inputs are searched for in its code
        if isinstance(source, Path):
            self.name = source.name
            self.reference = self.finder = _open_file(source, archive)
        else:
            self.name = type(source.module).__name__
            self.reference = self.open_module(source)
        self.program = (self.finder or self.reference).program
        floats = [w for w in _weights(self.program) if w.dtype in dtypes.FLOATS]
        largest = max(floats, key=lambda weight: weight.data.size, default=None)
        self.dtype = largest.dtype if largest else "float32"
        is_widened = bool(self.manifest.get("dtype"))
        floor = "bfloat16" if is_widened else "float32"
        self.tolerance = Tolerance(floor, checks.rtol, checks.atol, is_widened)
        self.precision = coarsest([floor, *(w.dtype for w in floats)])  # known so far

    def open_module(self, source: Live) -> Reference:
        # Imported late, since torch.export is slow to load.
        from x2gen.capture.scripting import scripted_file
        from x2gen.verify.live_reference import LiveReference

        module, stored = source.module, self.manifest.get("examples", {})
        methods = source.methods or {
            name: drawn_example(module, name, specs) for name, specs in stored.items()
        }
        methods = methods | source.written
        if not methods:
            self.finder = _open_file(self.enter_context(scripted_file(module)), None)
        return self.enter_context(closing(LiveReference(Live(module, methods))))

    def planners(self) -> list[Callable[[], Plan]]:
        """One for each call to begin with. They raise NoInputs."""
        if self.finder:
            return [partial(self.search, m, self.finder) for m in self.entries()]
        # A trace's sizes are those of its example, whether or not it needs them.
        specs = self.manifest["inputs"] if self.manifest.get("examples") else {}
        return [
            partial(plan_example, call, specs.get(call.method, []), self.reference)
            for call in self.reference.calls()
        ]

    def search(self, method: Function, finder: Reference) -> Plan:
        clues = self.clues(method, finder)
        # A trace takes its example's sizes, so Paddle need not wait to hear that.
        is_sure = clues.traced and not (clues.given or self.sent)
        hurried = partial(self.send, seconds=_TRACE_SECONDS) if is_sure else None
        plan = plan_calls(clues, finder, hurried)
        if finder is not self.reference:
            plan.first = first_outcome(plan.first.call, self.reference)
        return plan

    def entries(self) -> list[Function]:
        """`forward`, or every converted public method of a model that has none."""
        methods = self.program.root.methods
        if "forward" in methods:
            return [methods["forward"]]
        public = [m for m in methods.values() if m.is_entry and m.name[0] != "_"]
        unconverted = self.manifest.get("unconverted", {})
        public = [m for m in public if m.name not in unconverted]
        has_inputs = self.checks.specs or self.checks.inputs is not None
        return public[:1] if has_inputs else public

    def clues(self, method: Function, finder: Reference) -> Clues:
        return Clues(
            method,
            given_arguments(method, self.checks.specs, self.checks.inputs),
            finder.examples(method.name),
            find_demands(method),
            self.dtype,
            any(map(_differentiates, self.program.functions())),
            self.is_stateless and finder is self.reference,
        )

    def job(self, calls: list[ModelCall], layers: Layers = None) -> Replay:
        return Replay(self.package.path, self.checks.device, calls, self.ties, layers)

    def plain(self, value: Any) -> Any:
        array = as_arrays(value)
        is_half = isinstance(array, Array) and array.dtype in dtypes.HALVES
        if is_half and self.tolerance.is_widened:
            return Array.of(array.data.astype("float32"))
        return array

    def send_ahead(self, outcome: Outcome) -> None:
        """The next call that `replay` will most likely be given."""
        if not any(call is outcome.call for call in self.sent):
            self.send(outcome.call, _patience([outcome]))

    def send(self, call: ModelCall, seconds: float) -> None:
        if self.early:
            self.sent.append(call)
            self.early.send(call.mapped(self.plain), seconds)
            if self.is_stateless and len(self.sent) == 2 * len(self.entries()):
                self.early.end()  # no call can follow, so it may go while PyTorch runs

    def replay(self, outcomes: list[Outcome], layers: Layers = None) -> Ended:
        """Make the same calls on the package."""
        calls = [outcome.call.mapped(self.plain) for outcome in outcomes]
        job, seconds = self.job(calls, layers), _patience(outcomes)
        early, self.early = self.early, None
        expected = [id(outcome.call) for outcome in outcomes[: len(self.sent)]]
        if not early or expected != list(map(id, self.sent)):
            return self.package.run(job, seconds=seconds)
        for call in calls[len(self.sent) :]:
            early.send(call, seconds)
        return early.finish(job, seconds)

    def with_precisions(self, outcomes: list[Outcome]) -> list[Outcome]:
        """Run PyTorch again, slowly, to learn what each result was computed in."""
        reference = self.reference
        reference.reload()
        reference.precisions = precisions = Precisions()
        try:
            again = [reference.run(outcome.call) for outcome in outcomes]
        except Rejected:  # an operator that cannot be followed
            self.tolerance = replace(self.tolerance, precision=self.precision)
            return outcomes
        finally:
            reference.precisions = None
        self.precision = coarsest([self.precision, *precisions.seen])
        floor = coarsest([self.tolerance.precision, precisions.of_numbers])
        self.tolerance = replace(self.tolerance, precision=floor)
        return again

    def align(self, outcomes: list[Outcome]) -> Alignment | None:
        """Run both sides again, and compare the values inside them."""
        renamed = self.manifest.get("renamed_layers", {})
        paths = (".".join(module.path) for module in self.program.root.walk())
        layers = {renamed.get(path, path): path for path in paths}
        recordings = self.replay(outcomes, layers).said(Recording)
        if not recordings:
            return None
        precision = "int8" if self.ties else self.precision
        alignment = Alignment(recordings[0], precision)
        self.reference.reload(alignment.watch)
        for outcome in outcomes:
            again = self.reference.run(outcome.call)
            alignment.watch("", NOWHERE, [again.result, again.args_after])
        alignment.pair()
        return alignment


def _patience(outcomes: list[Outcome]) -> float:
    return _START_SECONDS + _SLOWDOWN * sum(outcome.seconds for outcome in outcomes)


def _open_file(path: Path, opened: Archive | None) -> Reference:
    program = read_program(opened) if opened else read(path)
    if opened or not is_exported(path):
        return ScriptReference(path, program, opened)
    # Imported late, since torch.export is slow to load.
    from x2gen.verify.exported_reference import ExportedReference

    return ExportedReference(path, program)


def failure_of(ended: Ended) -> str:
    return ended.failure if ended.death else f"the package raises {ended.failure}"


def _writes(program: Program) -> bool:
    return any(
        effects.written(layer) or effects.effects_of(layer).acts
        for function in program.functions()
        for layer in function.body.walk()
        if layer.kernel != "prim::RaiseException"
    )


def _differentiates(function: Function) -> bool:
    return any(record_of(x).has(Tag.DIFFERENTIATES) for x in function.body.walk())


def _weights(program: Program) -> Iterator[Weight]:
    for module in program.root.walk():
        yield from held_tensors([module.weights, module.attributes])
    for function in program.functions():
        for layer in function.body.walk():
            # A trace holds Python's numbers as float64 tensors without axes.
            if layer.weight and layer.weight.shape:
                yield layer.weight
