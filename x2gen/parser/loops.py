"""Lower torch's `prim::Loop(trips, condition, *carried)` to the IR's loop."""

from __future__ import annotations

import re

from x2gen.ir import edit
from x2gen.ir.graph import (
    IF,
    Block,
    Exit,
    Form,
    Layer,
    Operand,
    Value,
    const,
    prim,
    producer,
)
from x2gen.ir.types import BOOL

_FOR_EVER = const(2**63 - 1)
_TRUE = const(True)
_LOOP_VARIABLE = re.compile(r"for (\w+) in range\(")


def lower_loop(loop: Layer) -> None:
    body = loop.blocks[0]
    body.exit = Exit.CONTINUE
    if loop.args[0] == _FOR_EVER and not _restore_range(loop):
        _lower_while(loop)
        return
    count, start, *initial = loop.args
    again, *body.results = body.results
    if start != _TRUE:
        raise NotImplementedError("a counted loop with a start condition")
    loop.args = [count, *initial]
    if again != _TRUE:
        body.layers.append(_break_unless(again, body.results, Form.FOR_TEST))


def _lower_while(loop: Layer) -> None:
    """Carry the condition like any value, and test it at the head of the body."""
    body = loop.blocks[0]
    running = Value(BOOL)
    body.params.insert(1, running)
    loop.outputs.insert(0, Value(BOOL, producer=loop))
    loop.args[0] = const(None)
    body.layers.insert(
        0, _break_unless(running, list(body.params[1:]), Form.WHILE_TEST)
    )


def _break_unless(condition: Operand, results: list[Operand], form: Form) -> Layer:
    leave = Block(results=list(results), exit=Exit.BREAK)
    return prim(IF, [condition], blocks=[Block(), leave], form=form)


def _restore_range(loop: Layer) -> bool:
    """Saving rewrites a `for` that can end early as a `while` with its own counter."""
    body = loop.blocks[0]
    both = producer(body.results[0], "aten::__and__")
    within = both and producer(both.args[0], "aten::lt")
    if not (both and within and loop.outputs):
        return False
    counter, (following, count) = body.params[-1], within.args
    step = producer(following, "aten::add")
    if not (
        step
        and step.args == [counter, const(1)]
        and body.results[-1] is following
        and loop.args[-1] == const(0)
        and _tests_for_any(loop.args[1], count)
        # A counter that the source wrote has a name, and may be read afterwards.
        and not counter.name
    ):
        return False
    loop.args = [count, _TRUE, *loop.args[2:-1]]
    loop.outputs.pop()
    body.results = [both.args[1], *body.results[1:-1]]
    edit.substitute(body, {body.params.pop(): body.params[0]})
    named = _LOOP_VARIABLE.match(loop.source.marked)
    body.params[0].name = named[1] if named else ""
    return True


def _tests_for_any(start: Operand, count: Operand) -> bool:
    test = producer(start, "aten::gt")
    if test:
        return test.args == [count, const(0)]
    return start == _TRUE and getattr(count, "value", 0) > 0
