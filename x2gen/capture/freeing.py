"""Capture one call in one mode, with as many sizes free as its code allows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from x2gen.capture import running
from x2gen.capture.conditions import Axis
from x2gen.capture.exporting import Export, Runner, export
from x2gen.capture.modes import is_changed_by_train
from x2gen.capture.running import Behaviour, OtherResult
from x2gen.capture.state import Uncapturable

# Each may double the number of exports.
_MOST_SPLITS = 2


class Freeing:
    """`free` are the axes to try. It shrinks to those that worked, for the next mode."""

    def __init__(
        self,
        module: Any,
        run: Runner,
        inputs: list[Any],
        free: set[Axis],
        optional: set[int],
        numbers: Sequence[str] = (),
    ) -> None:
        """`optional` are the inputs that another graph of the method lacks.

        `numbers` are the arguments that the last inputs hold. With those, there is one
        attempt: fixing the numbers comes before fixing sizes.
        """
        self.module, self.run, self.inputs = module, run, inputs
        self.optional, self.numbers = optional, numbers
        self.loop = ""  # the place of one that went by a size
        self.reads_mode = False  # in any export
        self.evaluated: tuple[list[Export], Export] | None = None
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

    def capture(self, training: bool, expected: Behaviour) -> list[Export]:
        """Several graphs if the code tells a size of 1 from others.

        Raises the error of the attempt with the fewest free sizes.
        """
        failure: Exception = Uncapturable()
        if expected.carried:
            raise running.kept_state(expected.carried)
        if training and self.evaluated and not self.reads_mode:
            graphs, own = self.evaluated
            with suppress(Exception):  # the module's own code
                if not is_changed_by_train(self.module):
                    running.check_export(self.module, own, expected)
                    return graphs
        for free in self._attempts():
            try:
                graphs, own = self._admitting_example(training, free)
                running.check_export(self.module, own, expected)
                self.free, self.evaluated = free, None if training else (graphs, own)
                return graphs
            except Exception as error:  # the module's own code, and export's
                failure = error
                if self.numbers or _is_final(error):
                    break
        raise failure

    def check_lengths(self, graphs: list[Export]) -> None:
        """A model that takes just one batch size or number of tokens serves nobody."""
        sizes = graphs[0].conditions.sizes if self.loop else {}
        for (n, axis), size in sizes.items():
            is_text = self.inputs[n].dtype == torch.int64
            is_vital = is_text if axis else self.sizes[n, axis] > 1
            if is_vital and size.node.expr.is_Number:
                what = "the number of tokens" if axis else "the batch size"
                raise Uncapturable(
                    f"its loop at {self.loop} would fix {what} at {self.sizes[n, axis]}"
                )

    def check_at(self, graphs: list[Export], inputs: list[Any]) -> None:
        """Raises unless the capture of `eval()` holds for these inputs too."""
        sizes = {
            (n, a): size for n, x in enumerate(inputs) for a, size in enumerate(x.shape)
        }
        made = _graph_for(graphs, sizes)
        fixed = self.sizes.keys() - made.conditions.sizes.keys()
        if any(sizes[a] != self.sizes[a] for a in fixed) or made.conditions.against(
            sizes
        ):
            shapes = [list(x.shape) for x in inputs[:3]]
            raise Uncapturable(f"its code takes another path for the sizes {shapes}")
        expected = running.behaviour(self.module, False, self.run, inputs)
        running.check_export(self.module, made, expected)

    def _attempts(self) -> Iterator[set[Axis]]:
        larger = {axis for axis in self.free if self.sizes[axis] > 1}
        batch = {axis for axis in self.free if axis[1] == 0}
        options = [self.free, larger | batch, larger, batch, set()]
        yield from map(set, dict.fromkeys(map(frozenset, options)))

    def _admitting_example(
        self, training: bool, free: set[Axis]
    ) -> tuple[list[Export], Export]:
        """Also gives the example's graph. Takes axes out of `free` that cannot change."""
        while True:
            graphs = self._split(self._exported(training, free, {}), training, free)
            own = _graph_for(graphs, self.sizes)
            ones = {axis for axis in free if self.sizes[axis] == 1}
            stuck = ones and ones & own.conditions.against(self.sizes)
            if not (stuck or graphs[1:]):
                stuck = own.conditions.pinned() & free
            if not stuck:
                return graphs, own
            free -= stuck

    def _exported(
        self, training: bool, free: set[Axis], ones: dict[Axis, bool]
    ) -> Export:
        as_one = [axis for axis, is_one in ones.items() if is_one]
        with running.in_mode(self.module, training):
            made = export(self.module, self.run, self._grown(free), free, as_one)
        made.ones = dict(ones)
        self.reads_mode |= made.reads_mode
        self.loop = self.loop or made.conditions.loop
        return made

    def _split(self, made: Export, training: bool, free: set[Axis]) -> list[Export]:
        """Follow the other way too, wherever the code asks whether a size is 1."""
        graphs = [made]
        for axis, facts in made.conditions.against_one().items():
            if axis in made.ones:
                made.conditions.forget(facts)
            if (
                axis in made.ones
                or len(made.ones) >= _MOST_SPLITS
                or axis[0] in self.optional
            ):
                continue
            with suppress(Exception):  # the other way need not suit these sizes
                other = self._exported(training, free, made.ones | {axis: True})
                ones = [axis for axis, is_one in other.ones.items() if is_one]
                if not all(map(other.conditions.take_one, ones)):
                    continue
                more = self._split(other, training, free)
                if len(more) > 1 or not _is_same(other, made, facts):
                    for graph in more:
                        self._check_at_one(graph, training, free)
                    made.ones[axis] = False
                    graphs += more
                made.conditions.forget(facts)
        return graphs

    def _check_at_one(self, graph: Export, training: bool, free: set[Axis]) -> None:
        inputs, sizes = self._grown(free), graph.conditions.sizes
        ones = {sizes[a].node.expr: 1 for a, is_one in graph.ones.items() if is_one}
        for (n, axis), size in sizes.items():
            length = size.node.expr.subs(graph.conditions.example | ones)
            inputs[n] = inputs[n].narrow(axis, 0, int(length))
        expected = running.behaviour(self.module, training, self.run, inputs)
        running.check_export(self.module, graph, expected)


def _graph_for(graphs: list[Export], sizes: dict[Axis, int]) -> Export:
    return next(
        graph
        for graph in graphs
        if all((sizes[axis] == 1) == is_one for axis, is_one in graph.ones.items())
    )


def _is_same(other: Export, made: Export, facts: list[Any]) -> bool:
    own = set(map(str, made.conditions.needed)) - set(map(str, facts))
    return other.code == made.code and set(map(str, other.conditions.needed)) <= own


def _is_final(error: Exception) -> bool:
    """Whether fixing more sizes cannot help."""
    final = GuardOnDataDependentSymNode | Uncapturable
    return isinstance(error, final) and not isinstance(error, OtherResult)
