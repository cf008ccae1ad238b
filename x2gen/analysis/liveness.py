"""Which values are still to be read after a layer."""

from __future__ import annotations

from collections.abc import Container

from x2gen.ir import edit
from x2gen.ir.graph import LOOP, Block, Exit, Layer, Operand, Value

Live = set[Operand]


class Liveness:
    """For each layer in `sites`: what is live after it, and after its block."""

    def __init__(self, body: Block, sites: Container[Layer]) -> None:
        self.sites = sites
        self.after: dict[Layer, Live] = {}
        self.after_block: dict[Layer, Live] = {}
        self.block_of: dict[Layer, Block] = {}
        self.position = {
            layer: index for b in body.blocks() for index, layer in enumerate(b.layers)
        }
        self.block(body, {})

    def block(self, block: Block, at_exit: dict[Exit, Live]) -> Live:
        live = at_exit.get(block.exit, set()) | _values(block.results)
        for layer in reversed(block.layers):
            live.difference_update(layer.outputs)
            if layer in self.sites:
                self.after[layer], self.block_of[layer] = set(live), block
                self.after_block[layer] = _beyond(block, at_exit)
            if layer.kernel == LOOP:
                around = live | _read_from_outside(layer.blocks[0])
                self.block(layer.blocks[0], {Exit.BREAK: live, Exit.CONTINUE: around})
                live = set(around)
            elif layer.blocks:
                inner = at_exit | {Exit.YIELD: live}
                live = set().union(*(self.block(b, inner) for b in layer.blocks))
            live |= _values(layer.args)
        return live


def _beyond(block: Block, at_exit: dict[Exit, Live]) -> Live:
    exits = {block.exit, Exit.BREAK, Exit.CONTINUE}
    return set().union(*(at_exit.get(exit_, ()) for exit_ in exits))


def _values(operands: list[Operand]) -> Live:
    return {operand for operand in operands if isinstance(operand, Value)}


def _read_from_outside(body: Block) -> Live:
    own = {value for layer in body.walk() for value in layer.outputs}
    own.update(param for block in body.blocks() for param in block.params)
    return _values(list(edit.operands(body))) - own
