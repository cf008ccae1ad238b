"""Find the first layer or statement whose inputs agree and whose outputs do not.

The two programs are not lined up by their structure, which conversion and edits both
change. Each tensor that Paddle computes is paired with PyTorch's closest one instead.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from x2gen.harness.comparison import relative_error
from x2gen.harness.values import Array, leaves, sketch
from x2gen.ir.source import Source
from x2gen.verify.messages import Recording, Step
from x2gen.verify.reference import ARGUMENT, as_arrays
from x2gen.verify.report import Divergence

# The relative error that one operator's rounding stays near.
_ROUNDING = {"float32": 5e-7, "float16": 5e-4, "bfloat16": 4e-3, "int8": 5e-4}
_JUMP = 20  # rounding multiplies an error by less than this in one step
_UNRELATED = 0.1  # past this error, two tensors may not be counterparts at all
_COARSE_SIZE = 31
_CLOSEST = 4
_MAX_VALUES, _MAX_BYTES = 100_000, 1 << 29


@dataclass
class TorchValue:
    path: str
    source: Source
    shape: tuple[int, ...]
    sketch: np.ndarray | None  # none if Paddle computed nothing of that shape
    gradient: np.ndarray | None = None  # its sketch, once a backward pass has come by

    def note_gradient(self, gradient: Any) -> None:
        if gradient is not None:
            self.gradient = sketch(as_arrays(gradient).data)

    @property
    def digest(self) -> int:
        return hash(
            (self.shape, None if self.sketch is None else self.sketch.tobytes())
        )


class Alignment:
    """Give `watch` every value that PyTorch computes, then call `pair`."""

    def __init__(self, recording: Recording, precision: str) -> None:
        self.blamed: Step | None = None  # by `culprit`
        self.steps, self.ends = recording.steps, recording.ends
        self.layers = recording.layers
        self.rounding = _ROUNDING[precision]
        self.notable = 10 * _JUMP * self.rounding
        self.values: list[TorchValue] = []
        self.shapes = {step.shape for step in self.steps}
        self.room = _MAX_BYTES

    @property
    def is_full(self) -> bool:
        return self.room < 0 or len(self.values) >= _MAX_VALUES

    def watch(self, path: str, source: Source, value: Any) -> None:
        for tensor in () if self.is_full else leaves(value):
            if isinstance(array := as_arrays(tensor), Array):
                shape = array.data.shape
                values = sketch(array.data) if shape in self.shapes else None
                self.room -= 0 if values is None else values.nbytes
                self.values.append(TorchValue(path, source, shape, values))
                if values is not None and getattr(tensor, "requires_grad", False):
                    tensor.register_hook(self.values[-1].note_gradient)

    def pair(self) -> None:
        groups: dict[Any, list[int]] = defaultdict(list)  # a complex sketch is longer
        for index, value in enumerate(self.values):
            if value.sketch is not None:
                groups[value.shape, value.sketch.size].append(index)
        tables = {
            form: np.stack([_coarse(self.values[index].sketch) for index in group])
            for form, group in groups.items()
        }
        for step in self.steps:
            if (form := (step.shape, step.sketch.size)) in tables:
                distances = np.abs(tables[form] - _coarse(step.sketch)).sum(1)
                rows = np.argsort(distances, kind="stable")[:_CLOSEST]
                near = [groups[form][row] for row in rows]
                step.error, step.partner = min((self.error(step, n), n) for n in near)
        while self.is_full and self.steps and self.steps[-1].error > _UNRELATED:
            self.steps.pop()  # their counterparts were not kept

    def error(self, step: Step, index: int) -> float:
        value = self.values[index]
        if value.sketch is None or value.sketch.shape != step.sketch.shape:
            return math.inf
        is_alike = value.shape == step.shape
        return relative_error(step.sketch, value.sketch) if is_alike else math.inf

    def scaffolding(self) -> set[int]:
        """Steps that PyTorch has no value for, but that lead to one that it has."""
        found: set[int] = set()
        for index, step in reversed(list(enumerate(self.steps))):
            agrees = step.error <= self.notable
            is_telling = agrees and np.unique(step.sketch).size > min(
                1, len(step.shape)
            )
            if index in found or is_telling:
                found |= {n for n in step.inputs if self.steps[n].error > _UNRELATED}
        return found

    def culprit(self) -> Divergence | None:
        """The first jump, or else the place where drift has grown most of the way."""
        scaffolding = self.scaffolding()
        leading = self.leading_to_the_end()
        before: list[float] = []
        after: list[float] = []
        suspects = []
        for index, step in enumerate(self.steps):
            before.append(max((after[n] for n in step.inputs), default=0.0))
            is_related = step.error <= _UNRELATED or index in leading or not leading
            counts = is_related and index not in scaffolding
            after.append(max(before[-1], step.error if counts else 0.0))
            if after[-1] > before[-1]:
                suspects.append(index)
        errors = {index: self.steps[index].error for index in suspects}
        jumps = [
            n for n in suspects if errors[n] > _JUMP * max(before[n], self.rounding)
        ]
        ranked = [
            [n for n in jumps if errors[n] > self.notable],
            jumps,
            [n for n in suspects if errors[n] > self.notable],
            sorted(suspects, key=lambda n: -errors[n]),
        ]
        for index, *_ in filter(None, ranked):
            step = self.steps[index]
            if detour := self.detour(step, index in jumps):
                return detour
            return self.wrong_step(step, index in jumps, before[index])
        return self.early_end()

    def wrong_step(self, step: Step, is_jump: bool, input_error: float) -> Divergence:
        error, theirs = self.counterpart(step, is_jump)
        found = self.blame("jump" if is_jump else "drift", step, step.path, theirs)
        found.error, found.input_error = error, input_error
        found.built_line = self.layers[step.path].built if step.is_layer else None
        if theirs and theirs.shape != step.shape:
            found.shapes = f"has shape {list(step.shape)}, not {list(theirs.shape)}"
        elif math.isinf(error):
            found.shapes = "is like none of PyTorch's, or has NaN or infinity"
        return found

    def blame(
        self, kind: str, step: Step, module: str, theirs: TorchValue | None
    ) -> Divergence:
        self.blamed = step
        source = f"{theirs.source}  {theirs.source.text}".strip() if theirs else ""
        return Divergence(kind, module, step.line, source=source)

    def origin(self, step: Step) -> TorchValue | None:
        return self.values[step.partner] if step.error <= self.notable else None

    def detour(self, step: Step, is_jump: bool) -> Divergence | None:
        """A layer is not at fault if PyTorch gives it another input, or none."""
        if step.error <= self.notable and not is_jump:
            return self.early_end()
        if not (step.is_layer and is_jump and len(step.inputs) == 1):
            return None
        given = self.steps[step.inputs[0]]
        calls = [
            index
            for index, value in enumerate(self.values)
            if value.source is ARGUMENT and value.path == step.path
        ]
        if given.error > self.notable or not calls:
            return None
        if any(self.error(given, index) <= self.notable for index in calls):
            return None
        is_extra = calls[-1] < given.partner
        left_out = None if is_extra else self.left_out(given.partner)
        module = left_out.path if left_out else step.path.rpartition(".")[0]
        return self.blame("detour", step, module, left_out)

    def early_end(self) -> Divergence | None:
        """The result is one of PyTorch's values, but PyTorch goes on from it."""
        ends = [self.steps[n] for n in self.ends if n < len(self.steps)]
        last = max(ends, key=lambda step: step.partner, default=None)
        if last and last.error <= self.notable and not self.is_full:
            if left_out := self.left_out(last.partner):
                return self.blame("detour", last, left_out.path, left_out)
        return None

    def left_out(self, start: int) -> TorchValue | None:
        """PyTorch's first value after `start` that the package never computes."""
        later = self.values[start + 1 :]
        taken = self.taken()
        return next((v for v in later if v.source.raw and v.digest not in taken), None)

    def taken(self) -> set[int]:
        """By content, because a call hands the same value on again."""
        right = (step for step in self.steps if step.error <= self.notable)
        return {self.values[step.partner].digest for step in right}

    def leading_to_the_end(self) -> set[int]:
        """The steps from which wrong values lead, without a break, to the result."""
        noise = _JUMP * self.rounding
        wrong = {n for n, step in enumerate(self.steps) if step.error > noise}
        found = wrong.intersection(self.ends)
        for index in sorted(wrong, reverse=True):
            if index in found:
                found |= wrong.intersection(self.steps[index].inputs)
        return found

    def counterpart(self, step: Step, is_jump: bool) -> tuple[float, TorchValue | None]:
        """A value that is far off may be closest to the wrong one of PyTorch's. The
        right one is in the same module, and comes soon after its inputs."""
        if not is_jump or step.error < _UNRELATED / 10:
            return step.error, self.values[step.partner] if step.partner >= 0 else None
        sources = (self.steps[n] for n in step.inputs)
        start = max((s.partner for s in sources if s.error < _UNRELATED), default=-1)
        taken = self.taken()
        firsts: dict[int, int] = {}
        for index, value in enumerate(self.values[start + 1 :], start + 1):
            is_own = value.path == step.path and value.source is not ARGUMENT
            if is_own and value.digest not in taken:
                firsts.setdefault(id(value.source), index)
        if not firsts:
            return step.error, None
        error, index = min((self.error(step, n), n) for n in firsts.values())
        if error > _UNRELATED:
            alike = (n for n in firsts.values() if self.values[n].shape == step.shape)
            index = next(alike, index)
            error = self.error(step, index)
        return error, self.values[index]


def _coarse(values: Any) -> np.ndarray:
    ordinary = np.where(np.abs(values) < 1e30, values, 0.0)
    return sketch(ordinary, _COARSE_SIZE)
