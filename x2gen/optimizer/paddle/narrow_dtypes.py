"""Compute in a wider dtype and cast back, where Paddle has few CPU kernels.

Which tensors are half precision is not always known, so a model that has any such
tensor widens the doubtful ones at run time.
"""

from __future__ import annotations

from x2gen.analysis import effects
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import dtypes, edit
from x2gen.ir.graph import Const, Layer, Operand, Value, fixed_items, prim
from x2gen.ir.program import Program
from x2gen.ir.schema import made_schema
from x2gen.ir.types import DTYPE, TENSOR, Facts, list_of

_CAST = made_schema("x2gen::cast", "self", "dtype")
_WIDEN = made_schema("x2gen::widen_half", "self")
_NARROW = made_schema("x2gen::narrow_like", "self", "operands")
_SMALL_INTEGERS = ("uint8", "int8", "int16")


def widen_narrow_dtypes(program: Program) -> None:
    functions = program.functions()
    found = {
        operand.facts.dtype for f in functions for operand in edit.operands(f.body)
    }
    has_halves = not found.isdisjoint(dtypes.HALVES)
    if has_halves:
        program.note(
            "Half-precision operators compute in float32 and cast back, since Paddle "
            "has few CPU kernels for them. `x2gen convert --dtype float32` avoids that."
        )
    if has_halves or not found.isdisjoint(_SMALL_INTEGERS):
        for function in functions:
            edit.rewrite(function.body, lambda layer: _widened(layer, has_halves))


def _tensors(layer: Layer) -> list[Operand]:
    groups = (fixed_items(arg) or [arg] for arg in layer.args)
    return [item for group in groups for item in group if item.type == TENSOR]


def _computes(layer: Layer) -> bool:
    return (
        not layer.schema.plain
        and layer.kernel.startswith(("aten::", "torchvision::"))
        and not record_of(layer).has(Tag.MOVES | Tag.PROMOTES)
        and any(output.type == TENSOR for output in layer.outputs)
        and not (effects.aliased(layer) or effects.written(layer))
    )


def _widened(layer: Layer, has_halves: bool) -> list[Layer] | None:
    if not _computes(layer):
        return None
    tensors = _tensors(layer)
    known = {tensor.facts.dtype for tensor in tensors}
    results = [output.facts.dtype for output in layer.outputs]
    if None not in known and None not in results:
        narrow = (*dtypes.HALVES, *_SMALL_INTEGERS)
        return _with_casts(layer) if known.intersection(narrow) else None
    if has_halves and not known.isdisjoint((None, *dtypes.HALVES)):
        return _with_run_time_casts(layer, tensors)
    return None


def _wider(dtype: str | None) -> str | None:
    if dtype in dtypes.HALVES:
        return "float32"
    return "int64" if dtype in _SMALL_INTEGERS else dtype


def _like(operand: Operand, dtype: str | None) -> Value:
    facts = operand.facts
    return Value(TENSOR, facts=Facts(dtype, facts.rank, facts.min_rank))


def _replace_tensors(layer: Layer, wide: dict[Operand, Operand]) -> list[Layer]:
    """Returns the lists that had to be built anew."""
    lists = []
    for index, arg in enumerate(layer.args):
        items = fixed_items(arg) or []
        if wide.keys() & set(items):
            args = [wide.get(item, item) for item in items]
            lists.append(
                prim("prim::ListConstruct", args, Value(arg.type), is_fixed=True)
            )
            layer.args[index] = lists[-1].output
        else:
            layer.args[index] = wide.get(arg, arg)
    return lists


def _with_casts(layer: Layer) -> list[Layer]:
    before, after = [], []
    # A uint8 index is a mask, which a wider integer is not.
    masks = fixed_items(layer.named["indices"]) if "indices" in layer.named else None
    for tensor in dict.fromkeys(_tensors(layer)):
        wider = _wider(tensor.facts.dtype)
        if wider != tensor.facts.dtype and tensor not in (masks or ()):
            args = [tensor, Const(wider, DTYPE)]
            before.append(Layer(_CAST, args, [_like(tensor, wider)]))
    before += _replace_tensors(layer, {cast.args[0]: cast.output for cast in before})
    for index, output in enumerate(layer.outputs):
        dtype = output.facts.dtype
        if output.type == TENSOR and dtype not in ("bool", "int64", "float64"):
            layer.outputs[index] = _like(output, None)
            layer.outputs[index].producer = layer
            after.append(
                Layer(_CAST, [layer.outputs[index], Const(dtype, DTYPE)], [output])
            )
    return [*before, layer, *after]


def _with_run_time_casts(layer: Layer, tensors: list[Operand]) -> list[Layer]:
    doubtful = [
        t for t in dict.fromkeys(tensors) if t.facts.dtype in (None, *dtypes.HALVES)
    ]
    before = [Layer(_WIDEN, [t], [_like(t, _wider(t.facts.dtype))]) for t in doubtful]
    before += _replace_tensors(layer, {made.args[0]: made.output for made in before})
    if layer.named.get("dtype", Const(None, DTYPE)) != Const(None, DTYPE):
        return [*before, layer]
    # A norm keeps its input's dtype, whatever that of its weights.
    deciding = tensors[:1] if layer.kernel.endswith("_norm") else tensors
    operands = prim(
        "prim::ListConstruct", deciding, Value(list_of(TENSOR)), is_fixed=True
    )
    after = [operands]
    for index, output in enumerate(layer.outputs):
        if output.type == TENSOR and output.facts.dtype in (None, *dtypes.HALVES):
            layer.outputs[index] = _like(output, None)
            layer.outputs[index].producer = layer
            after.append(
                Layer(_NARROW, [layer.outputs[index], operands.output], [output])
            )
    return [*before, layer, *after]
