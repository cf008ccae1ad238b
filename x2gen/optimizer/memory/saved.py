"""Copy a tensor that Paddle keeps for the backward pass, if it is written afterwards.

Paddle keeps more than PyTorch: both factors of `x * mask`, and the result of `x / y`.
Its backward pass raises if one of them has changed.
"""

from __future__ import annotations

from collections.abc import Callable

from x2gen.analysis import effects
from x2gen.analysis.flow import returned
from x2gen.analysis.grad_modes import GradModes
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import dtypes, edit
from x2gen.ir.graph import LOOP, Function, Layer, Operand, Value
from x2gen.ir.program import Program
from x2gen.ir.schema import CLONE
from x2gen.ir.subscript import ASSIGN
from x2gen.ir.types import TENSOR

_Keeps = Callable[[Layer], bool]  # whether a layer keeps its inputs
_KEEPS_NOTHING = Tag.FORGETS | Tag.MOVES | Tag.SHIFTS
_KEEPS_NO_RESULT = Tag.FORGETS_RESULT | Tag.DENSE_RESULT | Tag.CONVOLVES


def copy_saved_tensors(program: Program) -> None:
    _copy_all(program, _keeps_inputs)


def copy_for_signed_zeros(program: Program) -> None:
    """To keep -0, `x * 2` becomes a product of two tensors, which keeps both."""
    _copy_all(program, lambda layer: layer.signs_zero and not _keeps_inputs(layer))


def _copy_all(program: Program, keeps: _Keeps) -> None:
    assigned: dict[Function, set[Operand]] = {}
    for function in program.functions():
        writes = [
            (layer, _base(target))
            for layer in function.body.walk()
            for target in _targets(layer, assigned)
        ]
        assigned[function] = {base for _, base in writes}
        if writes:
            _copy(function, writes, keeps)


def _targets(layer: Layer, assigned: dict[Function, set[Operand]]) -> list[Operand]:
    if layer.schema is ASSIGN:
        return layer.args[:1]
    return [
        arg
        for callee in layer.callees
        for param, arg in zip(callee.params, layer.args)
        if param in assigned[callee] and arg.type == TENSOR
    ]


def _base(tensor: Operand) -> Operand:
    while (layer := getattr(tensor, "producer", None)) and tensor.type.holds_tensors:
        is_pick = layer.kernel == "prim::ListUnpack"
        if not is_pick and (layer.schema.plain or not effects.aliased(layer)):
            break
        tensor = layer.args[0]
    return tensor


def _copy(
    function: Function, writes: list[tuple[Layer, Operand]], keeps: _Keeps
) -> None:
    modes = GradModes(function)
    order = {layer: place for place, layer in enumerate(function.body.walk())}
    last_write: dict[Operand, Layer] = {}
    loops: set[tuple[Layer, Operand]] = set()
    for write, base in writes:
        last_write[base] = write
        loops.update((loop, base) for loop in _loops_around(write))

    def is_written_after(layer: Layer, tensor: Operand) -> bool:
        write = last_write.get(base := _base(tensor))
        if not write or tensor.type != TENSOR or not _may_learn(tensor):
            return False
        if not isinstance(base, Value):  # a buffer is guarded against its own update
            return any(user in writers for user in layer.output.uses)
        made = order.get(base.producer, -1) if base.producer else -1
        around = (loop for loop in _loops_around(layer) if order[loop] > made)
        return order[layer] < order[write] or any((l, base) in loops for l in around)

    def rule(layer: Layer) -> list[Layer] | None:
        if modes.is_off(layer) or not layer.outputs:
            return None
        before, after = [], []
        for arg in dict.fromkeys(layer.args) if keeps(layer) else ():
            if is_written_after(layer, arg):
                copy = Value(TENSOR, facts=arg.facts)
                before.append(Layer(CLONE, [arg], [copy], source=layer.source))
                layer.args = [copy if other is arg else other for other in layer.args]
        result = layer.outputs[0]
        if result in last_write and _may_learn(result) and _keeps_result(layer, keeps):
            layer.outputs[0] = kept = Value(TENSOR, producer=layer, facts=result.facts)
            after.append(Layer(CLONE, [kept], [result], source=layer.source))
        return [*before, layer, *after]

    writers = {write for write, _ in writes}
    edit.rewrite(function.body, rule)


def _loops_around(layer: Layer) -> list[Layer]:
    found = []
    while layer.parent and isinstance(outer := layer.parent.parent, Layer):
        found += [outer] if outer.kernel == LOOP else []
        layer = outer
    return found


def _may_learn(tensor: Operand) -> bool:
    dtype = tensor.facts.dtype
    return tensor.type == TENSOR and (dtype is None or dtypes.category(dtype) > 1)


def _keeps_inputs(layer: Layer) -> bool:
    record = record_of(layer)
    if layer.schema.plain or effects.aliased(layer) or record.has(_KEEPS_NOTHING):
        return False
    tensors = [arg for arg in layer.args if arg.type.holds_tensors]
    only_scales = record.has(Tag.TAKES_NUMBER) and tensors == layer.args[:1]
    return bool(tensors) and not only_scales and any(map(_may_learn, layer.outputs))


def _keeps_result(layer: Layer, keeps: _Keeps) -> bool:
    if not layer.callees:
        return keeps(layer) and not record_of(layer).has(_KEEPS_NO_RESULT)
    results = [result for callee in layer.callees for result in returned(callee)]
    # A copy would hide the write from an argument or an attribute that the call gives.
    makers = [getattr(result, "producer", None) for result in results]
    return all(
        maker and len(result.uses) == 1 and _keeps_result(maker, keeps)  # type: ignore[union-attr]
        for maker, result in zip(makers, results)
    )
