"""Chains of views that can be taken again from their base, and undone onto it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from x2gen.analysis import effects
from x2gen.analysis.flow import returned
from x2gen.analysis.layouts import Layouts
from x2gen.emitters.record import Tag, Undo
from x2gen.emitters.registry import record_of
from x2gen.ir.graph import Exit, Function, Layer, Member, Operand, Value, fixed_items
from x2gen.ir.program import Program
from x2gen.ir.types import TENSOR

_PICKS = ("prim::ListUnpack", "aten::__getitem__")


@dataclass(frozen=True)
class Link:
    """`layer` makes a view of its argument at `place`. Without `undo`, it is no other."""

    layer: Layer
    place: int
    parent: Operand
    undo: Undo | None


class Chains:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._links: dict[Operand, Link | None] = {}
        self._dense: dict[Operand, bool] = {}

    def link(self, view: Operand) -> Link | None:
        if view not in self._links:
            layer = view.producer if isinstance(view, Value) else None
            self._links[view] = None  # for a question about density that comes round
            self._links[view] = self._link(layer) if layer else None
        return self._links[view]

    def chain(self, view: Operand) -> list[Link]:
        """From the view up to its base."""
        found = []
        while link := self.link(view):
            found.append(link)
            view = link.parent
        return found

    def base(self, view: Operand) -> Operand:
        return next((link.parent for link in reversed(self.chain(view))), view)

    def are_apart(self, a: Operand, b: Operand) -> bool:
        """Whether they come from different pieces of one `chunk` or `split`."""
        ours, theirs = self._pieces(a), self._pieces(b)
        return any(theirs.get(cut, piece) is not piece for cut, piece in ours.items())

    def _pieces(self, view: Operand) -> dict[Layer, Operand]:
        chain = self.chain(view)
        pairs = zip(chain, [view, *(link.parent for link in chain)])
        return {
            link.layer: piece for link, piece in pairs if link.layer.kernel == _PICKS[0]
        }

    def _link(self, layer: Layer) -> Link | None:
        if layer.callees:
            return self._through_call(layer)
        x = layer.args[0] if layer.args else None
        if layer.kernel in _PICKS and x and x.type.kind == "list":
            return Link(layer, 0, x, Undo.POSITIONS) if self.link(x) else None
        record = record_of(layer)
        if not (x and record.undo) or effects.written(layer):
            return None
        # `view_as` reads only the shape of its other tensor, but `view(dtype)` is no view
        # of the same elements.
        others = [
            a for a in layer.args[1:] if a.type != TENSOR or "other" not in layer.named
        ]
        if "dtype" in layer.named or not all(map(_stays, others)):
            return None
        if layer.output.type != TENSOR and not effects.is_read_only(layer.output):
            return None
        if record.has(Tag.VIEW_IF_DENSE) and not self._is_dense(x):
            return None
        if "memory_format" in layer.named and layer.attrs.get("memory_format") != 0:
            return None  # it copies a dense tensor into another layout
        return Link(layer, 0, x, record.undo)

    def _through_call(self, call: Layer) -> Link | None:
        """A callee that gives back its argument, or that only takes a view of it."""
        (callee, *others), body = call.callees, call.callees[0].body
        if others or not call.outputs or call.output.type != TENSOR:
            return None
        if len(returned(callee)) > (body.exit is Exit.RETURN):
            return None
        base = self.base(body.results[0]) if body.results else None
        if base not in callee.params:
            return None
        place = callee.params.index(base)  # type: ignore[arg-type]
        undos = {link.undo for link in self.chain(body.results[0])} - {None}
        if not undos:
            return Link(call, place, call.args[place], None)
        rest = [
            a
            for a in call.args
            if a is not call.args[place] and a.type.kind != "module"
        ]
        if callee.acts or not (_reads_no_state(callee) and all(map(_stays, rest))):
            return None
        undo = Undo.RESHAPE if undos == {Undo.RESHAPE} else Undo.POSITIONS
        return Link(call, place, call.args[place], undo)

    def _is_dense(self, tensor: Operand) -> bool:
        """Whether PyTorch surely has it contiguous, so that `reshape` is a view."""
        if tensor not in self._dense:
            self._dense[tensor] = False
            self._dense[tensor] = self._find_density(tensor)
        return self._dense[tensor]

    def _find_density(self, tensor: Operand) -> bool:
        if not isinstance(tensor, Value):
            return isinstance(tensor, Member)
        if link := self.link(tensor):
            return link.undo in (None, Undo.RESHAPE) and self._is_dense(link.parent)
        layer = tensor.producer
        if layer is None:
            given = self._arguments.get(tensor)
            return bool(given) and all(map(self._is_dense, given or ()))
        if layer.callees:
            results = (end for callee in layer.callees for end in returned(callee))
            return all(map(self._is_dense, results))
        is_new = not (layer.schema.plain or effects.aliased(layer))
        is_packed = record_of(layer).has(Tag.DENSE_RESULT)
        return (is_new or is_packed) and not self._layouts.is_uncertain(tensor)

    @cached_property
    def _arguments(self) -> dict[Operand, list[Operand]]:
        """What is passed for each parameter that only the model itself can pass."""
        return {
            param: [call.args[place] for _, call in calls]
            for function, calls in self._program.call_sites().items()
            if not function.is_entry
            for place, param in enumerate(function.params)
            if all(place < len(call.args) for _, call in calls)
        }

    @cached_property
    def _layouts(self) -> Layouts:
        return Layouts(self._program.functions())


def _stays(operand: Operand) -> bool:
    """Whether it is the same when it is read again later."""
    if isinstance(operand, Member):
        return not operand.type.is_mutable
    if not isinstance(operand, Value) or not operand.type.is_mutable:
        return True
    items = fixed_items(operand)
    if items is not None:
        return all(map(_stays, items))
    layer = operand.producer
    is_shape = layer is not None and record_of(layer).has(Tag.MEASURES)
    return is_shape and effects.is_read_only(operand)


def _reads_no_state(function: Function) -> bool:
    return not any(
        layer.kernel == "prim::GetAttr"
        or layer.schema.random
        or not all(map(_reads_no_state, layer.callees))
        for layer in function.body.walk()
    )
