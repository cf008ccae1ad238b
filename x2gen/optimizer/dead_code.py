"""Remove the layers, branch outputs and carried values that nothing needs."""

from __future__ import annotations

from x2gen.analysis import effects
from x2gen.ir import edit
from x2gen.ir.graph import IF, LOOP, Block, Exit, Function, Layer, Operand, Value


def remove_dead_code(function: Function) -> None:
    marks = _Marks(function.body)
    function.acts = marks.acts
    for block in function.body.blocks():
        if not marks.layers.issuperset(block.layers):
            block.layers = [layer for layer in block.layers if layer in marks.layers]
        for layer in block.layers:
            if layer.blocks:
                _drop_outputs(layer, marks.values)


def _exits(layer: Layer) -> list[Block]:
    if layer.kernel == LOOP:
        return edit.loop_exits(layer)
    return [block for block in layer.blocks if block.exit is Exit.YIELD]


def _drop_outputs(layer: Layer, live: set[Value]) -> None:
    kept = [index for index, output in enumerate(layer.outputs) if output in live]
    if len(kept) == len(layer.outputs):
        return
    layer.outputs = [layer.outputs[index] for index in kept]
    for block in _exits(layer):
        block.results = [block.results[index] for index in kept]
    if layer.kernel == LOOP:
        body = layer.blocks[0]
        layer.args[1:] = [layer.args[index + 1] for index in kept]
        body.params[1:] = [body.params[index + 1] for index in kept]


class _Marks:
    def __init__(self, body: Block) -> None:
        self.layers: set[Layer] = set()
        self.values: set[Value] = set()
        self.parents: dict[Layer | Block, Layer | None] = {}
        self.carried: dict[Value, Value] = {}  # a loop's parameter, to its output
        self.pending: list[Layer | Operand | None] = []
        self.acts = False
        self.scan(body, None)
        while self.pending:
            item = self.pending.pop()
            if isinstance(item, Layer):
                self.keep_layer(item)
            elif isinstance(item, Value):
                self.keep_value(item)

    def scan(self, block: Block, parent: Layer | None) -> None:
        self.parents[block] = parent
        for layer in block.layers:
            self.parents[layer] = parent
            if effects.acts(layer) or any(callee.acts for callee in layer.callees):
                self.acts = True
                self.pending.append(layer)
            if layer.kernel == LOOP:
                self.carried.update(zip(layer.blocks[0].params[1:], layer.outputs))
            for inner in layer.blocks:
                self.scan(inner, layer)
        if block.exit is Exit.RETURN:
            self.pending += [parent, *block.results]
        elif block.exit is Exit.NEVER:
            self.pending += block.layers[-1:]

    def keep_layer(self, layer: Layer) -> None:
        if layer in self.layers:
            return
        self.layers.add(layer)
        self.pending.append(self.parents.get(layer))
        if layer.kernel == LOOP:
            self.pending.append(layer.args[0])
            self.pending += [self.parents[block] for block in _exits(layer)]
        else:
            self.pending += layer.args

    def keep_value(self, value: Value) -> None:
        value = self.carried.get(value, value)
        layer = value.producer
        if value in self.values or layer not in self.parents:
            return
        self.values.add(value)
        self.pending.append(layer)
        if layer.kernel in (IF, LOOP):
            index = layer.outputs.index(value)
            self.pending += [block.results[index] for block in _exits(layer)]
            if layer.kernel == LOOP:
                self.pending.append(layer.args[index + 1])
