"""What a layer writes, and what its outputs may share memory with.

The schema's alias annotations say most of it; the tables here say the rest.
"""

from __future__ import annotations

from x2gen.ir.graph import Const, Exit, Layer, Operand


def aten(names: str) -> frozenset[str]:
    return frozenset(n if "::" in n else f"aten::{n}" for n in names.split())


# These declare no alias, yet can return their first argument or a view of it.
_UNDECLARED_VIEWS = aten("""
    dropout feature_dropout alpha_dropout feature_alpha_dropout type_as atleast_1d
    atleast_2d atleast_3d broadcast_tensors meshgrid einsum sum_to_size as_tensor
    unsafe_chunk unsafe_split unsafe_split_with_sizes _unsafe_view conj_physical
    cartesian_prod prim::data to_dense _cast_Byte _cast_Char _cast_Short _cast_Int
    _cast_Long _cast_Half _cast_Float _cast_Double
    """)
# These change which memory a tensor names, not the memory.
RESHAPES_IN_PLACE = aten("""
    squeeze_ unsqueeze_ t_ transpose_ swapaxes_ swapdims_ resize_ resize_as_ set_
    as_strided_ detach_ requires_grad_
    """)
# These matter even when nothing uses their outputs.
_ACTS = aten("""
    prim::RaiseException prim::Print prim::SetAttr prim::Enter prim::Exit warn
    set_grad_enabled manual_seed backward save _assert_async _assert_scalar _print
    x2gen::check_input x2gen::require_dygraph
    """)
# These update running statistics while the named flag is set.
_UPDATES_STATISTICS = {
    "aten::batch_norm": "training",
    "aten::native_batch_norm": "training",
    "aten::instance_norm": "use_input_stats",
}


def written(layer: Layer) -> list[Operand]:
    """The arguments that the layer itself writes into."""
    found = [arg for a, arg in zip(layer.schema.arguments, layer.args) if a.written]
    flag = _UPDATES_STATISTICS.get(layer.kernel)
    if flag and layer.attrs.get(flag, True):
        statistics = (layer.named[name] for name in ("running_mean", "running_var"))
        found += [arg for arg in statistics if not isinstance(arg, Const)]
    return found


def aliased(layer: Layer) -> list[Operand]:
    """The arguments that an operator's outputs may share memory with."""
    if layer.kernel in _UNDECLARED_VIEWS:
        if layer.kernel == "aten::einsum":
            return _lone_operand(layer.named["tensors"])
        return layer.args[:1]
    return [arg for a, arg in zip(layer.schema.arguments, layer.args) if a.aliased]


def _lone_operand(tensors: Operand) -> list[Operand]:
    built = getattr(tensors, "producer", None)
    several = built and built.kernel == "prim::ListConstruct" and len(built.args) > 1
    return [] if several else [tensors]


def acts(layer: Layer) -> bool:
    """Whether the layer itself, blocks and callees aside, has a side effect."""
    foreign = not layer.kernel.startswith(("aten::", "prim::", "x2gen::"))
    return (
        layer.kernel in _ACTS or (foreign and not layer.outputs) or bool(written(layer))
    )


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
