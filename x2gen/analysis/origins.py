"""Follow tensors of a kind that Paddle lacks through calls, containers and branches."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from x2gen.analysis.bits import Bits
from x2gen.analysis.spread import Spread
from x2gen.ir.graph import Function, Layer, Operand
from x2gen.ir.program import Program

_Makers = Bits[Layer | None]  # None stands for whatever makes an ordinary tensor


class Origins(Spread[_Makers]):
    """Which layers may have made the tensors in each value.

    A layer that `makes` accepts gives a special tensor as its first output. One that
    `passes_on` accepts gives there the kind that its first argument is.
    """

    def __init__(
        self,
        program: Program,
        makes: Callable[[Layer], bool],
        passes_on: Callable[[Layer], bool],
    ) -> None:
        nothing: _Makers = Bits()
        super().__init__(nothing, nothing.only([None]))
        self._makes, self._passes_on = makes, passes_on
        functions = program.functions()
        needed = any(makes(layer) for f in functions for layer in f.body.walk())
        self._functions = functions if needed else []
        entries = (f for f in self._functions if f.is_entry and f.owner is program.root)
        self.solve(self._functions, entries)

    def makers(self, place: Operand | Function) -> set[Layer]:
        """The makers of the special tensors in a value, or in a function's result."""
        found = self.load(place) if isinstance(place, Function) else self.get(place)
        return {maker for maker in found if maker}

    def may_be_ordinary(self, operand: Operand) -> bool:
        return None in self.get(operand)

    def meetings(self) -> Iterator[tuple[Function, Layer]]:
        """The tensor operators that may be given a special tensor."""
        for function in self._functions:
            for layer in function.body.walk():
                if not layer.schema.plain and any(map(self.makers, layer.args)):
                    yield function, layer

    def join(self, a: _Makers, b: _Makers) -> _Makers:
        return a | b

    def compute(self, layer: Layer, args: list[_Makers]) -> list[_Makers]:
        outputs = [self.foreign] * len(layer.outputs)
        if self._makes(layer):
            outputs[:1] = [self.nothing.only([layer])]
        elif self._passes_on(layer):
            outputs[:1] = args[:1]
        return outputs
