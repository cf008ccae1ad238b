"""Keep tensor objects as PyTorch has them, where autograd can tell them apart.

`requires_grad_` marks one object, `grad` asks for one, and `no_grad` cuts off each new
one. A view that changes no shape is a new object in PyTorch, but its input in Paddle,
or once a pass has dropped it.
"""

from __future__ import annotations

from collections.abc import Iterator

from x2gen.analysis import effects
from x2gen.analysis.bits import Bits
from x2gen.analysis.grad_modes import GradModes
from x2gen.analysis.spread import Spread, only_moves
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import edit
from x2gen.ir.graph import Function, Layer, Operand, Value, const, function_of
from x2gen.ir.program import Program
from x2gen.ir.schema import Schema, made_schema
from x2gen.optimizer.memory.strides import NEW_VIEW
from x2gen.optimizer.memory.subscripts import is_whole_slice

_MARK = "aten::requires_grad_"
_NEW_VIEWS = made_schema("x2gen::new_views", "self&")
_KEPT = made_schema("x2gen::input_if_unchanged", "self&", "input&")
_MAY_GIVE_INPUT = Tag.CASTS | Tag.PACKS | Tag.MAY_BE_NO_STEP | Tag.KEEPS_OBJECT


def keep_tensor_objects(program: Program) -> None:
    functions = program.functions()
    layers = (layer for function in functions for layer in function.body.walk())
    asking = [layer for layer in layers if record_of(layer).has(Tag.BY_IDENTITY)]
    modes: dict[Function | None, GradModes]
    modes = {function: GradModes(function) for function in functions}
    leaving = [value for f in functions for value in _leaving_no_grad(f, modes[f])]
    if not (asking or leaving):
        return
    for mark in (layer for layer in asking if layer.kernel == _MARK):
        edit.replace_uses(mark.output, mark.args[0])
    makers = _Makers(Bits(), Bits())
    makers.solve(functions, [])
    asked = (layer.named.get("inputs", layer.args[0]) for layer in asking)
    exact = {*makers.joined(map(makers.get, asked))}
    cut_off = makers.joined(map(makers.get, leaving))
    exact.update(view for view in cut_off if _may_be_older(view, modes))
    graphs = {layer.named.get("create_graph", const(False)) for layer in asking}
    for function in functions:
        function.is_differentiated_twice = bool(graphs - {const(False)})
        exact.update(_views_before_marks(function))
        edit.rewrite(function.body, lambda x: _exactly(x) if x in exact else None)


class _Makers(Spread[Bits[Layer]]):
    """The layers that may have given the very object."""

    def join(self, a: Bits[Layer], b: Bits[Layer]) -> Bits[Layer]:
        return a | b

    def compute(self, layer: Layer, args: list[Bits[Layer]]) -> list[Bits[Layer]]:
        makers = self.nothing.only([layer])
        if _may_give_input(layer) and not _is_new_in_pytorch(layer):
            makers |= self.joined(map(self.get, effects.aliased(layer)))
        return [makers] * len(layer.outputs)


def _views_before_marks(function: Function) -> list[Layer]:
    views: dict[Operand, list[Layer]] = {}
    found = []
    for layer in function.body.walk():
        if layer.kernel == _MARK:
            found += views.get(layer.args[0], [])
        elif _is_new_in_pytorch(layer):
            views.setdefault(layer.args[0], []).append(layer)
    return found


def _leaving_no_grad(function: Function, modes: GradModes) -> Iterator[Operand]:
    """What may be made without gradients, and read with them."""
    for block in function.body.blocks():
        yield from filter(modes.region, block.results)
        for layer in block.layers:
            stores = only_moves(layer) and effects.acts(layer)
            for value in filter(modes.region, layer.args):
                if stores or modes.region(value) is not modes.region(layer):
                    yield value


def _may_be_older(view: Layer, modes: dict[Function | None, GradModes]) -> bool:
    """Whether Paddle or PyTorch may give an object from before the mode was set."""
    if not (_is_new_in_pytorch(view) or record_of(view).has(Tag.KEEPS_OBJECT)):
        return False
    region, layer = modes[function_of(view)].region, view
    while _may_give_input(layer) or _is_new_in_pytorch(layer):
        earlier = getattr(layer.args[0], "producer", None)
        if not earlier or only_moves(earlier) or region(earlier) is not region(view):
            return True
        layer = earlier
    return False


def _may_give_input(layer: Layer) -> bool:
    hidden = effects.effects_of(layer).may_return or effects.written(layer)
    return record_of(layer).has(_MAY_GIVE_INPUT) or bool(hidden)


def _is_new_in_pytorch(layer: Layer) -> bool:
    is_view = record_of(layer).has(Tag.SAME_OBJECT) and not effects.written(layer)
    return is_view or is_whole_slice(layer)


def _exactly(layer: Layer) -> list[Layer] | None:
    record = record_of(layer)
    layer.must_alias |= record.has(Tag.PACKS)
    if _is_new_in_pytorch(layer):
        return _followed(layer, NEW_VIEW)
    if record.has(Tag.KEEPS_OBJECT):
        return _followed(layer, _KEPT, layer.args[0])
    # Paddle finds no gradient for one of several results of a kernel, such as `split`.
    gives_parts = [output.type.kind for output in layer.outputs] == ["list"]
    if gives_parts and not record.has(Tag.DIFFERENTIATES):
        return _followed(layer, _NEW_VIEWS)
    return None


def _followed(layer: Layer, schema: Schema, *others: Operand) -> list[Layer]:
    made, result = Value(layer.output.type, producer=layer), layer.output
    layer.outputs = [made]
    return [layer, Layer(schema, [made, *others], [result], source=layer.source)]
