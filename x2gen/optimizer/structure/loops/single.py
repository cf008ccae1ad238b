"""A list with one layer gets the loop that other instances of its class have."""

from __future__ import annotations

from x2gen.ir import edit
from x2gen.ir.graph import (
    LOOP,
    Block,
    Exit,
    Function,
    Layer,
    Member,
    Value,
    const,
    prim,
    producer,
)
from x2gen.optimizer.structure.loops.items import ITERABLE
from x2gen.optimizer.structure.sequences import WALK


def loop_over_single_items(methods: list[Function]) -> None:
    """Only a loop that passes one value from call to call."""
    loops: dict[object, Layer] = {}
    for method in methods:
        for loop in method.body.walk():
            walk = loop.kernel == LOOP and producer(loop.args[0], WALK)
            if walk and isinstance(walk.args[0], Member) and _only_calls(loop):
                loops[method.owner.type.name, walk.args[0].path] = loop
    for method in methods if loops else ():
        for call in list(method.body.walk()):
            item = call.args[0] if call.kernel == "prim::CallMethod" else None
            if isinstance(item, Member) and item.path:
                path = item.path[:-1]
                like = loops.get((method.owner.type.name, path))
                container = method.owner.descend(path)
                if like and container.is_list and len(container.children) == 1:
                    _wrap(call, Member(path, container.type, container), like)


def _only_calls(loop: Layer) -> bool:
    body = loop.blocks[0]
    if len(body.layers) != 1 or len(body.params) != 2:
        return False
    (call,) = body.layers
    return (
        call.name == "forward"
        and call.args[:2] == body.params
        and call.outputs == body.results
    )


def _wrap(call: Layer, container: Member, like: Layer) -> None:
    if (
        call.name != "forward"
        or not call.args[1:]
        or call.args[1].type != call.output.type
    ):
        return
    given, result = call.args[1], call.output
    item = Value(call.args[0].type, like.blocks[0].params[0].name)
    carried = Value(result.type, result.name, facts=given.facts)
    made = Value(result.type, result.name, facts=result.facts)
    step = prim(call.kernel, [item, carried, *call.args[2:]], made)
    step.name, step.callees, step.source = call.name, call.callees, call.source
    walk = prim(WALK, [container, const(0)], Value(ITERABLE))
    body = Block([item, carried], [step], [made], Exit.CONTINUE)
    edit.splice([call], [walk, prim(LOOP, [walk.output, given], result, blocks=[body])])
