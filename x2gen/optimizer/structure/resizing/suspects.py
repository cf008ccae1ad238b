"""Account for each number in the code, since the source may have computed it from a size.

A file holds `3.0`, and not `width / 12`. So a number needs evidence of where it came
from. One that has none may have come from any size.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from x2gen.emitters.rules.proportions import Equations, Size, product
from x2gen.emitters.rules.sizing import INPUT, Numeral, SizeFacts, UsedNumber
from x2gen.ir.graph import Const, Function, Layer, function_of
from x2gen.ir.program import Program
from x2gen.ir.weights import Weight
from x2gen.optimizer.structure.resizing.purposes import (
    is_no_size,
    numbers_of_gelus,
    scaled_size,
)
from x2gen.optimizer.structure.resizing.solving import is_learnt
from x2gen.optimizer.structure.resizing.typed import TypedNumbers

_SAMPLE = 64


def pin_suspects(
    program: Program,
    found: SizeFacts,
    attention: list[tuple[Size, Size]],
    depths: list[Size],
) -> bool:
    """Pins the sizes that numbers came from. False if that may be any of them."""
    return next(_Audit(program, found, attention, depths).unexplained(), None) is None


class _Audit:
    def __init__(
        self,
        program: Program,
        found: SizeFacts,
        attention: list[tuple[Size, Size]],
        depths: list[Size],
    ) -> None:
        self.program, self.found, self.attention = program, found, attention
        self.typed, self.in_gelus = cache(TypedNumbers), cache(numbers_of_gelus)
        self.learnt = {
            weight
            for module in program.root.walk()
            for key, weight in module.weights.items()
            if is_learnt(module, key)
        }
        held = (dims for w, dims in found.weights.items() if w in self.learnt)
        axes = [size for dims in held for size in dims.sizes]
        self.variables = {v for size in axes for v in found.equations.powers(size)}
        free = [*found.with_role(INPUT), *(s for s in found.opaques if not s.value)]
        self.given = {v for size in free for v in found.equations.powers(size)}
        self.by_value: dict[float | None, list[Size]] = defaultdict(list)
        for size in (*axes, *depths, *(size for pair in attention for size in pair)):
            self.by_value[size.value].append(size)
        self.measurable: dict[float | None, list[Size]] = defaultdict(list)
        for size in found.measurable:
            self.measurable[size.value].append(size)
        # What is left open here can differ between two models with the same weights.
        self.fixed = Equations(found.equations.solved)
        heads = (heads for heads, _ in attention)
        for size in (*axes, *found.with_role(INPUT), *found.opaques, *heads):
            self.fixed.pin(size)

    def unexplained(self) -> Iterator[object]:
        found = self.found
        self.settle_sums()
        uses = [use for use in found.numbers if self.is_open(use)]
        left = [use for use in uses if not self.is_explained(use)]
        doubted = {id(use.gives) for use in left}
        for size in (use.gives for use in uses if use.gives):
            found.pinned.append(size)
            if id(size) not in doubted:
                self.fixed.pin(size)
        self.settle_sums()
        yield from (u for u in left if self.is_open(u) and not self.cuts_axis(u))
        for function, layer in self.program.copies:
            for name, arg in zip((*layer.schema.names, "", ""), layer.args[:2]):
                if isinstance(arg, Const) and arg.type.kind != "list":
                    number = Numeral(arg.value, origin=layer)
                    use = UsedNumber(number, layer, argument=name)
                    if not self.is_explained(use, function):
                        yield use
        read = (w for w in found.weights if w in found.read and w not in self.learnt)
        yield from (weight for weight in read if not self.is_table(weight))

    def is_open(self, use: UsedNumber) -> bool:
        return not (use.gives and use.gives.powers) or self.fixed.is_open(use.gives)

    def settle_sums(self) -> None:
        for total, terms in (*self.found.sums, *reversed(self.found.sums)):
            left = [size for size in (total, *terms) if self.fixed.is_open(size)]
            if len(left) == 1:
                self.fixed.pin(left[0])

    def is_explained(self, use: UsedNumber, within: Function | None = None) -> bool:
        number, origin = use.numeral.value, use.numeral.origin
        function = use.user and function_of(use.user)
        if is_no_size(use) or (function and number in self.in_gelus(function)):
            return True
        if isinstance(origin, Layer) and (within := within or function_of(origin)):
            settings = self.typed(within).settings_for(origin, number)
            if settings is not None:
                for setting in settings:  # it may be a size too
                    self.found.pinned += self.by_value[abs(setting)]
                for _, read in origin.source.own_sizes:
                    if read in settings:
                        self.found.pinned += self.measurable.pop(read, ())
                return True
        if size := scaled_size(use, self.found.scaled):
            self.found.pinned += [size, *self.by_value[size.value]]
        return bool(size)

    def is_weighted(self, size: Size) -> bool:
        powers = self.found.equations.powers(size)
        return bool(size.value and powers) and not self.variables.isdisjoint(powers)

    def is_inner(self, size: Size) -> bool:
        """Whether the model fixes it, and not its input."""
        is_own = self.given.isdisjoint(self.found.equations.powers(size))
        return bool(size.value) and is_own or self.is_weighted(size)

    def cuts_axis(self, use: UsedNumber) -> bool:
        """A place in a weight's axis or a share of it goes with that, or is a count."""
        found, powers = self.found, self.found.equations.powers
        axes = [use.cuts] if use.cuts else []
        if use.gives and not axes:
            own = powers(use.gives).keys()
            splits = (s for s in found.splits if any(own & powers(f).keys() for f in s))
            axes = list(map(product, splits))
        if not (axes and all(map(self.is_inner, axes))):
            return False
        found.pinned += [*axes, *self.by_value[abs(use.numeral.value)]]
        return True

    def squares_of(self, number: float) -> list[Size]:
        """The sizes that it is the root of, if it can be nothing simpler."""
        square = round(number**2) if 0 < number < 1e4 else 0
        is_root = math.isclose(number, math.sqrt(square), rel_tol=1e-6)
        return self.by_value[square] if is_root and number % 1 else []

    def heads_turned_by(self, values: np.ndarray) -> list[Size]:
        """The sizes of those that have a pair for each of these falling angles."""
        falls = values.size > 1 and values[0] <= 1 and (np.diff(values) < 0).all()
        sizes = (size for _, size in self.attention if falls and size.value)
        return [size for size in sizes if not (size.value or 0) % (2 * values.size)]

    def is_table(self, weight: Weight) -> bool:
        """Whether a constant tensor goes with its own sizes alone, which stay."""
        values = weight.values.ravel()
        if values.dtype.kind in "biu" and values.size != 1:  # a mask, or indices
            return True
        values = np.abs(values) if values.dtype.kind == "c" else values
        with np.errstate(all="ignore"):
            steps = np.diff(values[:_SAMPLE].astype(float))
            is_even = np.allclose(steps, steps[:1], rtol=1e-3, atol=0)
        if values.size == 1 and (roots := self.squares_of(float(values[0]))):
            self.found.pinned += roots
            return True
        if heads := self.heads_turned_by(values):
            self.found.pinned += [*heads, *self.by_value[2 * values.size]]
            return True
        if is_even and (steps.any() or (values == values[:1]).all()):
            numbers = [*values[:1], *steps[:1]]
        elif any(map(self.is_weighted, self.found.weights[weight].sizes)):
            return True
        elif weight.shape[1:] and (widths := self.by_value[weight.shape[-1]]):
            self.found.pinned += widths  # it has a row of features for each position
            return True
        elif heads := [s for _, s in self.attention if s.value == 2 * values.size]:
            self.found.pinned += heads  # it has a number for each pair in a head
            return True
        else:
            numbers = list(np.unique(values))
        return all(is_no_size(UsedNumber(Numeral(float(n)))) for n in numbers)
