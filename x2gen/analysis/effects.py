"""What a layer writes, and what its outputs may share memory with.

The schema's alias annotations say most of it; the operator's record says the rest.
"""

from __future__ import annotations

from x2gen.emitters.registry import record_of
from x2gen.emitters.rules.effects import PURE, UNSAFE, Effects
from x2gen.ir.graph import Block, Exit, Layer, Operand, Value
from x2gen.ir.schema import kernels

_PYTORCHS_OWN = ("aten::", "prim::", "quantized::", "x2gen::")


def effects_of(layer: Layer) -> Effects:
    record = record_of(layer)
    if record.effects is not None:
        return record.effects
    # One that x2gen cannot write matters only if it is read, as PyTorch has it.
    is_droppable = layer.outputs and layer.kernel.startswith(_PYTORCHS_OWN)
    return PURE if is_droppable and not record.emitters else UNSAFE


def written(layer: Layer) -> list[Operand]:
    """The arguments that the layer itself writes into."""
    places, args = layer.schema.written, layer.args
    found = [args[place] for place in places if place < len(args)] if places else []
    hidden = effects_of(layer).also_writes
    return found + hidden(layer) if hidden else found


def aliased(layer: Layer) -> list[Operand]:
    """The arguments that an operator's outputs may share memory with."""
    if hidden := effects_of(layer).may_return:
        return hidden(layer)
    return [arg for a, arg in zip(layer.schema.arguments, layer.args) if a.aliased]


def reshapes(layer: Layer) -> bool:
    """Whether it changes which memory a tensor names."""
    return effects_of(layer).reshapes


def acts(layer: Layer) -> bool:
    """Whether the layer itself, blocks and callees aside, has a side effect."""
    return effects_of(layer).acts or bool(written(layer))


def has_effect(layer: Layer) -> bool:
    """Whether running the layer can matter although its outputs are unused."""
    return (
        acts(layer)
        or any(callee.acts for callee in layer.callees)
        or any(has_effect(inner) for block in layer.blocks for inner in block.layers)
    )


def can_leave(layer: Layer) -> bool:
    """Whether control may not reach the next layer, raising aside."""
    leaving = (Exit.RETURN, Exit.BREAK, Exit.CONTINUE)
    exits = {inner.exit for block in layer.blocks for inner in block.blocks()}
    return not exits.isdisjoint(
        leaving[:1] if layer.kernel == "prim::Loop" else leaving
    )


def is_read_only(value: Value) -> bool:
    """Whether a list or dict is only read, and never handed to other code."""
    return all(only_reads(user, value) for user in value.uses)


def only_reads(user: Layer | Block, value: Operand) -> bool:
    if isinstance(user, Block) or user.callees or user.blocks:
        return False
    if user.kernel in _READS_CONTAINER:
        return value not in user.args[1:] or user.kernel not in _LOOKUPS
    if user.kernel in _KEEPS_ARGUMENTS:
        return False
    return value not in written(user) and (
        not user.schema.plain or value not in aliased(user)
    )


_LOOKUPS = kernels("__getitem__ get")
_READS_CONTAINER = _LOOKUPS | kernels("prim::ListUnpack slice list copy len")
_KEEPS_ARGUMENTS = kernels("""
    prim::ListConstruct prim::TupleConstruct prim::DictConstruct prim::SetAttr append
    insert _set_item setdefault prim::unchecked_cast _unwrap_optional
    prim::unchecked_unwrap_optional
    """)
