"""Copy a result that `paddle.jit.save` would get wrong.

If a model's last step adds a number to an input or a weight, the saved graph returns
that tensor without the number.
"""

from __future__ import annotations

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import edit
from x2gen.ir.graph import IF, Exit, Function, Layer, Member, Operand, Value
from x2gen.ir.program import Program
from x2gen.ir.schema import CLONE, kernels
from x2gen.ir.types import TENSOR

_HOLDERS = kernels("prim::TupleConstruct prim::ListConstruct prim::DictConstruct")


def copy_shifted_results(program: Program) -> None:
    if forward := program.root.methods.get("forward"):
        _copy(forward, set(forward.params))


def _copy(function: Function, given: set[Value]) -> None:
    """`given` holds the parameters that may be the model's own inputs."""
    blocks = function.body.blocks()
    ends = [b for b in blocks if b is function.body or b.exit is Exit.RETURN]
    pending = [result for block in ends for result in block.results]
    shifts = set()
    while pending:
        layer = getattr(_source(pending.pop()), "producer", None)
        if layer is None:
            continue
        if layer.kernel in _HOLDERS:
            pending += layer.args
        elif layer.kernel == IF:
            pending += [result for block in layer.blocks for result in block.results]
        elif _is_shift(layer, given):
            shifts.add(layer)
        for callee in layer.callees:
            pairs = zip(callee.params, layer.args)
            _copy(callee, {param for param, arg in pairs if _is_given(arg, given)})
    if shifts:
        edit.rewrite(function.body, lambda l: _copied(l) if l in shifts else None)


def _source(operand: Operand) -> Operand:
    while layer := getattr(operand, "producer", None):
        if not record_of(layer).has(Tag.MAY_BE_NO_STEP):
            break
        operand = layer.args[0]
    return operand


def _is_given(operand: Operand, given: set[Value]) -> bool:
    source = _source(operand)
    return source.type == TENSOR and (isinstance(source, Member) or source in given)


def _is_shift(layer: Layer, given: set[Value]) -> bool:
    if not record_of(layer).has(Tag.SHIFTS):
        return False
    tensors = [arg for arg in layer.args if arg.type == TENSOR]
    return len(tensors) == 1 and _is_given(tensors[0], given)


def _copied(layer: Layer) -> list[Layer]:
    result = layer.output
    layer.outputs = [Value(TENSOR, producer=layer, facts=result.facts)]
    return [layer, Layer(CLONE, [layer.output], [result], source=layer.source)]
