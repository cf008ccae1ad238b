"""Capture one call in one mode, with as many sizes free as its code allows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from x2gen.capture import running
from x2gen.capture.conditions import Axis
from x2gen.capture.exporting import Export, Runner, export
from x2gen.capture.running import Behaviour
from x2gen.capture.state import Uncapturable

# Each costs one more export.
_MOST_FLIPS = 2


class Freeing:
    """`free` are the axes to try. It shrinks to those that worked, for the next mode."""

    def __init__(
        self, module: Any, run: Runner, inputs: list[Any], free: set[Axis]
    ) -> None:
        self.module, self.run, self.inputs = module, run, inputs
        self.sizes = {(n, axis): inputs[n].shape[axis] for n, axis in free}
        ones = {axis for axis, size in self.sizes.items() if size == 1}
        self.free = {axis for axis, size in self.sizes.items() if size > 1}
        self.free |= self._growing(ones)

    def _growing(self, ones: set[Axis]) -> set[Axis]:
        """Export takes a size of 1 for a constant. So see which can be larger."""
        places = sorted({axis for _, axis in ones})
        groups = [{a for a in ones if a[1] == place} for place in places]
        grown: set[Axis] = set()
        for group in (ones, *groups, *({axis} for axis in sorted(ones))):
            if not group <= grown:
                with suppress(Exception):  # the module's own code
                    inputs = self._grown(grown | group)
                    running.behaviour(self.module, False, self.run, inputs)
                    grown |= group
        return grown

    def _grown(self, free: set[Axis]) -> list[Any]:
        inputs = list(self.inputs)
        for n, axis in free:
            if self.sizes[n, axis] == 1:
                inputs[n] = torch.cat([inputs[n]] * 3, axis)
        return inputs

    def behaviour(self, training: bool) -> Behaviour:
        try:
            return running.behaviour(self.module, training, self.run, self.inputs)
        except ValueError:  # a batch of one has no statistics to train with
            if not training:
                raise
            inputs = self._grown(self.free)
            return running.behaviour(self.module, training, self.run, inputs)

    def capture(self, training: bool, expected: Behaviour) -> Export:
        """Raises the error of the attempt with the fewest free sizes."""
        failure: Exception = Uncapturable()
        if expected.counters:
            raise Uncapturable(f"it counts its calls in `{expected.counters[0]}`")
        for free in self._attempts():
            try:
                made = self._admitting_example(training, free)
                running.check_export(self.module, made, expected)
                self.free = free
                return made
            except Exception as error:  # the module's own code, and export's
                failure = error
                if _is_final(error):
                    break
        raise failure

    def _attempts(self) -> Iterator[set[Axis]]:
        larger = {axis for axis in self.free if self.sizes[axis] > 1}
        batch = {axis for axis in self.free if axis[1] == 0}
        options = [self.free, larger | batch, larger, batch, set()]
        yield from map(set, dict.fromkeys(map(frozenset, options)))

    def _admitting_example(self, training: bool, free: set[Axis]) -> Export:
        while True:
            made = self._exported(training, free)
            self._drop_idle_branches(made, training, free)
            ones = {axis for axis in free if self.sizes[axis] == 1}
            stuck = ones and ones & made.conditions.against(self.sizes)
            if not stuck:
                return made
            free -= stuck

    def _exported(self, training: bool, free: set[Axis], flipped: str = "") -> Export:
        with running.in_mode(self.module, training):
            return export(self.module, self.run, self._grown(free), free, flipped)

    def _drop_idle_branches(
        self, made: Export, training: bool, free: set[Axis]
    ) -> None:
        """A test for a size of 1 is no condition if both answers give one graph."""
        conditions = made.conditions
        for fact in conditions.only_against_one()[:_MOST_FLIPS]:
            with suppress(Exception):  # the other answer need not suit these sizes
                other = self._exported(training, free, str(fact))
                facts = [set(map(str, e.conditions.needed)) for e in (other, made)]
                if other.code == made.code and facts[0] <= facts[1]:
                    conditions.branches.remove(fact)


def _is_final(error: Exception) -> bool:
    """Whether fixing more sizes cannot help."""
    if isinstance(error, GuardOnDataDependentSymNode):
        return True
    return isinstance(error, Uncapturable) and "another result" not in str(error)
