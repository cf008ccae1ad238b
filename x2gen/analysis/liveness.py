"""Which values are still to be read after a layer."""

from __future__ import annotations

from collections.abc import Container, Sequence

from x2gen.analysis.bits import Bits
from x2gen.analysis.flow import BackFlow
from x2gen.ir.graph import Block, Exit, Layer, Operand, Value

Live = Bits[Operand]


class Liveness(BackFlow[Live]):
    """For each layer in `sites`: what is live after it, and after its block."""

    def __init__(self, body: Block, sites: Container[Layer]) -> None:
        super().__init__(Bits())
        self.sites = sites
        self.after: dict[Layer, Live] = {}
        self.after_block: dict[Layer, Live] = {}
        self.run(body, {})

    def join(self, a: Live, b: Live) -> Live:
        return a | b

    def step(
        self, state: Live, defined: Sequence[Value], read: Sequence[Operand]
    ) -> Live:
        if defined:
            state -= state.only(defined)
        return state | state.only(v for v in read if isinstance(v, Value))

    def visit(self, layer: Layer, state: Live, exits: dict[Exit, Live]) -> None:
        if layer in self.sites and layer.parent:
            beyond = self.nothing
            for way_out in (layer.parent.exit, Exit.BREAK, Exit.CONTINUE):
                beyond |= exits.get(way_out, self.nothing)
            self.after[layer], self.after_block[layer] = state, beyond
