"""The views that a tensor may come from, in callers and callees too."""

from __future__ import annotations

from x2gen.analysis import effects
from x2gen.analysis.bits import Bits
from x2gen.analysis.spread import Spread
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir.graph import Function, Layer, Operand


class Views(Spread[Bits[Layer]]):
    """The search ends at an operator that has the tag `up_to`."""

    def __init__(self, functions: list[Function], up_to: Tag = Tag.NONE) -> None:
        nothing: Bits[Layer] = Bits()
        super().__init__(nothing, nothing)
        self._unsolved, self._up_to = functions, up_to

    def behind(self, operand: Operand) -> Bits[Layer]:
        if functions := self._unsolved:  # most programs never ask
            self._unsolved = []
            self.solve(functions, [])
        return self.get(operand)

    def join(self, a: Bits[Layer], b: Bits[Layer]) -> Bits[Layer]:
        return a | b

    def compute(self, layer: Layer, args: list[Bits[Layer]]) -> list[Bits[Layer]]:
        bases = effects.aliased(layer)
        if not bases or record_of(layer).has(self._up_to):
            return []
        views = self.joined(map(self.get, bases)) | self.nothing.only([layer])
        return [views] * len(layer.outputs)
