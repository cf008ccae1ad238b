"""Keep views exact where more than their values can be told.

A view is normally written the plainest way, which may copy, or skip a `contiguous`.
That will not do before an operator that reads strides, under a write into memory that
overlaps itself, or beside an operator that reshapes one tensor object in place.
"""

from __future__ import annotations

from x2gen.analysis import effects
from x2gen.analysis.aliases import Aliases
from x2gen.analysis.layouts import uncertain_layouts
from x2gen.analysis.observers import written_tensors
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

_NEW_VIEW = made_schema("x2gen::new_view", "self&")
_EXPAND_CONTIGUOUS = made_schema("x2gen::expand_contiguous", "self&", "size")


def keep_strides(program: Program) -> None:
    sources = _Sources(program)
    layers = [(f, layer) for f in sources.sites for layer in f.body.walk()]
    readers = [(f, layer) for f, layer in layers if _reads_strides(layer)]
    uncertain = uncertain_layouts(program) if readers else set()
    for function, layer in readers:
        views = _pinned(sources.views_behind(function, layer.args[0]))
        bases = (each.args[0] for each in (layer, *views))
        if layer.args[0] in uncertain or any(map(_is_stored_matrix, bases)):
            reason = "its input's memory layout may differ in Paddle"
            program.refuse(function, layer, reason)
    for function, layer in layers:
        for target in written_tensors(layer):
            views = sources.views_behind(function, target)
            if any(_has(view, Tag.FRAGILE_VIEW) for view in views):
                _pinned(views)
                unpacked = sources.views_behind(function, target, Tag.PACKS)
                if any(map(_may_overlap, unpacked)):
                    reason = "Paddle loses a write into a view whose elements overlap"
                    program.refuse(function, layer, reason)
    reshapes = any(effects.reshapes(layer) for _, layer in layers)
    for function in {function for function, layer in layers if layer.must_alias}:
        _join_expansions(function)
        if reshapes:
            edit.rewrite(function.body, _as_new_object)


def _pinned(views: list[Layer]) -> list[Layer]:
    for view in views:
        view.must_alias = True
    return views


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


class _Sources:
    def __init__(self, program: Program) -> None:
        self.sites = program.call_sites()
        self.aliases: dict[Function, Aliases] = {}

    def views_behind(
        self, function: Function, start: Operand, up_to: Tag = Tag.NONE
    ) -> list[Layer]:
        """Every view that `start` may come from, in callers and callees too."""
        for each in self.sites if not self.aliases else ():
            self.aliases[each] = Aliases(each, self.aliases)
        pending, visited, views = [(function, start)], set(), []
        while pending:
            function, value = pending.pop()
            if (
                value in visited
                or not isinstance(value, Value)
                or _has(value.producer, up_to)
            ):
                continue
            visited.add(value)
            aliases = self.aliases[function]
            pending += [(function, source) for source in aliases.sources.get(value, ())]
            pending += [
                (function, held)
                for holder, held in aliases.stores
                if holder is value and isinstance(held, Value)
            ]
            if value in function.params:
                index = function.params.index(value)
                calls = self.sites[function]
                pending += [(f, a) for f, c in calls for a in c.args[index : index + 1]]
            if layer := value.producer:
                for callee in layer.callees:
                    pending += [(callee, r) for r in self.aliases[callee].results]
                if not layer.schema.plain and effects.aliased(layer):
                    views.append(layer)
        return views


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
    return [layer, Layer(_NEW_VIEW, [view], [result], must_alias=True)]
