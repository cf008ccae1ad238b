"""Drop the arithmetic that only copies, such as `x * 1.0`, where nothing can tell."""

from __future__ import annotations

from functools import partial

from x2gen.analysis.copying import Copying
from x2gen.emitters.registry import record_of
from x2gen.ir import edit
from x2gen.ir.graph import Const, Function, Layer, Operand, Value
from x2gen.ir.program import Program
from x2gen.optimizer.paddle.peers import peers
from x2gen.optimizer.simplify import simplify


def drop_copies(program: Program) -> None:
    """One that another instance of the class needs stays, so that they share code."""
    groups = peers(
        program.functions(), lambda layer: record_of(layer).copies, kind=_kind
    )
    alike = ([layer for _, layer in group] for group in groups)
    idle = [layers for layers in alike if all(map(_copied, layers))]
    if not idle:
        return
    copying = Copying(program)
    dropped = {layer for layers in idle for layer in layers}

    def rule(function: Function, layer: Layer) -> Operand | None:
        x = _copied(layer) if layer in dropped else None
        if not x or not copying.is_unseen(layer, x):
            return None
        if isinstance(x, Value) and x.producer and not x.name:
            x.name = layer.output.name
        program.copies.append((function, layer))
        return x

    for function in program.functions():
        if not dropped.isdisjoint(function.body.walk()):
            edit.rewrite(function.body, partial(rule, function))
            simplify(function)


def _kind(layer: Layer) -> object:
    """More than its operator, since a variant of the class may have further steps."""
    makers = [getattr(arg, "producer", None) for arg in layer.args[:2]]
    constants = [isinstance(arg, Const) for arg in layer.args[:2]]
    return layer.kernel, *constants, *(maker and maker.kernel for maker in makers)


def _copied(layer: Layer) -> Operand | None:
    rule = record_of(layer).copies
    return rule(layer) if rule else None
