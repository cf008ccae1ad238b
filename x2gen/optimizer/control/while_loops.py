"""Give a `while` its condition back.

TorchScript computes the condition before the loop, and again wherever the body goes
round. Where all those copies are the same expression, one moves to the loop's head.
"""

from __future__ import annotations

from x2gen.analysis import effects
from x2gen.ir import edit
from x2gen.ir.graph import (
    IF,
    LOOP,
    Block,
    Exit,
    Form,
    Function,
    Layer,
    Operand,
    Value,
    producer,
)
from x2gen.ir.program import Program
from x2gen.optimizer.control.exits import push_exit_into_branches
from x2gen.optimizer.simplify import fold, simplify


def restore_while_conditions(program: Program) -> None:
    for function in program.functions():
        loops = [layer for layer in function.body.walk() if _flag_of(layer) is not None]
        for loop in reversed(loops):
            _restore(function, loop)


def _flag_of(loop: Layer) -> int | None:
    """Which carried value the head of a `while` tests."""
    body = loop.blocks[0] if loop.kernel == LOOP else Block()
    if body.layers and body.layers[0].form is Form.WHILE_TEST:
        if body.layers[0].args[0] in body.params[1:]:
            return body.params[1:].index(body.layers[0].args[0])  # type: ignore[arg-type]
    return None


def _restore(function: Function, loop: Layer) -> None:
    while (flag := _flag_of(loop)) is not None and _split_sites(loop, flag):
        simplify(function)
    parent = next((b for b in function.body.blocks() if loop in b.layers), None)
    sites = [block for block in edit.loop_exits(loop) if block.exit is Exit.CONTINUE]
    if flag is None or parent is None or not sites:
        return
    body = loop.blocks[0]
    copies = [(parent.layers[: parent.layers.index(loop)], loop.args[1:])]
    copies += [(site.layers, site.results) for site in sites]
    for layers, carried in reversed(copies):
        test = _generalise(layers, carried, flag, body.params[1:])
        if all(_gives(test, *copy, flag) for copy in copies):
            condition = edit.clone_block(test, dict(zip(test.params, body.params[1:])))
            body.layers[0].args = condition.results
            body.layers[:0] = condition.layers
            simplify(function)
            return


def _split_sites(loop: Layer, flag: int) -> bool:
    """After a `continue`, each branch of an `if` has its own copy of the condition."""
    for site in edit.loop_exits(loop):
        if site.exit is Exit.CONTINUE and site.layers:
            last = producer(site.results[flag], IF)
            if last is site.layers[-1]:
                if len(last.outputs) > 1 or last.form is Form.STATEMENT:
                    push_exit_into_branches(site)
                    return True
    return False


def _quiet_tail(layers: list[Layer]) -> list[Layer]:
    """The last layers, back to one that has an effect."""
    start = len(layers)
    while start and not (
        effects.has_effect(layers[start - 1]) or effects.can_leave(layers[start - 1])
    ):
        start -= 1
    return layers[start:]


def _generalise(
    layers: list[Layer], carried: list[Operand], flag: int, params: list[Value]
) -> Block:
    """One copy of the condition, as a block over the carried values."""
    slots = [Value(param.type) for param in params]
    mapping: edit.Substitution = {
        operand: slot
        for index, (operand, slot) in enumerate(zip(carried, slots))
        if index != flag and isinstance(operand, Value)
    }
    needed = {carried[flag]} - mapping.keys()
    cone = []
    for layer in reversed(_quiet_tail(layers)):
        if not needed.isdisjoint(layer.outputs):
            cone.append(layer)
            needed |= set(edit.read_by(layer)) - mapping.keys()
    copies = [edit.clone_layer(layer, mapping) for layer in reversed(cone)]
    return Block(slots, copies, [mapping.get(carried[flag], carried[flag])])


def _gives(test: Block, layers: list[Layer], carried: list[Operand], flag: int) -> bool:
    """Whether `test`, on these carried values, is the copy that ends `layers`."""
    instance = edit.clone_block(test, dict(zip(test.params, carried)))
    while fold(instance):
        pass
    fresh = {inner for layer in _quiet_tail(layers) for inner in layer.walk()}
    return _same(instance.results[0], carried[flag], set(instance.walk()), fresh)


def _same(ours: Operand, theirs: Operand, own: set[Layer], fresh: set[Layer]) -> bool:
    a = ours.producer if isinstance(ours, Value) else None
    b = theirs.producer if isinstance(theirs, Value) else None
    if a not in own:
        return ours == theirs
    if a is None or b is None or b not in fresh or a.kernel == LOOP:
        return False
    left, right = (
        [*layer.args, *(r for block in layer.blocks for r in block.results)]
        for layer in (a, b)
    )
    return (
        (a.schema, a.settings, a.callees) == (b.schema, b.settings, b.callees)
        and a.outputs.index(ours) == b.outputs.index(theirs)  # type: ignore[arg-type]
        and len(left) == len(right)
        and all(_same(x, y, own, fresh) for x, y in zip(left, right))
    )
