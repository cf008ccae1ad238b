"""Shorten the detours that TorchScript and torch's own functions take."""

from __future__ import annotations

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import dtypes, edit
from x2gen.ir.graph import (
    IF,
    Const,
    Layer,
    Operand,
    Value,
    const,
    fixed_items,
    producer,
)
from x2gen.ir.program import Program
from x2gen.ir.schema import made_schema
from x2gen.optimizer.dead_code import remove_dead_code

_SUBTRACT_FROM = made_schema("aten::rsub", "self", "other", "alpha")


def shorten_detours(program: Program) -> None:
    """A detour ends right before its user, so no write can lie between."""
    for function in program.functions():
        found = [
            shorten(before, layer)
            for block in function.body.blocks()
            for before, layer in zip(block.layers, block.layers[1:])
            if (shorten := _SHORTENED.get(before.kernel))
            if all(value.uses == [layer] for value in before.outputs)
        ]
        if any(found):
            remove_dead_code(function)


def _subtracted(negation: Layer, layer: Layer) -> bool:
    """A script saves `1 - x` as `-x + 1`. They differ if `-x` wraps and then is a float."""
    if layer.kernel != "aten::add" or layer.schema.plain or len(layer.args) != 3:
        return False
    x, (first, number, alpha) = negation.args[0], layer.args
    kinds = ["int"] + ["float"] * x.facts.possible.isdisjoint(dtypes.INTEGERS)
    if (
        first is not negation.output
        or number.type.kind not in kinds
        or alpha != const(1)
    ):
        return False
    layer.schema, layer.args = _SUBTRACT_FROM, [x, number, alpha]
    return True


def _unexpanded(expansion: Layer, layer: Layer) -> bool:
    """`x / norm.expand_as(x)`."""
    small, large = expansion.args
    pair = layer.args[:2]
    if not record_of(layer).has(Tag.PROMOTES) or {*pair} != {expansion.output, large}:
        return False
    if any(a.written for a in layer.schema.arguments) or not _promote_alike(
        small, large
    ):
        return False
    if isinstance(small, Value) and small.producer and not small.name:
        small.name = expansion.output.name
    edit.replace_uses(expansion.output, small)
    return True


def _unbroadcast(unpack: Layer, loss: Layer) -> bool:
    made = producer(unpack.args[0], "aten::broadcast_tensors")
    given = made and fixed_items(made.args[0])
    if not (made and given and record_of(loss).has(Tag.COMPARES_PAIRS) and loss.parent):
        return False
    layers = loss.parent.layers
    is_next = layers[layers.index(unpack) - 1] is made
    if not (is_next and loss.args[:2] == unpack.outputs and _promote_alike(*given)):
        return False
    loss.args[:2] = given
    return True


def _unswitched(choice: Layer, dropout: Layer) -> bool:
    """`dropout(x, p if self.training else 0.0, self.training)`."""
    record, blocks = record_of(dropout), choice.blocks
    if not (record.is_idle and record.mode) or any(block.layers for block in blocks):
        return False
    named = dropout.named
    if [named["p"]] != choice.outputs or named[record.mode] != choice.args[0]:
        return False
    if blocks[1].results != [const(0.0)] or not isinstance(blocks[0].results[0], Const):
        return False
    edit.replace_uses(choice.output, blocks[0].results[0])
    return True


def _promote_alike(a: Operand, b: Operand) -> bool:
    """Before and after broadcasting, which gives a 0-dim tensor more say."""
    return a.facts.has_dtype_of(b.facts) or min(a.facts.min_rank, b.facts.min_rank) > 0


_SHORTENED = {
    "aten::neg": _subtracted,
    "aten::expand_as": _unexpanded,
    "prim::ListUnpack": _unbroadcast,
    IF: _unswitched,
}
