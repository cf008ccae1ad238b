"""Keep views exact where more than their values can be told.

A view is normally written the plainest way, which may copy, or skip a `contiguous`.
That will not do before an operator that reads strides, under a write into memory that
overlaps itself, or beside an operator that reshapes one tensor object in place.
"""

from __future__ import annotations

from x2gen.analysis import effects
from x2gen.analysis.layouts import Layouts
from x2gen.analysis.observers import written_tensors
from x2gen.analysis.views import Views
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import edit
from x2gen.ir.graph import (
    IF,
    Block,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    constant_weight,
)
from x2gen.ir.program import Program
from x2gen.ir.schema import made_schema
from x2gen.optimizer.memory.layouts import guard_inputs

NEW_VIEW = made_schema("x2gen::new_view", "self&")
_EXPAND_CONTIGUOUS = made_schema("x2gen::expand_contiguous", "self&", "size")


def keep_strides(program: Program) -> None:
    functions = program.functions()
    layers = [(f, layer) for f in functions for layer in f.body.walk()]
    views, unpacked = Views(functions), Views(functions, up_to=Tag.PACKS)
    readers = [(f, layer) for f, layer in layers if _reads_strides(layer)]
    layouts = Layouts(functions if readers else [])
    pinned = views.nothing
    for function, layer in readers:
        pinned |= (behind := views.behind(layer.args[0]))
        bases = (each.args[0] for each in (layer, *behind))
        if layouts.is_uncertain(layer.args[0]) or any(map(_is_stored_matrix, bases)):
            reason = "its input's memory layout may differ in Paddle"
            program.refuse(function, layer, reason)
    guard_inputs(program, [layer for _, layer in readers])
    fragile = views.nothing.only(v for _, v in layers if _has(v, Tag.FRAGILE_VIEW))
    overlapping = unpacked.nothing.only(filter(_may_overlap, fragile))
    for function, layer in layers if fragile else ():
        for target in written_tensors(layer):
            if views.behind(target) & fragile:
                pinned |= views.behind(target)
                if overlapping and unpacked.behind(target) & overlapping:
                    reason = "Paddle loses a write into a view whose elements overlap"
                    program.refuse(function, layer, reason)
    for view in pinned:
        view.must_alias = True
    reshapes = any(effects.reshapes(layer) for _, layer in layers)
    for function in {function for function, layer in layers if layer.must_alias}:
        _join_expansions(function)
        if reshapes:
            edit.rewrite(function.body, _as_new_object)


def _may_overlap(view: Layer) -> bool:
    rule = record_of(view).overlaps
    return bool(rule and rule(view))


def _reads_strides(layer: Layer) -> bool:
    if layer.kernel != "aten::is_contiguous":
        return _has(layer, Tag.READS_STRIDES)
    readers = (user for user in layer.output.uses if isinstance(user, Layer))
    negated = [user for user in readers if user.kernel == "aten::__not__"]
    users = [u for value in (layer, *negated) for u in value.output.uses]
    return not all(user in negated or _only_packs(user) for user in users)


def _only_packs(user: Layer | Block) -> bool:
    """`if not x.is_contiguous(): x = x.contiguous()` is the same on either path."""
    if not isinstance(user, Layer) or user.kernel != IF:
        return False
    inner = [layer for block in user.blocks for layer in block.layers]
    unpacked: edit.Substitution = {
        layer.output: layer.args[0] for layer in inner if _has(layer, Tag.PACKS)
    }
    then, otherwise = ([unpacked.get(r, r) for r in b.results] for b in user.blocks)
    same_end = user.blocks[0].exit is user.blocks[1].exit
    return len(unpacked) == len(inner) and same_end and then == otherwise


def _has(user: Layer | Block | None, tag: Tag) -> bool:
    return isinstance(user, Layer) and record_of(user).has(tag)


def _is_stored_matrix(operand: Operand) -> bool:
    """A weight is stored dense, and may be stored transposed."""
    constant = constant_weight(operand)
    is_stored = constant or isinstance(operand, Member)
    facts = constant.facts if constant else operand.facts
    return bool(is_stored) and facts.rank not in (0, 1)


def _join_expansions(function: Function) -> None:
    """Paddle's `expand` copies, which is right if only `contiguous` reads it."""
    for layer in function.body.walk():
        if layer.must_alias and _has(layer, Tag.EXPANDS):
            users = layer.output.uses
            if users and all(_has(user, Tag.PACKS) for user in users):
                layer.schema, layer.args = _EXPAND_CONTIGUOUS, layer.args[:2]


def _as_new_object(layer: Layer) -> list[Layer] | None:
    if not layer.must_alias or not _has(layer, Tag.SAME_OBJECT):
        return None
    view, result = Value(layer.output.type), layer.output
    view.producer, layer.outputs = layer, [view]
    return [layer, Layer(NEW_VIEW, [view], [result], must_alias=True)]
