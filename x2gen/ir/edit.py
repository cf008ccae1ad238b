"""Queries and rewrites that passes share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from x2gen.ir.graph import LOOP, Block, Exit, Function, Layer, Operand, Value

Substitution = dict[Operand, Operand]


def operands(body: Block) -> Iterator[Operand]:
    for block in body.blocks():
        for layer in block.layers:
            yield from layer.args
        yield from block.results


def read_by(layer: Layer) -> Iterator[Operand]:
    """Its arguments, and all that is read inside it."""
    yield from layer.args
    for block in layer.blocks:
        yield from operands(block)


def resolve(operand: Operand, mapping: Substitution) -> Operand:
    while type(operand) is Value and operand in mapping:
        operand = mapping[operand]
    return operand


def map_operands(body: Block, change: Callable[[Operand], Operand]) -> None:
    for block in body.blocks():
        for layer in block.layers:
            layer.args = [change(arg) for arg in layer.args]
        block.results = [change(result) for result in block.results]


def substitute(body: Block, mapping: Substitution) -> None:
    if mapping:
        map_operands(body, lambda operand: resolve(operand, mapping))


def replace_uses(value: Value, operand: Operand) -> None:
    """Costs as much as the value has uses, where `substitute` walks a whole body."""
    for user in list(value.readers):
        read = user.args if isinstance(user, Layer) else user.results
        read[:] = [operand if item is value else item for item in read]


def splice(old: Sequence[Layer], new: Sequence[Layer]) -> None:
    """`old` lie in a row, and the last of them is still in its block."""
    assert old[-1].parent
    layers = old[-1].parent.layers
    stop = layers.index(old[-1]) + 1
    layers[stop - len(old) : stop] = new


def rewrite(body: Block, rule: Callable[[Layer], list[Layer] | Operand | None]) -> None:
    """Apply `rule` to each layer in order.

    It returns the layers to stand in its place, the operand that its one output
    equals, or None to keep it.
    """
    layers, has_changed = [], False
    for layer in body.layers:
        for inner in layer.blocks:
            rewrite(inner, rule)
        outcome = rule(layer)
        has_changed |= outcome is not None
        if outcome is None:
            layers.append(layer)
        elif isinstance(outcome, list):
            layers += outcome
        else:
            if isinstance(outcome, Value) and outcome.producer and not outcome.name:
                outcome.name = layer.output.name
            replace_uses(layer.output, outcome)
    if has_changed:
        body.layers = layers


def clone_layer(layer: Layer, mapping: Substitution) -> Layer:
    """Copy a layer, and record its new outputs in `mapping`."""
    return replace(
        layer,
        args=[_mapped(arg, mapping) for arg in layer.args],
        outputs=_fresh(layer.outputs, mapping),
        blocks=[clone_block(block, mapping) for block in layer.blocks],
        callees=list(layer.callees),
    )


def clone_block(block: Block, mapping: Substitution) -> Block:
    """Copy a block. Parameters that `mapping` already binds are left out."""
    params = _fresh([p for p in block.params if p not in mapping], mapping)
    layers = [clone_layer(layer, mapping) for layer in block.layers]
    results = [_mapped(result, mapping) for result in block.results]
    return Block(params, layers, results, block.exit)


def clone_function(function: Function) -> Function:
    return replace(function, body=clone_block(function.body, {}))


def _mapped(operand: Operand, mapping: Substitution) -> Operand:
    return mapping.get(operand, operand) if type(operand) is Value else operand


def _fresh(values: list[Value], mapping: Substitution) -> list[Value]:
    # A copy's unknown dtype need not be that of another copy.
    copies = [
        Value(v.type, v.name, None, v.facts.renamed(lambda _: None)) for v in values
    ]
    mapping.update(zip(values, copies))
    return copies


def loop_exits(loop: Layer) -> list[Block]:
    """The blocks that end in a `break` or `continue` of this loop."""

    def visit(block: Block) -> Iterator[Block]:
        for layer in block.layers:
            if layer.kernel != LOOP:
                for inner in layer.blocks:
                    yield from visit(inner)
        if block.exit in (Exit.BREAK, Exit.CONTINUE):
            yield block

    return list(visit(loop.blocks[0]))


def structure(layers: Iterable[Layer], numbers: dict[Operand, object]) -> list[object]:
    """A key that is equal for layers that compute the same from the same operands.

    `numbers` holds stand-ins for outer operands, and gains the layers' own values.
    """

    def keys(items: list[Operand]) -> list[object]:
        return [numbers.get(item, item) for item in items]

    def define(values: list[Value]) -> int:
        for value in values:
            numbers[value] = len(numbers)
        return len(values)

    key: list[object] = []
    for layer in layers:
        key += [layer.kernel, keys(layer.args), layer.settings, layer.must_alias]
        key.append([callee for callee in layer.callees if callee.owner is None])
        for block in layer.blocks:
            key += [define(block.params), structure(block.layers, numbers)]
            key += [block.exit, keys(block.results)]
        key.append(define(layer.outputs))
    return key


def body_structure(body: Block) -> list[object]:
    numbers: dict[Operand, object] = {p: n for n, p in enumerate(body.params)}
    key = structure(body.layers, numbers)
    return [len(body.params), key, [numbers.get(r, r) for r in body.results]]
