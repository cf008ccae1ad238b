"""Give a `while` its condition back.

TorchScript computes the condition before the loop, and again wherever the body goes
round. Where all those copies are the same expression, one moves to the loop's head.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from x2gen.analysis import effects
from x2gen.ir import edit
from x2gen.ir.graph import (
    IF,
    LOOP,
    Block,
    Exit,
    Form,
    Layer,
    Operand,
    Value,
    function_of,
    producer,
)
from x2gen.ir.program import Program
from x2gen.optimizer.control.exits import push_exit_into_branches
from x2gen.optimizer.simplify import fold, simplify


def restore_while_conditions(program: Program) -> None:
    """Inner loops first, and all of one depth at once, since folding is not cheap."""
    for function in program.functions():
        levels: dict[int, list[Layer]] = defaultdict(list)
        _collect(function.body, 0, levels)
        for depth in sorted(levels, reverse=True):
            while sum(map(_split_sites, levels[depth])):
                simplify(function)
            places = _Places()
            if sum(_restore(loop, places) for loop in reversed(levels[depth])):
                simplify(function)


def _collect(block: Block, depth: int, levels: dict[int, list[Layer]]) -> None:
    for layer in block.layers:
        is_while = _flag_of(layer) is not None
        if is_while:
            levels[depth].append(layer)
        for inner in layer.blocks:
            _collect(inner, depth + is_while, levels)


def _flag_of(loop: Layer) -> int | None:
    """Which carried value the head of a `while` tests."""
    body = loop.blocks[0] if loop.kernel == LOOP else Block()
    if body.layers and body.layers[0].form is Form.WHILE_TEST:
        if body.layers[0].args[0] in body.params[1:]:
            return body.params[1:].index(body.layers[0].args[0])  # type: ignore[arg-type]
    return None


class _Places:
    """Where each layer stands in its block, and how many effects come before it."""

    def __init__(self) -> None:
        self.known: dict[Layer | Block, tuple[int, int]] = {}

    def of(self, block: Block, part: Layer | Block) -> tuple[int, int]:
        """The block itself stands for its end."""
        if block not in self.known:
            count = 0
            for position, layer in enumerate(block.layers):
                is_loud = effects.has_effect(layer) or effects.can_leave(layer)
                self.known[layer] = position, count
                count += is_loud
            self.known[block] = len(block.layers), count
        return self.known[part]


@dataclass
class _Copy:
    """One copy of the condition: it is computed in `block`, just before `end`."""

    block: Block
    end: Layer | Block
    carried: list[Operand]
    places: _Places

    def is_fresh(self, layer: Layer) -> bool:
        """Whether it lies in the block, with no effect from it to the end."""
        while layer.parent is not self.block:
            outer = layer.parent and layer.parent.parent
            if not isinstance(outer, Layer):
                return False
            layer = outer
        place = partial(self.places.of, self.block)
        return place(layer)[1] == place(self.end)[1]


def _restore(loop: Layer, places: _Places) -> bool:
    flag, body = _flag_of(loop), loop.blocks[0]
    sites = [block for block in edit.loop_exits(loop) if block.exit is Exit.CONTINUE]
    if flag is None or not (sites and loop.parent and function_of(loop)):
        return False
    copies = [_Copy(loop.parent, loop, loop.args[1:], places)]
    copies += [_Copy(site, site, site.results, places) for site in sites]
    for copy in reversed(copies):
        test = _generalise(copy, flag, body.params[1:])
        if all(_gives(test, other, flag) for other in copies):
            condition = edit.clone_block(test, dict(zip(test.params, body.params[1:])))
            body.layers[0].args = condition.results
            body.layers[:0] = condition.layers
            return True
    return False


def _split_sites(loop: Layer) -> bool:
    """After a `continue`, each branch of an `if` has its own copy of the condition."""
    flag = _flag_of(loop)
    for site in edit.loop_exits(loop):
        if flag is not None and site.exit is Exit.CONTINUE and site.layers:
            last = producer(site.results[flag], IF)
            if last is site.layers[-1]:
                if len(last.outputs) > 1 or last.form is Form.STATEMENT:
                    push_exit_into_branches(site)
                    return True
    return False


def _generalise(copy: _Copy, flag: int, params: list[Value]) -> Block:
    """The copy as a block over the carried values."""
    slots = [Value(param.type) for param in params]
    mapping: edit.Substitution = {
        operand: slot
        for index, (operand, slot) in enumerate(zip(copy.carried, slots))
        if index != flag and isinstance(operand, Value)
    }
    condition = copy.carried[flag]
    pending, cone = [condition], set()
    while pending:
        value = pending.pop()
        layer = value.producer if isinstance(value, Value) else None
        if layer and layer.parent is copy.block and value not in mapping:
            if layer not in cone and copy.is_fresh(layer):
                cone.add(layer)
                pending += edit.read_by(layer)
    ordered = sorted(cone, key=partial(copy.places.of, copy.block))
    layers = [edit.clone_layer(layer, mapping) for layer in ordered]
    return Block(slots, layers, [mapping.get(condition, condition)])


def _gives(test: Block, copy: _Copy, flag: int) -> bool:
    """Whether `test`, on the copy's carried values, is that copy."""
    instance = edit.clone_block(test, dict(zip(test.params, copy.carried)))
    while fold(instance):
        pass
    return _same(instance.results[0], copy.carried[flag], set(instance.walk()), copy)


def _same(ours: Operand, theirs: Operand, own: set[Layer], copy: _Copy) -> bool:
    a = ours.producer if isinstance(ours, Value) else None
    b = theirs.producer if isinstance(theirs, Value) else None
    if a not in own:
        return ours == theirs
    if a is None or b is None or not copy.is_fresh(b) or a.kernel == LOOP:
        return False
    left, right = (
        [*layer.args, *(r for block in layer.blocks for r in block.results)]
        for layer in (a, b)
    )
    return (
        (a.schema, a.settings, a.callees) == (b.schema, b.settings, b.callees)
        and a.outputs.index(ours) == b.outputs.index(theirs)  # type: ignore[arg-type]
        and len(left) == len(right)
        and all(_same(x, y, own, copy) for x, y in zip(left, right))
    )
