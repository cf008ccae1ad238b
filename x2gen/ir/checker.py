"""Invariants that every pass must keep. The tests check them after each one."""

from __future__ import annotations

from x2gen.ir.graph import IF, LOOP, Block, Exit, Function, Layer, Operand, Value
from x2gen.ir.printer import function_text
from x2gen.ir.program import Program


class InvalidIR(AssertionError):
    """A fault in x2gen, never in the user's model."""


def check(program: Program) -> None:
    for function in program.functions():
        try:
            _Checker().block(function.body, None, None)
        except InvalidIR as error:
            raise InvalidIR(f"{error}\n{function_text(function)}") from None


class _Checker:
    def __init__(self) -> None:
        self.defined: set[Value] = set()
        self.visible: set[Value] = set()

    def block(self, block: Block, parent: Layer | None, loop: Layer | None) -> None:
        own = list(block.params)
        self.define(block.params)
        for layer in block.layers:
            _require(layer.parent is block, f"{layer.kernel} lies in two blocks")
            self.layer(layer, loop)
            own += layer.outputs
        self.read(block, block.results)
        if block.exit is Exit.RETURN:
            expected = 1
        elif block.exit is Exit.NEVER:
            expected = 0
        else:
            target = parent if block.exit is Exit.YIELD else loop
            if target is None or (block.exit is Exit.YIELD and target is loop):
                raise InvalidIR(f"{block.exit.value} has nowhere to go")
            expected = len(target.outputs)
        _require(len(block.results) == expected, "a block has the wrong results")
        self.visible.difference_update(own)

    def layer(self, layer: Layer, loop: Layer | None) -> None:
        self.read(layer, layer.args)
        if layer.kernel == IF:
            _require(len(layer.blocks) == 2, "an if needs two blocks")
        if layer.kernel == LOOP:
            sizes = {len(layer.args), len(layer.blocks[0].params)}
            _require(sizes == {len(layer.outputs) + 1}, "a loop loses a value")
        for callee in layer.callees:
            _require(_fits(layer, callee), f"a call does not fit {callee.name}")
        for block in layer.blocks:
            _require(block.parent is layer, "a block lies in two layers")
            self.block(block, layer, layer if layer.kernel == LOOP else loop)
        for output in layer.outputs:
            _require(output.producer is layer, f"{layer.kernel} disowns an output")
        self.define(layer.outputs)

    def define(self, values: list[Value]) -> None:
        _require(self.defined.isdisjoint(values), "a value is defined twice")
        self.defined.update(values)
        self.visible.update(values)

    def read(self, reader: Layer | Block, operands: list[Operand]) -> None:
        values = [operand for operand in operands if isinstance(operand, Value)]
        _require(self.visible.issuperset(values), "a value is read out of scope")
        _require(all(reader in v.readers for v in values), "a value misses a use")


def _fits(call: Layer, callee: Function) -> bool:
    is_context = call.kernel in ("prim::Enter", "prim::Exit")
    has_ctx = bool(callee.backward)
    return is_context or has_ctx + len(call.args) == len(callee.params)


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise InvalidIR(message)
